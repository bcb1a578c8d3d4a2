"""Expert models that are larger than --memory-mb, and the refusal of dense ones."""

import json
import os
import random
import re
import shutil

import pytest
from harness import failure, paceline
from model_tools import assert_streaming_changes_no_bit, convert, inspect
from serving import Server, at_once
from tiny_models import write_model

MIB = 1 << 20
EXPERTS, USED = 48, 3
CHANCE = random.Random(5)
COMMON = {"n_predict": 24, "ignore_eos": True, "n_probs": 2}
REQUESTS = [
    {"prompt": CHANCE.choices(range(256), k=length) * 2, "temperature": index % 2, "seed": index, **COMMON}
    for index, length in enumerate([4, 23, 51, 70])
]
LONG = COMMON | {"prompt": CHANCE.choices(range(256), k=512), "n_predict": 1, "cache_prompt": False}
SHORT_RUN = ("run", "-t", 1, "--temp", 0, "-n", 4, "Hello")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("folder")
    return write_model(path, "qwen3_5_moe_text", num_experts=EXPERTS, moe_intermediate_size=96)


@pytest.fixture(scope="module")
def model(tmp_path_factory, folder):
    return convert(folder, tmp_path_factory.mktemp("gguf") / "model.gguf")


def answer(result):
    return result["content"], result["completion_probabilities"]


def complete(server, request):
    return server.ask("/completion", **request)


@pytest.fixture(scope="module")
def wanted(model):
    with Server(model, "--draft", "off") as server:
        results = [complete(server, request) for request in REQUESTS]
        assert "experts" not in results[0]["stats"] and "expert_hits_total" not in server.metrics()
        assert "read from the file" not in server.log
    return [answer(result) for result in results]


@pytest.mark.parametrize("mib", [1, 3])
def test_batches_the_cache_and_drafts_keep_their_bits(model, folder, wanted, tmp_path, mib):
    coarse = convert(folder, tmp_path / "coarse.gguf", "--quant", "q4_0")
    mib += inspect(coarse)["memory"]["weight_bytes"] // MIB + 1  # a drafter's weights all stay in memory
    with Server(model, "--memory-mb", mib, "-t", 2, "-ub", 40, "-md", coarse, "--draft-depth", 4) as server:
        for _ in range(2):
            results = at_once(lambda request: complete(server, request), REQUESTS)
            assert [answer(result) for result in results] == wanted
        assert all(result["stats"]["experts"]["misses"] for result in results)
        assert sum(result["timings"]["draft_n_accepted"] for result in results)


def test_it_says_so_starts_empty_and_counts_what_it_reads(model, wanted):
    facts = inspect(model)
    memory, layers = facts["memory"], facts["layers"]
    expert_bytes = memory["expert_bytes"] // (layers * EXPERTS)
    assert expert_bytes == 3 * facts["width"] * 96 * 34 // 32
    with Server(model, "--memory-mb", 2, "--draft", "off", "--load", "first") as server:
        assert re.search(r"may hold 2 MiB of memory, so the most used \d+% of the experts are kept", server.log)
        assert memory["weight_bytes"] - server.send("/props").json["engine"]["streamed_bytes"] < 2 * MIB
        assert server.metrics()["expert_read_bytes_total"] == 0
        first = complete(server, COMMON | {"prompt": [7], "n_predict": 1})["stats"]["experts"]
        assert (first["hits"], first["misses"]) == (0, layers * USED)
        result = complete(server, REQUESTS[0])
        second = result["stats"]["experts"]
        assert answer(result) == wanted[0] and second["hits"] > 0
        assert second["bytes_read"] == second["misses"] * expert_bytes
        assert second["wait_ms"] >= 0 and second["read_ms"] > 0
        metrics = server.metrics()
    for field, name in ("hits", "hits"), ("misses", "misses"), ("bytes_read", "read_bytes"):
        assert metrics[f"expert_{name}_total"] == first[field] + second[field]
    assert metrics["expert_wait_seconds_total"] * 1000 == pytest.approx(first["wait_ms"] + second["wait_ms"], abs=0.01)


def test_a_prompt_reads_each_expert_once_even_beside_a_stream(model):
    with Server(model, "--memory-mb", 1, "--draft", "off") as server:
        server.begin("/completion", {"prompt": [7], "ignore_eos": True, "stream": True})
        server.wait_for_load(running=1)
        reads = complete(server, LONG)["stats"]["experts"]
    assert EXPERTS < reads["misses"] <= reads["hits"] + reads["misses"] <= inspect(model)["layers"] * EXPERTS


