"""The forms in which converters, old and new, store the delta nets of Qwen3-Next and Qwen3.5."""

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from harness import failure
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import TOLERANCE, convert, logits, relative_error, rewrite_gguf
from safetensors.numpy import load_file
from test_heads import drafts
from test_quantized_folders import assert_fp8_is_decoded
from tiny_models import write_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_variant(tmp_path_factory.mktemp("next"), all_variants()["qwen3_next"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory, folder):
    return convert(folder, tmp_path_factory.mktemp("gguf") / "plain.gguf")


def assert_same_bits(file, other, scratch):
    assert logits(file, scratch).tobytes() == logits(other, scratch).tobytes()


def test_older_files_keep_the_folders_fused_projection(tmp_path, folder, plain):
    weights, tensors, q8_0 = load_file(folder / "model.safetensors"), {}, gguf.GGMLQuantizationType.Q8_0
    for block in range(3):
        fused = gguf.quantize(weights[f"model.layers.{block}.linear_attn.in_proj_qkvz.weight"], q8_0)
        tensors[f"blk.{block}.ssm_in.weight"] = (fused, q8_0)
        tensors |= {f"blk.{block}.{name}.weight": None for name in ("attn_qkv", "attn_gate")}
    older = rewrite_gguf(plain, tmp_path / "older.gguf", tensors=tensors)
    assert_same_bits(older, plain, tmp_path)
    assert_same_bits(convert(older, tmp_path / "again.gguf"), plain, tmp_path)

    short = rewrite_gguf(older, tmp_path / "short.gguf", tensors={"blk.2.ssm_in.weight": (fused[:-32], q8_0)})
    assert "ssm_in.weight has the shape [480, 64], but the config calls for [512, 64]" in failure("inspect", short)


@pytest.mark.parametrize("name", ["qwen3next", "qwen35moe"])
def test_ollama_stores_qwen3_next_under_either_name(tmp_path, plain, name):
    reader = gguf.GGUFReader(plain)
    own = {key: field.contents() for key, field in reader.fields.items() if key.startswith("qwen3next.")}
    own |= {"qwen3next.attention.head_count_kv": [0, 0, 0, 2], "qwen3next.norm_top_k_prob": True}
    keys = dict.fromkeys(own) | {key.replace("qwen3next", name): value for key, value in own.items()}
    tensors = {"mtp.fc.weight": np.ones((64, 128), np.float32)}
    for tensor in reader.tensors:
        if tensor.name.endswith("ssm_dt.bias"):
            tensors |= {tensor.name: None, tensor.name.removesuffix(".bias"): np.array(tensor.data)}
    blob = rewrite_gguf(plain, tmp_path / "sha256-0123", keys | {"general.architecture": name}, tensors)
    assert_same_bits(blob, plain, tmp_path)
    reordered = rewrite_gguf(blob, tmp_path / "reordered.gguf", {f"{name}.ssm.v_head_reordered": True})
    assert "v_head_reordered" in failure("inspect", reordered)


def test_the_fused_projection_may_be_fp8(tmp_path, folder):
    assert_fp8_is_decoded(folder, tmp_path, "blocks")


def test_the_head_drafts_alike_from_the_folder_and_from_llama_cpps_file(tmp_path, folder):
    rounds, wanted = drafts(folder, "mtp", tmp_path, 2)
    their_rounds, got = drafts(convert_with_llama_cpp(folder, tmp_path / "theirs.gguf"), "mtp", tmp_path, 2)
    assert their_rounds == rounds and relative_error(got, wanted) < TOLERANCE


def test_newer_files_of_qwen3_5_join_its_projections(tmp_path):
    plain = convert(write_model(tmp_path / "model", "qwen3_5_text"), tmp_path / "plain.gguf")
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(plain).tensors}
    tensors = {}
    for joined, parts in {
        "attn_qkv_gate": ("attn_qkv", "attn_gate"),
        "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    }.items():
        for block in range(3):
            first, second = (stored[f"blk.{block}.{part}.weight"] for part in parts)
            tensors[f"blk.{block}.{joined}.weight"] = (np.concatenate([first.data, second.data]), first.tensor_type)
            tensors |= {first.name: None, second.name: None}
    assert_same_bits(rewrite_gguf(plain, tmp_path / "joined.gguf", tensors=tensors), plain, tmp_path)
