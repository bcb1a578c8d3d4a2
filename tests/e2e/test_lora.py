"""LoRA adapters against PEFT and llama.cpp, in both of their forms and on both forms of a model."""

import json
import shutil

import numpy as np
import pytest
import tiny_models
from families import all_variants, random_values, write_variant
from harness import paceline
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import (
    IDS,
    TOLERANCE,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    transformers_model,
)
from safetensors.numpy import load_file, save_file
from serving import Server, at_once

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:The following alpha_pattern")

SERVED = {name: variant for name, variant in all_variants().items() if variant.served}
OLDER = ["llama", "gpt2", "gemma3_text", "qwen3_5_text", "qwen3_5_moe_text"]
# PEFT refuses the first, and takes the others for the names of the routed experts.
MLP = ["gate_proj", "up_proj", "down_proj"]
NOT_IN_PEFT = {"nemotron_h": ["out_proj"], "qwen3_next": MLP, "deepseek_v3": MLP, "glm4_moe_lite": MLP}
Q_PROJ = "base_model.model.model.layers.0.self_attn.q_proj"


def write_adapter(model_folder, folder, tables=(), strength=0.1, **config):
    """Saves a random adapter with PEFT, for every linear layer that one may change. Returns PEFT's logits."""
    import peft
    import torch
    from transformers.pytorch_utils import Conv1D

    model = transformers_model(model_folder)
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear | Conv1D)]
    left_out = ("lm_head", "kv_b_proj", *NOT_IN_PEFT.get(model.config.model_type, ()))
    targets = [name for name in linear if not name.endswith(left_out)]
    if tables:
        targets += [name for name, _ in model.named_modules() if name.rpartition(".")[2] in tables]
    config = {"r": 5, "lora_alpha": 10, "target_modules": "|".join(targets)} | config
    adapted = peft.get_peft_model(model, peft.LoraConfig(**config)).eval()
    with torch.no_grad():
        for name, tensor in adapted.named_parameters():
            if ".lora_" in name:
                gain = 1 if "_A" in name else strength * (8 if "embedding" in name else 1)
                tensor.copy_(torch.tensor(gain * random_values(name, tensor.numpy())))
        adapted.save_pretrained(folder)
        return adapted(torch.tensor([IDS])).logits[0].numpy()


def as_gguf(model_folder, adapter, output, *flags):
    return convert_with_llama_cpp(adapter, output, "--base", model_folder, *flags, script="convert_lora_to_gguf.py")


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_models.write_model(
        tmp_path_factory.mktemp("llama"), max_position_embeddings=4096, tie_word_embeddings=False
    )


@pytest.fixture(scope="module")
def adapter(tmp_path_factory, llama):
    folder = tmp_path_factory.mktemp("adapter")
    write_adapter(llama, folder, tables=["embed_tokens", "lm_head"], rank_pattern={"up_proj": 40})
    return folder


@pytest.fixture(scope="module")
def gguf_adapter(tmp_path_factory, llama, adapter):
    return as_gguf(llama, adapter, tmp_path_factory.mktemp("gguf") / "adapter.gguf")


@pytest.mark.parametrize("family", [*OLDER, *SERVED])
def test_logits_match_peft_on_a_folder_on_its_gguf_and_merged(tmp_path, family):
    model, adapter = tmp_path / "model", tmp_path / "adapter"
    model.mkdir()
    model = write_variant(model, SERVED[family]) if family in SERVED else tiny_models.write_model(model, family)
    wanted = write_adapter(model, adapter)
    assert relative_error(logits(model, tmp_path, "--quant", "f32"), wanted) > 10 * TOLERANCE
    got = logits(model, tmp_path, "--quant", "f32", "--lora", adapter)
    assert relative_error(got, wanted) < TOLERANCE
    file = convert(model, tmp_path / "model.gguf", "--quant", "f32")
    assert logits(file, tmp_path, "--lora", adapter).tobytes() == got.tobytes()
    merged = convert(model, tmp_path / "merged.gguf", "--quant", "f32", "--lora", adapter)
    assert relative_error(logits(merged, tmp_path), wanted) < TOLERANCE
    # Where nothing rotates, only an adapter shows whether we know how llama.cpp's converter orders a head's rows.
    if family in SERVED and not SERVED[family].beyond_llama_cpp:
        theirs = convert_with_llama_cpp(model, tmp_path / "theirs.gguf", *SERVED[family].converter_flags)
        assert relative_error(logits(theirs, tmp_path, "--lora", adapter), wanted) < TOLERANCE


