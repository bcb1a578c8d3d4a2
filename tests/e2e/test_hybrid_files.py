"""The published forms of LFM2, Granite and Nemotron-H, and the settings of theirs that are refused."""

import functools
import json
import shutil

import gguf
import numpy as np
import pytest
import tiny_models
from families import all_variants, write_variant
from harness import failure, paceline
from model_tools import convert, inspect, logits, rewrite_gguf
from safetensors.numpy import load_file
from template_oracle import ours
from test_chat_templates import CHATS
from test_formats import published

STRAY = np.ones((32, 32), np.float32)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda name: write_variant(tmp_path_factory.mktemp("model"), all_variants()[name]))


@pytest.fixture(scope="module")
def file_of(tmp_path_factory, folder_of):
    return functools.cache(lambda name: convert(folder_of(name), tmp_path_factory.mktemp("gguf") / "plain.gguf"))


def with_config(folder, scratch, changes):
    copy = shutil.copytree(folder, scratch / "copy")
    tiny_models.write_json(copy / "config.json", json.loads((copy / "config.json").read_text()) | changes)
    return copy


def renamed(file, names):
    """The changes for rewrite_gguf that give tensors other names."""
    changes = {}
    for tensor in gguf.GGUFReader(file).tensors:
        for old in filter(tensor.name.endswith, names):
            changes |= {tensor.name: None, tensor.name.replace(old, names[old]): (tensor.data, tensor.tensor_type)}
    assert changes
    return changes


