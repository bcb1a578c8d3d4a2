"""What test_families.py cannot show of qwen4_exp: long contexts, settings that GGUF lacks, and what is refused."""

import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest
from families import write_variant
from families.qwen4_exp import OTHER, VARIANTS
from harness import failure
from model_tools import (
    ROUNDING_NOISE,
    TOLERANCE,
    convert,
    logits,
    relative_error,
    rewrite_gguf,
    row_errors,
    transformers_logits,
)
from near_ties import reference_for
from safetensors.numpy import load_file
from test_quantized_folders import FP8, copy_with, load
from tiny_models import VOCAB_SIZE, edit_json, write_weights

TABLE = "model.layers.2.ple.ple_embedding."


def write(folder, **changes):
    return write_variant(folder, replace(VARIANTS["qwen4_exp-other"], config=OTHER | changes))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("model"))


@pytest.fixture
def copy(tmp_path, folder):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture(scope="module")
def file(tmp_path_factory, folder):
    return convert(folder, tmp_path_factory.mktemp("gguf") / "model.gguf", "--quant", "f32")


def test_a_long_context_with_a_budget_of_several_segments(tmp_path):
    folder = write(tmp_path / "model", indexer_budget=300, indexer_compress_ratio=2)
    ids = np.random.default_rng(1).integers(0, VOCAB_SIZE, 1100).tolist()
    got = logits(folder, tmp_path, "--quant", "f32", "--kv-type", "f16", ids=ids)
    wanted = reference_for(got, folder, ids)
    assert relative_error(got, wanted) < TOLERANCE
    for kv_type in ("f16", "q8_0", "k12v8"):
        flags = ("--quant", "f32", "--kv-type", kv_type)
        whole = logits(folder, tmp_path, *flags, "--chunk", 200, ids=ids)
        assert logits(folder, tmp_path, *flags, "--chunk", 5, "--threads", 3, ids=ids).tobytes() == whole.tobytes()
        assert np.quantile(row_errors(whole, wanted)[300:], 0.9) < ROUNDING_NOISE / 5  # coarser keys turn more ties


@pytest.mark.parametrize(
    ("changes", "lacking"),
    [
        ({"output_gate_type": None, "ple_layer_ids": []}, "output_gate_type"),
        ({"ple_layer_ids": [3, 1], "ple_embed_dim": 96, "eos_token_id": [127, 5]}, "ple_layer_ids"),
    ],
)
def test_settings_that_only_a_folder_can_hold(tmp_path, changes, lacking):
    folder = write(tmp_path / "model", **changes)
    assert relative_error(logits(folder, tmp_path, "--quant", "f32"), transformers_logits(folder)) < TOLERANCE
    assert lacking in failure("convert", "-m", folder, "-o", tmp_path / "model.gguf", "--quant", "f32")


def test_a_folder_as_transformers_saves_it_with_one_table(tmp_path, folder, copy):
    edit_json(copy / "config.json", layer_types=["linear_attention", "indexed_attention", "linear_attention"])
    weights = load_file(copy / "model.safetensors")
    shards = [weights.pop(f"{TABLE}ngram_embedding.shard_{index}.weight") for index in range(7)]
    assert len(shards[-1]) < len(shards[0])
    write_weights(copy, weights | {TABLE + "ngram_embedding.weight": np.concatenate(shards)})
    assert logits(copy, tmp_path).tobytes() == logits(folder, tmp_path).tobytes()


def test_a_copy_that_has_the_models_own_name_as_its_type(tmp_path, folder, copy):
    edit_json(copy / "config.json", model_type="qwen3_8_flash_next_text")
    assert logits(copy, tmp_path).tobytes() == logits(folder, tmp_path).tobytes()


def test_fp8_shards_share_one_scale(tmp_path, folder):
    import torch

    stored, decoded = load(folder), load(folder)
    scale = stored[TABLE + "ngram_embedding.weight_scale"] = torch.tensor([0.02], dtype=torch.bfloat16)
    for name in [name for name in stored if ".shard_" in name]:
        stored[name] = (stored[name] / scale.float()).to(torch.float8_e4m3fn)
        decoded[name] = stored[name].float() * scale.float()
    quantized = copy_with(folder, tmp_path / "fp8", stored, FP8 | {"weight_block_size": [128, 128]})
    twin = copy_with(folder, tmp_path / "f32", decoded)
    assert logits(quantized, tmp_path).tobytes() == logits(twin, tmp_path).tobytes()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hc_count": 1}, "hc_count"),
        ({"output_gate_type": "relu"}, "output_gate_type: relu"),
        ({"indexer_kv_heads": 2}, "indexer_kv_heads"),
        ({"indexer_n_heads": None}, "indexer_n_heads is missing"),
        ({"indexer_budget": 20}, "indexer_budget of 20"),
        ({"indexer_compress_ratio": 3}, "groups of 3 positions"),
        ({"indexer_head_dim": 4}, "head of 4 cannot rotate 8"),
        ({"ple_layer_ids": [0]}, "ple_layer_ids names a layer"),
        ({"ple_layer_ids": 3}, "ple_layer_ids must be a list"),
        ({"ple_embed_dim": 60}, "ple_embed_dim of 60"),
        ({"ngram_size": 1}, "(ngram_size - 1) * heads_per_ngram"),
        ({"ngram_vocab_size_base": 2**30}, "ngram_vocab_size_base"),
        ({"eos_token_id": None}, "eos_token_id is missing"),
        ({"eos_token_id": VOCAB_SIZE}, "ends n-grams"),
        ({"seed": "x"}, "seed must be"),
        ({"seed": 1}, "layer_multipliers does not hold the integers"),
        ({"split_ngram_parts": 8}, "shard_0.weight has the shape"),
    ],
)
def test_a_folder_that_cannot_be_run_is_refused_by_name(copy, changes, words):
    edit_json(copy / "config.json", **changes)
    assert words in failure("inspect", copy, "--quant", "f32")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"attention.compress_ratios": [0, 0, 0]}, "compress_ratios leaves the attention of layer 1 without"),
        ({"ple.layers": [0, 2]}, "ple.layers must hold 1 whole number"),
        ({"ple.layer_multipliers": [3, 5]}, "ple.layer_multipliers must hold 5"),
        ({"ple.layer_multipliers": [3, 5, -1, 7, 9]}, "multiplier 2"),
        ({"ple.head_vocab_sizes": 8 * [0]}, "n-gram head 0"),
        ({"ple.head_offsets": 7 * [0] + [1800]}, "n-gram head 7"),
    ],
)
def test_a_gguf_file_that_cannot_be_run_is_refused_by_name(tmp_path, file, keys, words):
    keys = {f"qwen4exp.{name}": value for name, value in keys.items()}
    assert words in failure("inspect", rewrite_gguf(file, tmp_path / "bad.gguf", keys))


def test_our_file_has_the_constants_that_transformers_computes(folder, file):
    weights, fields = load_file(folder / "model.safetensors"), gguf.GGUFReader(file).fields
    names = {"layer_multipliers": "layer_multipliers", "head_vocab_sizes": "ngram_heads_vocab_sizes"}
    for key, name in (names | {"head_offsets": "ngram_heads_offsets"}).items():
        assert fields[f"qwen4exp.ple.{key}"].contents() == weights[TABLE + name].tolist()