@pytest.mark.parametrize(
    ("family", "tied", "config"),
    [
        ("llama", False, {"tables": ["embed_tokens", "lm_head"]}),
        ("llama", True, {"tables": ["lm_head"]}),
        ("gemma3_text", True, {"tables": ["embed_tokens"]}),
        ("llama", True, {"use_rslora": True}),
        (
            "llama",
            True,
            {"rank_pattern": {"v_proj": 33, r"layers\.1\..*": 2}, "alpha_pattern": {"proj": 90, "o_proj": 1}},
        ),
    ],
    ids=["tables", "tied-head", "tied-scaled-embedding", "rslora", "patterns"],
)
def test_each_setting_matches_peft(tmp_path, family, tied, config):
    model = tiny_models.write_model(tmp_path / "model", family, tie_word_embeddings=tied)
    wanted = write_adapter(model, tmp_path / "adapter", **config)
    weights = tmp_path / "adapter" / "adapter_model.safetensors"
    assert relative_error(logits(model, tmp_path, "--quant", "f32", "--lora", weights), wanted) < TOLERANCE


def test_llama_cpps_form_gives_the_bits_of_pefts_and_matches_llama_cpp(
    tmp_path, llama_cpp, llama, adapter, gguf_adapter
):
    file = convert(llama, tmp_path / "model.gguf", "--quant", "f32")
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path, "--lora", gguf_adapter)
    got = logits(file, tmp_path, "--lora", gguf_adapter, ids=ids)
    assert relative_error(got, wanted) < TOLERANCE
    for lora in adapter, gguf_adapter:
        assert logits(llama, tmp_path, "--quant", "f32", "--lora", lora, ids=ids).tobytes() == got.tobytes()


@pytest.mark.parametrize("kind", ["f16", "bf16", "q8_0"])
def test_llama_cpps_form_in_other_types(tmp_path, llama, kind):
    write_adapter(llama, tmp_path / "adapter", r=32, lora_alpha=32)
    narrow = as_gguf(llama, tmp_path / "adapter", tmp_path / "narrow.gguf", "--outtype", kind)
    wide = rewrite_gguf(narrow, tmp_path / "wide.gguf", dequantize=True)
    assert logits(llama, tmp_path, "--lora", narrow).tobytes() == logits(llama, tmp_path, "--lora", wide).tobytes()


def test_a_merge_into_a_quantized_file_keeps_what_requantizing_would_lose(tmp_path, llama):
    write_adapter(llama, tmp_path / "weak", strength=0.01)
    coarse = convert(llama, tmp_path / "coarse.gguf", "--quant", "q4_0")
    floats = convert(coarse, tmp_path / "floats.gguf", "--quant", "f32")
    wanted = logits(floats, tmp_path, "--lora", tmp_path / "weak")

    def error_of(file):
        return relative_error(logits(convert(file, tmp_path / "wide.gguf", "--quant", "f32"), tmp_path), wanted)

    merged = convert(coarse, tmp_path / "merged.gguf", "--lora", tmp_path / "weak")
    assert error_of(merged) < TOLERANCE < error_of(coarse) / 4


def test_instruction_set_threads_and_chunks_change_no_bit(tmp_path, llama, adapter):
    flags = ["--quant", "q4_0", "--lora", adapter]
    wanted = logits(llama, tmp_path, *flags).tobytes()
    assert wanted != logits(llama, tmp_path, "--quant", "q4_0").tobytes()
    assert logits(llama, tmp_path, *flags, "--isa", "scalar", "--chunk", 1).tobytes() == wanted
    assert logits(llama, tmp_path, *flags, "--threads", 3, "--chunk", 13).tobytes() == wanted


def edited(adapter, folder, config=None, tensors=None):
    """A copy with other settings or tensors; None removes a tensor."""
    shutil.copytree(adapter, folder)
    settings = json.loads((folder / "adapter_config.json").read_text())
    tiny_models.write_json(folder / "adapter_config.json", settings | (config or {}))
    weights = load_file(folder / "adapter_model.safetensors") | (tensors or {})
    save_file({name: w for name, w in weights.items() if w is not None}, folder / "adapter_model.safetensors")
    return folder


def test_a_server_shows_its_adapter_and_keys_the_disk_cache_by_it(tmp_path, llama, adapter):
    request = {"prompt": IDS * 4, "n_predict": 8, "temperature": 0, "ignore_eos": True, "n_probs": 2}
    other_alpha = edited(adapter, tmp_path / "alpha", {"lora_alpha": 11})
    other_weights = edited(adapter, tmp_path / "weights", tensors={f"{Q_PROJ}.lora_{x}.weight": None for x in "AB"})
    results = []
    for lora in None, adapter, other_alpha, other_weights, adapter, None:
        with Server(llama, "--cache-dir", tmp_path / "cache", *(["--lora", lora] if lora else [])) as server:
            assert server.send("/props").json.get("lora") == (lora and str(lora))
            results.append(server.ask("/completion", **request))
    assert [result["stats"]["cached_tokens"] for result in results] == [0, 0, 0, 0, 319, 319]
    answers = [json.dumps(result["completion_probabilities"]) for result in results]
    assert len(set(answers)) == 4
    assert answers[4:] == [answers[1], answers[0]]


