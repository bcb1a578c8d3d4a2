"""The forms in which DeepSeek-V3, Kimi K2 and GLM-4.7-Flash are published, their cache, and what is refused of them."""

import json
import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest
from families import write_variant
from families.deepseek_v3 import GLM, VARIANTS, YARN
from harness import failure, paceline, run
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import (
    ROUNDING_NOISE,
    TOLERANCE,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    transformers_logits,
)
from safetensors.numpy import load_file, save_file
from template_oracle import ours
from test_quantized_folders import assert_fp8_is_decoded
from tiny_models import VOCAB_SIZE, edit_json, write_json

BLOCKS, HEADS, LATENT = GLM["num_hidden_layers"], GLM["num_attention_heads"], GLM["kv_lora_rank"]
PLAIN, ROPE, VALUE = GLM["qk_nope_head_dim"], GLM["qk_rope_head_dim"], GLM["v_head_dim"]
HEAD_LENGTHS = {"attention.key_length": PLAIN + ROPE, "attention.value_length": VALUE, "attention.head_count_kv": HEADS}
NO_MLA_KEYS = dict.fromkeys(["attention.key_length_mla", "attention.value_length_mla"])


def write_glm(folder, **config):
    return write_variant(folder, replace(VARIANTS["glm4_moe_lite"], config=GLM | config))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_glm(tmp_path_factory.mktemp("glm"))


@pytest.fixture(scope="module")
def file(tmp_path_factory, folder):
    return convert(folder, tmp_path_factory.mktemp("gguf") / "glm.gguf", "--quant", "f32")


@pytest.fixture(scope="module")
def exact(tmp_path_factory, file):
    return logits(file, tmp_path_factory.mktemp("logits"))


@pytest.fixture(scope="module")
def smooth_folder(tmp_path_factory):
    """Every token uses every expert, so that rounding cannot change the choice among them."""
    return write_glm(tmp_path_factory.mktemp("smooth"), n_routed_experts=3)


def rewrite(file, output, keys, tensors=None, architecture="deepseek2", others=None):
    """Changes keys that start with the architecture's name, which may change too."""
    fields = gguf.GGUFReader(file).fields
    old = {name.removeprefix("deepseek2."): f.contents() for name, f in fields.items() if name.startswith("deepseek2.")}
    new = {f"deepseek2.{key}": None for key in old} | {f"{architecture}.{k}": v for k, v in (old | keys).items()}
    return rewrite_gguf(file, output, new | {"general.architecture": architecture} | (others or {}), tensors)


def joined_matrices(folder, encode=lambda matrix: matrix):
    """attn_kv_b in place of attn_k_b and attn_v_b."""
    weights, tensors = load_file(folder / "model.safetensors"), {}
    for block in range(BLOCKS):
        tensors[f"blk.{block}.attn_kv_b.weight"] = encode(weights[f"model.layers.{block}.self_attn.kv_b_proj.weight"])
        tensors |= {f"blk.{block}.attn_{name}_b.weight": None for name in "kv"}
    return tensors


