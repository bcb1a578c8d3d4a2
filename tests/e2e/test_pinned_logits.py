"""The logits of every family and draft head, pinned by their hashes.

The references in test_architectures.py and test_heads.py show that logits are right; this shows that their bits stay
the same. A change of any hash is a change of arithmetic, which needs a new version of it (docs/exactness.md). A new
variant has no hash yet, and its failure prints the line to add to pinned_logits.json.
"""

import json
from pathlib import Path

import pytest
import test_architectures
import test_heads
from model_tools import hash_of, pinned_hash
from tiny_heads import write_dflash, write_model_with_mtp
from tiny_models import write_model

PINNED = json.loads(Path(__file__).with_name("pinned_logits.json").read_text())


def assert_pinned(name, digest):
    assert PINNED.get(name) == digest, f'"{name}": "{digest}",'


@pytest.mark.parametrize("name", test_architectures.VARIANTS)
def test_a_family(tmp_path, name):
    folder = test_architectures.write_variant(tmp_path, name)
    assert_pinned(name, pinned_hash(folder, tmp_path))


@pytest.mark.parametrize("name", test_heads.VARIANTS)
def test_a_dflash_head(tmp_path, name):
    model = write_model(tmp_path / "model", "qwen3", num_hidden_layers=4)
    head = write_dflash(tmp_path / "head", **test_heads.VARIANTS[name])
    assert_pinned(
        f"head: {name}", hash_of(test_heads.drafts(model, head, tmp_path, 9, quant)[1] for quant in ("f32", "q8_0"))
    )


@pytest.mark.parametrize("name", ["qwen3_5_text", "qwen3_5_moe_text"])
def test_an_mtp_head(tmp_path, name):
    model = write_model_with_mtp(tmp_path / "model", name)
    assert_pinned(
        f"head: {name}", hash_of(test_heads.drafts(model, "mtp", tmp_path, 3, quant)[1] for quant in ("f32", "q8_0"))
    )
