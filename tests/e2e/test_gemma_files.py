"""The forms in which Gemma 2 and Gemma 4 are published, and what is refused of them."""

import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from families import Variant, write_variant
from families.gemma2 import GEMMA2
from families.gemma4 import FULL, ROPES, SLIDING, VARIANTS
from harness import failure
from model_tools import TOLERANCE, convert, inspect, logits, relative_error, rewrite_gguf, transformers_logits
from safetensors.numpy import load_file
from template_oracle import call_form, ours
from test_chat_templates import CHATS
from tiny_models import edit_json, write_json, write_weights

PUBLISHED_TEMPLATE = Path(sys.prefix) / "llama-cpp/models/templates/google-gemma-4-31B-it.jinja"
ONES = np.ones((32, 64), np.float32)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: write_variant(tmp_path_factory.mktemp(name), variant) for name, variant in VARIANTS.items()}


@pytest.fixture
def e2b(tmp_path, folders):
    return shutil.copytree(folders["gemma4-e2b"], tmp_path / "e2b")


def as_ollama(plain, output, keys=None, tensors=None):
    keys = {f"gemma4.{key}": value for key, value in (keys or {}).items()}
    return rewrite_gguf(plain, output, keys | {"tokenizer.chat_template": None}, tensors)


def test_e2b_has_encoders_and_unused_keys_and_values(tmp_path, e2b):
    wanted = logits(e2b, tmp_path).tobytes()
    weights = load_file(e2b / "model.safetensors")
    weights = {name.replace("model.", "model.language_model.", 1): values for name, values in weights.items()}
    weights |= {f"model.language_model.layers.3.self_attn.{name}.weight": ONES for name in ("k_proj", "v_proj")}
    weights |= {"model.language_model.layers.3.self_attn.k_norm.weight": ONES[0, :32]}
    weights |= {
        f"model.{name}.weight": ONES for name in ("audio_tower.output_proj", "embed_audio.embedding_projection")
    }
    write_weights(e2b, weights)
    text_config = json.loads((e2b / "config.json").read_text())
    write_json(e2b / "config.json", {"model_type": "gemma4", "text_config": text_config, "audio_config": {}})
    assert logits(e2b, tmp_path).tobytes() == wanted


def test_sizes_listed_by_layer_are_those_of_full_attention(tmp_path, folders):
    folder = shutil.copytree(folders["gemma4-26b-a4b"], tmp_path / "model")
    wanted = logits(folder, tmp_path).tobytes()
    listed = {"01": {"head_dim": 64, "num_key_value_heads": 1}}
    edit_json(folder / "config.json", per_layer_config=listed, global_head_dim=None, num_global_key_value_heads=None)
    assert logits(folder, tmp_path).tobytes() == wanted


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_parameters": None},
        {"rope_parameters": ROPES | {FULL: ROPES[FULL] | {"partial_rotary_factor": 0.5}}},
        {"rope_parameters": ROPES | {FULL: ROPES[FULL] | {"factor": 4.0}}},
        {"rope_parameters": ROPES | {FULL: {"rope_type": "default", "rope_theta": 1000.0}}},
        {"final_logit_softcapping": None},
    ],
)
def test_a_setting_moves_the_logits_as_in_transformers(tmp_path, e2b, changes):
    before = logits(e2b, tmp_path, "--quant", "f32")
    edit_json(e2b / "config.json", **changes)
    after = logits(e2b, tmp_path, "--quant", "f32")
    assert relative_error(after, transformers_logits(e2b)) < TOLERANCE < relative_error(after, before) / 4


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ({"num_kv_shared_layers": 3}, "layer 2 shares its keys and values, but no earlier layer"),
        ({"num_kv_shared_layers": 6}, "num_kv_shared_layers"),
        ({"vocab_size_per_layer_input": 100}, "vocab_size_per_layer_input"),
        ({"hidden_size_per_layer_input": 1 << 19}, "per-layer embeddings of 524288 values"),
        ({"global_head_dim": 1024}, "global_head_dim"),
        ({"per_layer_config": {"2": {"head_dim": 64}}}, "head_dim must be the same in all layers of one type"),
        ({"per_layer_config": {"2": {"sliding_window": 4}}}, "sliding_window is not supported in per_layer_config"),
        ({"per_layer_config": {"5": {}}}, "5 is not a layer's number"),
        ({"final_logit_softcapping": -1}, "final_logit_softcapping"),
        ({"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ({"hidden_activation": "silu"}, "activation silu"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2}}, "rope_scaling"),
        ({"rope_parameters": ROPES | {FULL: ROPES[FULL] | {"partial_rotary_factor": 2}}}, "partial_rotary_factor"),
        ({"rope_parameters": ROPES | {SLIDING: ROPES[FULL]}}, "sliding attention"),
    ],
)
def test_what_cannot_be_run_is_named(e2b, changes, words):
    edit_json(e2b / "config.json", **changes)
    assert words in failure("inspect", "-m", e2b)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"attention.sliding_window_pattern": 5}, "sliding_window_pattern must have an entry for each layer"),
        ({"attention.head_count_kv": [1, 2, 1, 1, 1]}, "head_count_kv must be the same in all layers of one type"),
        ({"feed_forward_length": [96, 96, 0, 192, 192]}, "feed_forward_length must be from 1"),
        ({"attention.value_length_swa": 16}, "value_length_swa"),
    ],
)
def test_what_cannot_be_run_is_named_in_gguf(tmp_path, e2b, keys, words):
    file = as_ollama(convert(e2b, tmp_path / "plain.gguf"), tmp_path / "bad.gguf", keys)
    assert words in failure("inspect", "-m", file)


