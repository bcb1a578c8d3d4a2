"""GGUF files that keep attention's three projections in one tensor, as llama.cpp's --fuse-qkv writes them."""

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from model_tools import convert, logits, rewrite_gguf


def fuse(file, output):
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
    changes = {}
    for name in (name for name in stored if ".attn_v." in name):
        parts = [name.replace("attn_v", f"attn_{letter}") for letter in "qkv"]
        whole = np.concatenate([stored[part].data for part in parts])
        changes |= dict.fromkeys(parts) | {name.replace("attn_v", "attn_qkv"): (whole, stored[name].tensor_type)}
    assert changes
    return rewrite_gguf(file, output, tensors=changes)


# They have interleaved rows with biases, gates among the queries, and blocks that have no values of their own.
@pytest.mark.parametrize("name", ["granite", "qwen3_next", "gemma4-e2b"])
def test_a_fused_file_is_the_same_model(tmp_path, name):
    plain = convert(write_variant(tmp_path / "model", all_variants()[name]), tmp_path / "plain.gguf")
    fused = fuse(plain, tmp_path / "fused.gguf")
    wanted = logits(plain, tmp_path).tobytes()
    assert logits(fused, tmp_path).tobytes() == wanted
    assert logits(convert(fused, tmp_path / "again.gguf"), tmp_path).tobytes() == wanted
