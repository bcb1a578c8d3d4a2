"""Every variant of the families package against transformers and llama.cpp, from a folder and from GGUF."""

import shutil

import numpy as np
import pytest
from families import all_variants, write_variant
from llama_cpp_converter import convert_with_llama_cpp
from model_tools import (
    ROUNDING_NOISE,
    TOLERANCE,
    assert_streaming_changes_no_bit,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    pinned_hash,
    relative_error,
    row_errors,
    skip_unless_known,
)
from near_ties import reference_for

VARIANTS = all_variants()


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, variant):
    return write_variant(tmp_path_factory.mktemp("model"), variant)


@pytest.fixture(scope="module")
def exact(tmp_path_factory, folder):
    return logits(folder, tmp_path_factory.mktemp("logits"), "--quant", "f32")


@pytest.fixture(scope="module")
def their_file(tmp_path_factory, variant, folder):
    if variant.beyond_llama_cpp:
        pytest.skip(f"llama.cpp loses {variant.beyond_llama_cpp}")
    return convert_with_llama_cpp(folder, tmp_path_factory.mktemp("gguf") / "theirs.gguf", *variant.converter_flags)


def test_logits_match_transformers(folder, exact):
    assert relative_error(exact, reference_for(exact, folder)) < TOLERANCE


def test_logits_are_pinned(tmp_path, variant, folder):
    assert pinned_hash(folder, tmp_path) == variant.pinned


def test_integer_attention_stays_close(tmp_path, folder, exact):
    """By the median row, as a near tie between experts can move a few."""
    got = logits(folder, tmp_path, "--quant", "f32", "--kv-type", "k12v8")
    assert 0 < np.median(row_errors(got, exact)) < ROUNDING_NOISE / 2


@pytest.mark.parametrize("kv_type", ["f16", "k12v8"])
def test_instruction_set_threads_and_chunks_change_no_bit(tmp_path, folder, kv_type):
    def bits(*flags):
        return logits(folder, tmp_path, "--kv-type", kv_type, *flags).tobytes()

    assert bits() == bits("--isa", "scalar", "--chunk", 1) == bits("--threads", 3, "--chunk", 13)


def test_a_folder_and_its_gguf_give_the_same_bits_even_with_streamed_experts(tmp_path, folder):
    for quant in ("f32", "q4_0"):
        file = convert(folder, tmp_path / "model.gguf", "--quant", quant)
        assert logits(file, tmp_path).tobytes() == logits(folder, tmp_path, "--quant", quant).tobytes(), quant
    if inspect(file)["experts"]:
        assert_streaming_changes_no_bit(file, tmp_path)


def test_no_member_that_transformers_writes_by_default_is_refused(tmp_path, folder):
    from transformers import AutoConfig

    copy = shutil.copytree(folder, tmp_path / "copy")
    AutoConfig.from_pretrained(folder).to_json_file(copy / "config.json", use_diff=False)
    assert inspect(copy)["parameters"] == inspect(folder)["parameters"]


def test_a_file_from_llama_cpps_converter_matches_the_folder(tmp_path, their_file, exact):
    assert relative_error(logits(their_file, tmp_path), exact) < TOLERANCE


def test_llama_cpp_agrees_on_its_own_file_and_on_ours(tmp_path, llama_cpp, variant, folder, their_file):
    skip_unless_known(llama_cpp, their_file)
    for file in (their_file, convert(folder, tmp_path / "ours.gguf", "--quant", "f32", *variant.converter_flags)):
        ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
        assert relative_error(logits(file, tmp_path, ids=ids), wanted) < TOLERANCE, file.name