def test_ollama_s_file_is_the_same_model(tmp_path, e2b):
    plain = convert(e2b, tmp_path / "plain.gguf")
    keys = {"audio.block_count": 1, "vision.block_count": 1, "vision.projector.scale_factor": 3, "vocab_size": None}
    names = ["a.blk.0.attn_q.weight", "mm.a.fc.weight", "v.clamp_data", "blk.3.attn_k.weight", "blk.3.attn_v.weight"]
    blob = as_ollama(plain, tmp_path / "sha256-0123", keys, dict.fromkeys(names, ONES))
    wanted = logits(plain, tmp_path).tobytes()
    assert logits(blob, tmp_path).tobytes() == wanted
    assert logits(convert(blob, tmp_path / "again.gguf"), tmp_path).tobytes() == wanted
    assert inspect(blob)["sampling"] == pytest.approx({"temperature": 1, "top_p": 0.95, "top_k": 64})


def test_ollama_s_file_with_experts_has_older_names(tmp_path, folders):
    plain = convert(folders["gemma4-26b-a4b"], tmp_path / "plain.gguf")
    tensors = {"model.vision_tower.std_bias": ONES[0]}
    for tensor in gguf.GGUFReader(plain).tensors:
        if tensor.name.endswith("ffn_down_exps.scale"):
            older = tensor.name.replace("ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale")
            tensors |= {tensor.name: None, older: tensor.data}
    assert len(tensors) == 5
    blob = as_ollama(plain, tmp_path / "sha256-0123", {"expert_feed_forward_length": None}, tensors)
    assert logits(blob, tmp_path).tobytes() == logits(plain, tmp_path).tobytes()


@pytest.mark.parametrize(("name", "opening"), [("gemma4-31b", "<|channel>thought\n<channel|>"), ("gemma4-e2b", "")])
def test_ollama_s_file_gets_a_template_that_writes_what_google_s_does(tmp_path, folders, name, opening):
    blob = as_ollama(convert(folders[name], tmp_path / "plain.gguf"), tmp_path / "sha256-0123")
    own = inspect(blob)["chat_template"]
    published = PUBLISHED_TEMPLATE.read_text().replace(r"'<|channel>thought\n<channel|>'", repr(opening))
    assert call_form(own) == call_form(published)
    got, wanted = (ours([{"template": each, "chat": chat} for chat in CHATS.values()]) for each in (own, published))
    for chat, ours_, theirs in zip(CHATS, got, wanted, strict=True):
        assert ours_["text"] == theirs["text"], chat


def test_an_early_gemma_2_file_states_neither_its_caps_nor_its_window(tmp_path):
    published = {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0, "sliding_window": 4096}
    plain = convert(write_variant(tmp_path / "model", Variant(GEMMA2 | published, "")), tmp_path / "plain.gguf")
    dropped = ["attn_logit_softcapping", "final_logit_softcapping", "attention.sliding_window", "rope.freq_base"]
    keys = dict.fromkeys(f"gemma2.{key}" for key in [*dropped, "attention.sliding_window_pattern"])
    early = rewrite_gguf(plain, tmp_path / "early.gguf", keys | {"tokenizer.chat_template": None})
    assert logits(early, tmp_path).tobytes() == logits(plain, tmp_path).tobytes()
    assert "<start_of_turn>" in inspect(early)["chat_template"]


@pytest.mark.parametrize("changes", [{"attn_logit_softcapping": 0}, {"query_pre_attn_scalar": 16}])
def test_gemma_2_s_settings_matter(tmp_path, changes):
    folder = write_variant(tmp_path / "model", Variant(GEMMA2, ""))
    before = logits(folder, tmp_path, "--quant", "f32")
    edit_json(folder / "config.json", **changes)
    assert relative_error(logits(folder, tmp_path, "--quant", "f32"), before) > 4 * TOLERANCE
