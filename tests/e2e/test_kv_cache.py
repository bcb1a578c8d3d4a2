"""Integer attention over the default k12v8 cache: how far it is from f16, and which cache an engine takes."""

import json
from pydoc_data.topics import topics

import numpy as np
import pytest
from harness import paceline
from model_tools import inspect, logits, row_errors
from safetensors.numpy import load_file, save_file
from tiny_models import write_model

KL_LIMIT = 0.0005
HEAD_DIM = 64
# Two channels that rotate slowly, as Qwen2's large ones do, and two that rotate fast.
LARGE = [31, 63, 2, 34]
TEXT = " ".join(topics["compound"].split())[:8000]


def divergence(folder, *flags):
    flags = ("--kl", "--json", "-c", 4096, "--chunks", 1, *flags)
    result = json.loads(paceline("perplexity", "-m", folder, "-f", "-", *flags, stdin=TEXT).stdout)
    assert result["tokens"] == 4095
    return result["kl"]["mean"]


def write_with_large_keys(folder, cause):
    """Large rows alone give scores of 100, which in a later layer would magnify any rounding before it, of any kind."""
    write_model(folder, "qwen2", hidden_size=2 * HEAD_DIM, num_attention_heads=2, num_key_value_heads=1)
    weights = load_file(folder / "model.safetensors")
    for name, tensor in weights.items():
        if cause == "bias" and name.endswith("k_proj.bias"):
            tensor[LARGE] = np.copysign(100, tensor[LARGE])
        if cause == "rows of the first layer" and "0.self_attn.k_proj" in name:
            tensor[LARGE] *= 100
        if cause == "rows, with small queries" and "k_proj" in name:
            tensor[LARGE] *= 100
        if cause == "rows, with small queries" and "q_proj" in name:
            tensor[LARGE + [HEAD_DIM + channel for channel in LARGE]] /= 100
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("cause", ["bias", "rows of the first layer", "rows, with small queries"])
def test_keys_with_channels_100_times_the_rest_stay_close_to_f16(tmp_path, cause):
    folder = write_with_large_keys(tmp_path, cause)
    assert 0 < divergence(folder) < KL_LIMIT < divergence(folder, "--kv-type", "q8_0")


@pytest.mark.parametrize(("architecture", "part"), [("qwen3", "norm"), ("qwen2", "proj")])
def test_channels_are_balanced_before_they_are_rounded(tmp_path, architecture, part):
    """Keys 1,000 times larger, with queries as much smaller, give the same scores and nearly the same error."""
    folder = write_model(
        tmp_path / "model", architecture, head_dim=HEAD_DIM, num_attention_heads=1, num_key_value_heads=1
    )

    def error():
        got, wanted = (logits(folder, tmp_path, "--quant", "f32", "--kv-type", kv) for kv in ("k12v8", "f16"))
        return np.median(row_errors(got, wanted))

    before, weights = error(), load_file(folder / "model.safetensors")
    for name, tensor in weights.items():
        if f".k_{part}" in name or f".q_{part}" in name:
            tensor[LARGE] *= 1000 if ".k_" in name else 0.001
    save_file(weights, folder / "model.safetensors")
    assert error() < 1.3 * before


def test_the_default_takes_under_two_thirds_of_f16s_memory(tmp_path):
    folder = write_model(tmp_path, "qwen3", head_dim=128, num_hidden_layers=1, num_key_value_heads=1)
    assert inspect(folder)["memory"]["kv_bytes_per_token"] == 128 * (12 + 8) // 8 + 4
    assert inspect(folder, "--kv-type", "f16")["memory"]["kv_bytes_per_token"] == 512