def test_the_cache_holds_only_the_latent_and_the_rotary_key(file):
    runs = BLOCKS * -(-(LATENT + ROPE) // 32)
    assert inspect(file)["memory"]["kv_bytes_per_token"] == runs * 48 + BLOCKS * 4
    assert inspect(file, "--kv-type", "f16")["memory"]["kv_bytes_per_token"] == runs * 64
    assert inspect(file, "--kv-type", "q8_0")["memory"]["kv_bytes_per_token"] == runs * 34
    assert f"a latent of {LATENT}" in paceline("inspect", "-m", file).stdout


def test_inspect_tells_the_dense_block_from_the_shared_expert(file):
    report = paceline("inspect", "-m", file).stdout
    assert f"feed-forward {GLM['intermediate_size']}" in report
    assert f"a shared one of {GLM['moe_intermediate_size']}" in report


def test_several_segments_in_both_cache_types(tmp_path, smooth_folder):
    ids = np.random.default_rng(1).integers(0, VOCAB_SIZE, 560).tolist()
    wanted = transformers_logits(smooth_folder, ids)
    assert relative_error(logits(smooth_folder, tmp_path, "--quant", "f32", ids=ids), wanted) < TOLERANCE
    quantized = logits(smooth_folder, tmp_path, "--quant", "f32", "--kv-type", "q8_0", ids=ids)
    assert TOLERANCE < relative_error(quantized, wanted) < ROUNDING_NOISE


def test_deepseek_is_published_in_fp8(tmp_path, folder):
    assert_fp8_is_decoded(folder, tmp_path, "blocks")


def test_an_older_file_joins_the_key_and_value_matrices(tmp_path, folder, file, exact):
    older = rewrite(file, tmp_path / "older.gguf", HEAD_LENGTHS | NO_MLA_KEYS, joined_matrices(folder))
    assert logits(older, tmp_path).tobytes() == exact.tobytes()


def test_llama_cpp_reads_what_an_older_file_is_converted_to(tmp_path, llama_cpp, folder, file):
    older = rewrite(file, tmp_path / "older.gguf", HEAD_LENGTHS | NO_MLA_KEYS, joined_matrices(folder))
    for each in (older, convert(older, tmp_path / "again.gguf")):
        ids, wanted = llama_cpp_logits(llama_cpp, each, tmp_path)
        assert relative_error(logits(each, tmp_path, ids=ids), wanted) < TOLERANCE, each.name


def test_a_joined_matrix_may_be_quantized(tmp_path, smooth_folder):
    kind = gguf.GGMLQuantizationType.Q4_0
    tensors = joined_matrices(smooth_folder, lambda matrix: (gguf.quantize(matrix, kind), kind))
    plain = convert(smooth_folder, tmp_path / "plain.gguf", "--quant", "f32")
    older = rewrite(plain, tmp_path / "older.gguf", HEAD_LENGTHS | NO_MLA_KEYS, tensors)
    floats = rewrite_gguf(older, tmp_path / "floats.gguf", dequantize=True)
    assert relative_error(logits(older, tmp_path), logits(floats, tmp_path)) < ROUNDING_NOISE


def test_ik_llama_cpp_writes_both_forms_and_flattens_the_stacks(tmp_path, folder, file, exact):
    stacks = [t for t in gguf.GGUFReader(file).tensors if t.name.endswith(("attn_k_b.weight", "attn_v_b.weight"))]
    tensors = joined_matrices(folder) | {t.name: np.array(t.data).reshape(-1, t.data.shape[-1]) for t in stacks}
    both = rewrite(file, tmp_path / "both.gguf", HEAD_LENGTHS | NO_MLA_KEYS, tensors)
    assert logits(both, tmp_path).tobytes() == exact.tobytes()


def as_ollama(file, output):
    keys = HEAD_LENGTHS | {"attention.key_length_mla": LATENT + ROPE, "attention.value_length_mla": LATENT}
    keys |= dict.fromkeys(["expert_group_count", "expert_group_used_count", "vocab_size"])
    return rewrite(file, output, keys, architecture="glm4moelite", others={"tokenizer.chat_template": None})


def test_ollama_has_its_own_architecture_and_swaps_the_lengths(tmp_path, file, exact):
    blob = as_ollama(file, tmp_path / "sha256-0123")
    assert logits(blob, tmp_path).tobytes() == exact.tobytes()
    assert logits(convert(blob, tmp_path / "again.gguf"), tmp_path).tobytes() == exact.tobytes()


def test_ollama_s_file_gets_glm_s_template(tmp_path, file):
    report = inspect(as_ollama(file, tmp_path / "sha256-0123"))
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": [1], "b": "x"}'}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "reasoning_content": "Old.", "content": "Hello"},
        {"role": "user", "content": "Add"},
        {"role": "assistant", "reasoning_content": "New.", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    tools = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
    [got] = ours([{"template": report["chat_template"], "chat": {"messages": messages, "tools": tools}}])
    assert report["tool_format"] == "glm"
    assert got["text"].startswith("[gMASK]<sop><|system|>\n# Tools\n") and json.dumps(tools[0]) in got["text"]
    assert got["text"].endswith(
        "<|user|>Hi<|assistant|></think>Hello<|user|>Add<|assistant|><think>New.</think><tool_call>add"
        "<arg_key>a</arg_key><arg_value>[1]</arg_value><arg_key>b</arg_key><arg_value>x</arg_value></tool_call>"
        "<|observation|><tool_response>2</tool_response><|assistant|><think>"
    )


def test_ollama_s_file_gets_glm_s_sampling(tmp_path, file):
    assert "top_p 0.95" in paceline("inspect", "-m", as_ollama(file, tmp_path / "sha256-0123")).stdout


def test_glm_s_files_do_not_name_their_sigmoid(tmp_path, file, exact):
    unnamed = rewrite(file, tmp_path / "unnamed.gguf", {"expert_gating_func": None})
    assert logits(unnamed, tmp_path).tobytes() == exact.tobytes()


def test_a_file_without_a_selection_bias_has_deepseek_v2_s_softmax(tmp_path, llama_cpp, file):
    tensors = {f"blk.{block}.exp_probs_b.bias": None for block in range(1, BLOCKS)}
    v2 = rewrite(file, tmp_path / "v2.gguf", {"expert_gating_func": None, "expert_weights_norm": None}, tensors)
    ids, wanted = llama_cpp_logits(llama_cpp, v2, tmp_path)
    assert relative_error(logits(v2, tmp_path, ids=ids), wanted) < TOLERANCE


def test_queries_without_a_rank_in_gguf(tmp_path, llama_cpp):
    folder = write_glm(tmp_path / "model", q_lora_rank=None, rope_scaling=YARN | {"mscale": 0.7, "mscale_all_dim": 0.7})
    theirs = convert_with_llama_cpp(folder, tmp_path / "theirs.gguf")
    ids, wanted = llama_cpp_logits(llama_cpp, convert(folder, tmp_path / "ours.gguf", "--quant", "f32"), tmp_path)
    for each in (theirs, tmp_path / "ours.gguf"):
        assert relative_error(logits(each, tmp_path, ids=ids), wanted) < TOLERANCE, each.name


def test_llama_quantize_s_mix_runs(tmp_path, llama_cpp):
    folder = write_glm(tmp_path / "model", kv_lora_rank=256, n_routed_experts=3)
    mixed = tmp_path / "mixed.gguf"
    run(llama_cpp / "llama-quantize", convert(folder, tmp_path / "f32.gguf", "--quant", "f32"), mixed, "Q4_K_M", 1)
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(mixed).tensors}
    assert types["blk.0.attn_v_b.weight"].endswith("_K")
    floats = rewrite_gguf(mixed, tmp_path / "floats.gguf", dequantize=True)
    assert relative_error(logits(mixed, tmp_path), logits(floats, tmp_path)) < 2 * ROUNDING_NOISE


def test_the_block_that_predicts_further_tokens_is_passed_over(tmp_path, folder, exact):
    copy = shutil.copytree(folder, tmp_path / "copy")
    weights, last = load_file(copy / "model.safetensors"), f"layers.{BLOCKS - 1}."
    weights |= {name.replace(last, f"layers.{BLOCKS}."): value for name, value in weights.items() if last in name}
    weights[f"model.layers.{BLOCKS}.eh_proj.weight"] = np.ones((64, 128), np.float32)
    weights |= {f"model.layers.{BLOCKS}.{name}.weight": np.ones(64, np.float32) for name in ("enorm", "hnorm")}
    save_file(weights, copy / "model.safetensors")
    assert f"model.layers.{BLOCKS}." in failure("inspect", "-m", copy)

    edit_json(copy / "config.json", num_nextn_predict_layers=1)
    assert logits(copy, tmp_path, "--quant", "f32").tobytes() == exact.tobytes()
    assert "left out" in paceline("convert", "-m", copy, "-o", tmp_path / "ours.gguf").stderr
    theirs = convert_with_llama_cpp(copy, tmp_path / "theirs.gguf")
    assert relative_error(logits(theirs, tmp_path), exact) < TOLERANCE


def test_kimi_k2_alone_and_inside_its_multimodal_wrapper(tmp_path, folder, exact):
    copy = shutil.copytree(folder, tmp_path / "copy")
    edit_json(copy / "config.json", model_type="kimi_k2", aux_loss_alpha=0.001, seq_aux=True, moe_layer_freq=1)
    assert logits(copy, tmp_path, "--quant", "f32").tobytes() == exact.tobytes()

    text = json.loads((copy / "config.json").read_text())
    write_json(copy / "config.json", {"model_type": "kimi_k25", "text_config": text, "vision_config": {}})
    weights = {f"language_model.{name}": value for name, value in load_file(copy / "model.safetensors").items()}
    weights |= {f"{name}.weight": np.ones(8, np.float32) for name in ("mm_projector.pre_norm", "vision_tower.norm")}
    save_file(weights, copy / "model.safetensors")
    assert logits(copy, tmp_path, "--quant", "f32").tobytes() == exact.tobytes()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"kv_lora_rank": 48}, "kv_lora_rank"),
        ({"qk_nope_head_dim": 24}, "qk_nope_head_dim"),
        ({"v_head_dim": 4096}, "v_head_dim"),
        ({"qk_rope_head_dim": 15}, "cannot rotate in pairs"),
        ({"v_head_dim": 64}, "kv_b_proj.weight has the shape"),
        ({"scoring_func": "softmax"}, "scoring_func"),
        ({"rope_scaling": YARN | {"llama_4_scaling_beta": 0.1}}, "llama_4_scaling_beta"),
    ],
)
def test_a_config_is_refused_by_name(tmp_path, folder, settings, named):
    copy = shutil.copytree(folder, tmp_path / "copy")
    edit_json(copy / "config.json", **settings)
    assert named in failure("inspect", "-m", copy)


@pytest.mark.parametrize(
    ("keys", "tensors", "named"),
    [
        (HEAD_LENGTHS, {}, "key_length_mla"),
        ({"attention.key_length_mla": ROPE}, {}, "rope.dimension_count"),
        ({"attention.temperature_scale": 0.1}, {}, "temperature_scale"),
        ({}, {"blk.1.attn_k_b.weight": None}, "blk.1.attn_k_b.weight is missing"),
    ],
)
def test_a_file_is_refused_by_name(tmp_path, file, keys, tensors, named):
    assert named in failure("inspect", "-m", rewrite(file, tmp_path / "changed.gguf", keys, tensors))