def not_interleaved(file, head_dim):
    """The changes that put the rows of Q and K in a folder's order, as Ollama leaves Nemotron's."""
    changes = {}
    for tensor in gguf.GGUFReader(file).tensors:
        if tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
            pairs = tensor.data.reshape(-1, head_dim // 2, 2, tensor.data.shape[1])
            changes[tensor.name] = (pairs.swapaxes(1, 2).reshape(tensor.data.shape), tensor.tensor_type)
    assert changes
    return changes


def assert_same_model(plain, blob, scratch):
    wanted = logits(plain, scratch).tobytes()
    assert logits(blob, scratch).tobytes() == wanted
    assert logits(convert(blob, scratch / "again.gguf"), scratch).tobytes() == wanted


def logprobs(model, *args):
    return json.loads(paceline("run", "-m", model, "-t", 1, "-n", 3, "--temp", 0, "--json", *args).stdout)["logprobs"]


def test_ollamas_lfm2_names_its_norm_otherwise_misstates_a_width_and_has_no_template(tmp_path, file_of):
    plain = file_of("lfm2")
    keys = {"lfm2.feed_forward_length": 200, "tokenizer.chat_template": None}
    keys |= {"tokenizer.ggml.bos_token_id": tiny_models.END_OF_TEXT}
    tensors = renamed(plain, {"token_embd_norm.weight": "output_norm.weight"})
    blob = rewrite_gguf(plain, tmp_path / "sha256-0123", keys, tensors)
    assert_same_model(plain, blob, tmp_path)
    prompt = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert logprobs(blob, "--system", "Be brief.", "Hello") == logprobs(blob, "--raw", "<|endoftext|>" + prompt)
    assert inspect(blob)["tool_format"] == "lfm2"


def test_ollamas_nemotron_has_its_own_names_for_latent_experts_a_head_and_no_template(tmp_path, file_of):
    plain = file_of("nemotron_h-latent")
    own = {"moe_latent_size": None, "rope.scaling.finetuned": None, "expert_gating_func": None, "rope.freq_base": 1e4}
    keys = {f"nemotron_h_moe.{key}": value for key, value in own.items()} | {"tokenizer.chat_template": None}
    tensors = renamed(plain, {"latent_down.weight": "latent_in.weight", "latent_up.weight": "latent_out.weight"})
    tensors |= not_interleaved(plain, inspect(plain)["head_dim"])
    blob = rewrite_gguf(plain, tmp_path / "sha256-0123", keys, tensors | {"mtp.layers.0.eh_proj.weight": STRAY})
    assert_same_model(plain, blob, tmp_path)
    prompt = "<|im_start|>system\n<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<think>\n"
    assert logprobs(blob, "Hello") == logprobs(blob, "--raw", prompt)


def test_ollamas_nemotron_omni_has_encoders_and_gets_a_template_that_writes_what_nvidias_does(tmp_path, file_of):
    plain = file_of("nemotron_h-experts")
    fields = gguf.GGUFReader(plain).fields
    own = {name: field.contents() for name, field in fields.items() if name.startswith("nemotron_h_moe.")}
    keys = {name.replace("_moe.", "_omni."): value for name, value in own.items() if "finetuned" not in name}
    keys |= dict.fromkeys([*own, "tokenizer.chat_template"]) | {"general.architecture": "nemotron_h_omni"}
    keys |= {"nemotron_h_omni.vision.block_count": 1, "nemotron_h_omni.audio.block_count": 1}
    tensors = dict.fromkeys(["v.cls", "a.proj", "mm.norm"], STRAY) | not_interleaved(plain, inspect(plain)["head_dim"])
    blob = rewrite_gguf(plain, tmp_path / "sha256-0123", keys, tensors)
    assert_same_model(plain, blob, tmp_path)

    templates = inspect(blob)["chat_template"], published("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16")
    got, wanted = (ours([{"template": each, "chat": chat} for chat in CHATS.values()]) for each in templates)
    for chat, ours_, theirs in zip(CHATS, got, wanted, strict=True):
        assert ours_["text"] == theirs["text"], chat
    assert inspect(blob)["tool_format"] == "xml"


def test_a_step_limit_that_no_float_reaches_is_no_limit(tmp_path, folder_of):
    folder = folder_of("nemotron_h")
    assert (
        inspect(with_config(folder, tmp_path, {"time_step_limit": [0.0, 1e308]}))["parameters"]
        == inspect(folder)["parameters"]
    )


def test_nemotron_runs_without_a_prediction_head_that_is_broken(tmp_path, folder_of, file_of):
    plain = file_of("nemotron_h-experts")
    changes = {"num_nextn_predict_layers": 1, "mtp_hybrid_override_pattern": "*E"}
    copy = with_config(folder_of("nemotron_h-experts"), tmp_path, changes)
    tiny_models.write_weights(copy, load_file(copy / "model.safetensors") | {"mtp.layers.0.eh_proj.weight": STRAY})
    assert_same_model(plain, copy, tmp_path)

    own = {"block_count": 6, "nextn_predict_layers": 1, "attention.head_count_kv": [0, 0, 0, 2, 0, 2]}
    own |= {"feed_forward_length": [0, 32, 0, 0, 32, 32]}
    keys = {f"nemotron_h_moe.{key}": value for key, value in own.items()}
    with_head = rewrite_gguf(plain, tmp_path / "head.gguf", keys, {"blk.5.nextn.eh_proj.weight": STRAY})
    assert_same_model(plain, with_head, tmp_path)


@pytest.mark.parametrize("dropped", ["layer_norm_epsilon", "layer_norm_rms_epsilon"])
def test_nemotrons_epsilon_may_have_either_key(tmp_path, file_of, dropped):
    plain = file_of("nemotron_h")
    older = rewrite_gguf(plain, tmp_path / "older.gguf", {f"nemotron_h.attention.{dropped}": None})
    assert_same_model(plain, older, tmp_path)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("lfm2", {"layer_types": ["conv", "mamba", "full_attention", "conv"]}, "the layer type mamba is not supported"),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "layer_types must name a type for every layer"),
        ("lfm2", {"layer_types": 4 * ["conv"]}, "no layer of full attention"),
        ("lfm2", {"layer_types": None, "full_attn_idxs": [1, "2"]}, "full_attn_idxs must be a list"),
        ("lfm2", {"conv_L_cache": 1}, "a convolution of one position"),
        ("lfm2", {"conv_L_cache": 9}, "conv_L_cache"),
        ("lfm2", {"hidden_size": 72}, "a convolution of 72 channels"),
        ("lfm2", {"block_ffn_dim_multiplier": 1e9}, "block_ffn_dim_multiplier give a width that is out of range"),
        ("lfm2", {"architectures": ["Lfm2BidirectionalModel"]}, "Lfm2BidirectionalModel is not supported"),
        ("granite4-hybrid", {"position_embedding_type": "alibi"}, "position_embedding_type other than rope or nope"),
        ("granite4-hybrid", {"mamba_d_head": 64}, "mamba_n_heads times mamba_d_head must be"),
        ("granite4-hybrid", {"mamba_n_groups": 3}, "4 Mamba heads cannot form 3 equal groups"),
        ("granite4-hybrid", {"mamba_d_state": 24}, "a state of 24 is not supported"),
        ("granite4-hybrid", {"time_step_limit": [0.001, 100]}, "time_step_limit other than from 0 to infinity"),
        ("granite4-hybrid", {"logits_scaling": 0}, "logits_scaling must be above 0"),
        ("nemotron_h", {"hybrid_override_pattern": "M-*MX"}, "hybrid_override_pattern is not supported with a letter"),
        ("nemotron_h", {"hybrid_override_pattern": "M-*M"}, "must name a type for every layer"),
        ("nemotron_h", {"mamba_dt_limit": [0, 10]}, "mamba_dt_limit other than from 0 to infinity"),
        ("nemotron_h", {"mamba_hidden_act": "gelu"}, "the activation gelu is not supported"),
        ("nemotron_h", {"mlp_hidden_act": "silu"}, "the activation silu is not supported"),
    ],
)
def test_a_config_is_refused_by_name(tmp_path, folder_of, name, changes, message):
    assert message in failure("inspect", with_config(folder_of(name), tmp_path, changes))


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("lfm2", {"lfm2.attention.sliding_window": 30}, "lfm2.attention.sliding_window is not supported"),
        ("granite4-hybrid", {"granitehybrid.ssm.inner_size": 130}, "ssm.inner_size is not a multiple of the 4 heads"),
        ("nemotron_h", {"nemotron_h.feed_forward_length": 96}, "feed_forward_length must have an entry for each layer"),
    ],
)
def test_a_key_is_refused_by_name(tmp_path, file_of, name, keys, message):
    assert message in failure("inspect", rewrite_gguf(file_of(name), tmp_path / "changed.gguf", keys))