def test_an_expert_with_more_rows_than_a_wave(tmp_path):
    file = convert(write_model(tmp_path / "model", "qwen3_moe", num_experts=4), tmp_path / "model.gguf")
    assert_streaming_changes_no_bit(file, tmp_path, "--chunk", 800, ids=CHANCE.choices(range(256), k=800))


def overwrite(file):
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 8)
        stream.write(bytes(file.stat().st_size * 3 // 4))


@pytest.mark.parametrize("spoil", [overwrite, lambda file: os.truncate(file, MIB)])
def test_a_file_that_changes_gives_errors_and_poisons_no_cache(model, wanted, tmp_path, spoil):
    file, cache = tmp_path / "model.gguf", ("--cache-dir", tmp_path / "cache")
    shutil.copy(model, file)
    with Server(file, "--memory-mb", 1, "--load", "first", *cache) as server:
        assert answer(complete(server, REQUESTS[2])) == wanted[2]
        spoil(file)
        for request in REQUESTS[2:]:
            reply = server.send("/completion", request)
            assert reply.status == 500 and f"experts cannot be read: {file}" in reply.text
        assert server.send("/health").status == 503
        assert server.log.count("requests are failing") == 1
    shutil.copy(model, file)
    with Server(file, *cache) as server:
        results = [complete(server, request) for request in REQUESTS[2:]]
    assert [answer(result) for result in results] == wanted[2:]
    assert results[0]["stats"]["ttft"]["prefix_tier"] == "disk"


def test_a_file_that_is_replaced_gives_the_old_answer(model, wanted, tmp_path):
    file = shutil.copy(model, tmp_path / "model.gguf")
    with Server(file, "--memory-mb", 1) as server:
        overwrite(shutil.copy(model, tmp_path / "new.gguf"))
        (tmp_path / "new.gguf").rename(file)
        assert answer(complete(server, REQUESTS[1])) == wanted[1]


def test_a_folder_is_streamed_in_its_stored_type(folder):
    def reply(*flags):
        return json.loads(paceline(*SHORT_RUN, "--json", "-m", folder, "--quant", "f32", *flags).stdout)

    streamed = reply("--memory-mb", 4)
    assert streamed["logprobs"] == reply()["logprobs"] and streamed["stats"]["experts"]["misses"]


def test_a_folder_that_is_quantized_is_streamed_from_the_weight_cache(folder, wanted, tmp_path):
    with Server(folder, "--memory-mb", 1, "--weight-cache", tmp_path) as server:
        result = complete(server, REQUESTS[1])
        assert answer(result) == wanted[1] and result["stats"]["experts"]["misses"]
        overwrite(next(tmp_path.glob("*.derived")))
        assert answer(complete(server, REQUESTS[2])) == wanted[2] and "is damaged" in server.log


def test_without_that_copy_it_is_told_to_convert(folder, tmp_path):
    assert "paceline convert" in failure(*SHORT_RUN, "-m", folder, "--memory-mb", 2, "--weight-cache", "off")
    too_small = ("--weight-cache", tmp_path, "--weight-cache-mb", 1)
    said = paceline(*SHORT_RUN, "-m", folder, "--memory-mb", 2, *too_small, expect=1).stderr
    assert re.search(r"is not cached.*\n.*paceline convert", said)


def test_run_and_inspect_show_the_experts(model):
    assert re.search(
        r"experts +[\d.]+% in memory; read", paceline(*SHORT_RUN, "-m", model, "--memory-mb", 2, "--stats").stderr
    )
    assert re.search(r"experts .* read from the file.*\n.*\n.*\n +at least", paceline("inspect", "-m", model).stdout)
    memory = inspect(model)["memory"]
    assert 0 < memory["least_bytes"] - (memory["total_bytes"] - memory["expert_bytes"]) < MIB / 8


def test_a_dense_model_is_refused_with_a_type_that_then_fits(tmp_path):
    dense = write_model(tmp_path, intermediate_size=8192)
    mib = inspect(dense)["memory"]["weight_bytes"] // MIB
    said = failure(*SHORT_RUN, "-m", dense, "--memory-mb", mib)
    assert f"take {mib + 1} MiB of memory and memory_mb is {mib}; with --quant q4_0" in said
    paceline(*SHORT_RUN, "-m", dense, "--memory-mb", mib, "--quant", "q4_0")
