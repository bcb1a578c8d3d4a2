"""An engine takes one set of LongRoPE's factors, by the context that it was asked for."""

import json

import pytest
from families import all_variants, write_variant
from harness import failure
from model_tools import convert, rewrite_gguf
from serving import Server

REQUEST = {"prompt": list(range(200)), "n_predict": 4, "temperature": 0, "n_probs": 2, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its original context is 256 tokens."""
    return write_variant(tmp_path_factory.mktemp("phi"), all_variants()["phi3-short-factors"])


def ask(model, *flags):
    with Server(model, *flags) as server:
        reply = server.ask("/completion", **REQUEST)
    return reply["completion_probabilities"], reply["stats"]["cached_tokens"]


def test_the_context_chooses_the_factors_and_each_set_has_its_own_disk_cache(folder, tmp_path):
    short, long, longer, short_again = (ask(folder, "--cache-dir", tmp_path, "-c", c) for c in (256, 257, 4096, 240))
    assert short[0] == short_again[0] != long[0] == longer[0]
    assert [cached for _, cached in (short, long, longer, short_again)] == [0, 0, 199, 199]
    assert ask(folder, "--kv-tokens", 256)[0] == long[0]  # a small pool shortens the context, but changes no result


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"long_factor": [1.0] * 8}, "long_factor must be a list of 6 numbers"),
        ({"short_factor": [0] * 6}, "short_factor must be a list of 6 numbers above 0"),
        ({"short_mscale": 1.2}, "short_mscale"),
    ],
)
def test_bad_factors_are_refused(folder, tmp_path, change, words):
    config = json.loads((folder / "config.json").read_text())
    config["rope_scaling"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert words in failure("inspect", "-m", tmp_path)


def test_a_file_needs_both_sets(folder, tmp_path):
    whole = convert(folder, tmp_path / "whole.gguf")
    half = rewrite_gguf(whole, tmp_path / "half.gguf", tensors={"rope_factors_short.weight": None})
    assert "rope_factors_short.weight is missing" in failure("inspect", "-m", half)