def test_batches_and_an_unadapted_drafter_change_no_reply(llama, adapter):
    requests = [{"prompt": IDS[:n], "n_predict": 30, "seed": n, "ignore_eos": True, "n_probs": 2} for n in (3, 30, 77)]
    with Server(llama, "--lora", adapter, "--draft", "off") as server:
        alone = [server.ask("/completion", **request) for request in requests]
    with Server(llama, "--lora", adapter, "-md", llama, "--draft-depth", 3, "-ub", 7) as server:
        together = at_once(lambda request: server.ask("/completion", **request), requests)
    assert [r["completion_probabilities"] for r in together] == [r["completion_probabilities"] for r in alone]


def test_inspect_counts_the_adapter(llama, adapter):
    factors = [w for name, w in load_file(adapter / "adapter_model.safetensors").items() if ".lora_" in name]
    plain, report = inspect(llama), inspect(llama, "--lora", adapter)
    size = sum(w.nbytes for w in factors)
    expected = {"matrices": len(factors) // 2, "rank": 40, "parameters": size // 4, "bytes": size}
    assert (plain["lora"], report["lora"]) == (None, expected | {"path": str(adapter)})
    assert report["memory"]["weight_bytes"] == plain["memory"]["weight_bytes"] + size
    assert f"LoRA adapter   {adapter}: " in paceline("inspect", llama, "--lora", adapter).stdout


def refusal(model, lora):
    return paceline("inspect", "-m", model, "--lora", lora, expect=1).stderr


def pair(module, inputs=64, outputs=64):
    return {
        f"base_model.model.{module}.lora_A.weight": np.ones((5, inputs), np.float32),
        f"base_model.model.{module}.lora_B.weight": np.ones((outputs, 5), np.float32),
    }


@pytest.mark.parametrize(
    ("config", "tensors", "words"),
    [
        ({"use_dora": True}, {}, '"use_dora": true'),
        ({"modules_to_save": ["lm_head"]}, {}, '"modules_to_save"'),
        ({"bias": "all"}, {}, '"bias"'),
        ({"init_lora_weights": "pissa"}, {}, "pissa"),
        ({"alora_invocation_tokens": [1]}, {}, "alora_invocation_tokens"),
        ({"from_the_future": 2}, {}, "from_the_future"),
        ({"peft_type": "IA3"}, {}, "IA3"),
        ({"r": 6}, {}, "the rank 6"),
        ({"lora_alpha": None}, {}, "lora_alpha gives no number"),
        ({"alpha_pattern": {"(": 1}}, {}, '"(" in alpha_pattern'),
        ({}, {f"{Q_PROJ}.lora_B.weight": None}, "q_proj.lora_B.weight is missing"),
        ({}, {f"{Q_PROJ}.lora_A.weight": np.ones((4, 64), np.float32)}, "has the rank 4"),
        ({}, {f"{Q_PROJ}.lora_A.weight": np.ones((5, 64), np.int32)}, "has the type I32"),
        ({}, {f"{Q_PROJ}.lora_A.weight": np.ones(5, np.float32)}, "is not a matrix"),
        ({}, {f"{Q_PROJ}.lora_magnitude_vector": np.ones(64, np.float32)}, "lora_magnitude_vector"),
        ({}, pair("model.layers.0.self_attn.q_proj", 7, 9), "q_proj.weight has the shape [9, 7]"),
        ({}, pair("model.layers.9.self_attn.q_proj"), "layers.9.self_attn.q_proj.weight is not a matrix that"),
        ({}, pair("model.norm"), "model.norm.weight"),
        ({}, pair("model.layers.0.mlp.experts.0.up_proj"), "routed experts"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(tmp_path, llama, adapter, config, tensors, words):
    assert words in refusal(llama, edited(adapter, tmp_path / "bad", config, tensors))


@pytest.mark.parametrize(
    ("keys", "tensors", "words"),
    [
        ({"general.architecture": "qwen2"}, {}, 'for the architecture "qwen2"'),
        ({"adapter.type": "control_vector"}, {}, "not a LoRA adapter"),
        ({"adapter.alora.invocation_tokens": [1, 2]}, {}, "adapter.alora.invocation_tokens"),
        ({}, {"blk.0.attn_norm.weight": np.ones(64, np.float32)}, "blk.0.attn_norm.weight"),
    ],
)
def test_so_it_is_in_llama_cpps_form(tmp_path, llama, gguf_adapter, keys, tensors, words):
    assert words in refusal(llama, rewrite_gguf(gguf_adapter, tmp_path / "bad.gguf", keys, tensors))


def test_missing_files_and_impossible_commands_are_refused(tmp_path, llama, adapter, gguf_adapter):
    assert "adapter_config.json is missing" in refusal(llama, llama)
    assert "nowhere" in refusal(llama, tmp_path / "nowhere")
    assert "only one" in paceline("run", "-m", llama, "--lora", adapter, "--lora", adapter, "-p", "x", expect=2).stderr
    command = ["convert", "--lora", gguf_adapter, "-o"]
    assert "choose another output" in paceline(*command, gguf_adapter, "-m", llama, expect=1).stderr
    tied = tiny_models.write_model(tmp_path / "tied", tie_word_embeddings=True)
    assert "are tied" in paceline(*command, tmp_path / "out.gguf", "-m", tied, expect=1).stderr
