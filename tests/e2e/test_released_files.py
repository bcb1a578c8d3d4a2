"""What release ed92beb stored is still of use. released_files.py made these files with that release's program."""

import json
import shutil

import pytest
from harness import paceline
from released_files import ASK, BENCH, RELEASED, RETYPED, WIDENED, write_folder, write_retyped
from serving import CHAT, Server

GGUF = RELEASED / "llama.gguf"
RELEASED_KV = ("--kv-type", "f16")
REPLIES = json.loads((RELEASED / "replies.json").read_text())


def ask(model, *flags, kv=RELEASED_KV):
    reply = json.loads(paceline(*ASK, "-m", model, *kv, *flags).stdout)
    return {key: reply[key] for key in ("tokens", "logprobs")}, reply["stats"]


def is_whole_hit(stats):
    return (stats["ttft"]["prefix_tier"], stats["cached_tokens"]) == ("disk", stats["prompt_tokens"] - 1)


@pytest.fixture
def cache(tmp_path):
    return shutil.copytree(RELEASED / "cache", tmp_path / "cache")


@pytest.mark.parametrize("name", REPLIES)
def test_the_disk_cache_gives_a_hit_and_the_same_reply(tmp_path, cache, name):
    model = GGUF if name == GGUF.name else write_folder(tmp_path, name)
    reply, stats = ask(model, "--cache-dir", cache)
    assert is_whole_hit(stats) and reply == REPLIES[name] == ask(model)[0]


@pytest.mark.parametrize("name", RETYPED)
def test_state_from_weights_that_were_widened_is_not_found(tmp_path, name):
    cache = shutil.copytree(RELEASED / "retyped", tmp_path / "cache")
    model = write_retyped(RELEASED / "wide.gguf", name, tmp_path / "model.gguf")
    stats = ask(model, "--cache-dir", cache)[1]
    assert stats["cached_tokens"] == 0 if name in WIDENED else is_whole_hit(stats)
    assert is_whole_hit(ask(model, "--cache-dir", cache)[1])


def test_the_default_kv_type_keeps_its_own_files_beside_them(cache):
    reply, stats = ask(GGUF, "--cache-dir", cache, kv=())
    assert stats["cached_tokens"] == 0 and reply != REPLIES[GGUF.name]
    again, stats = ask(GGUF, "--cache-dir", cache, kv=())
    assert is_whole_hit(stats) and again == reply
    assert is_whole_hit(ask(GGUF, "--cache-dir", cache)[1])


def test_a_server_finds_the_disk_cache_too(cache):
    with Server(GGUF, *RELEASED_KV, "--cache-dir", cache) as server:
        assert is_whole_hit(server.ask(CHAT, messages=[{"role": "user", "content": ASK[-1]}], max_tokens=1)["stats"])


def test_the_converted_model_gives_the_reply_of_its_folder(tmp_path):
    assert ask(GGUF)[0] == REPLIES[GGUF.name] == ask(write_folder(tmp_path, "llama"))[0]


def test_the_recipe_is_applied():
    with Server(GGUF, "--cpu-isa", "scalar", "--recipes", RELEASED / "recipes.json") as server:
        assert "applied recipe" in server.log and ": -ub 1;" in server.log
        assert server.send("/props").json["engine"]["ubatch_size"] == 1


def places(value, path=""):
    """Each path to a value in a JSON document, with that value's kind."""
    if isinstance(value, dict):
        return {place for key, member in value.items() for place in places(member, f"{path}.{key}")}
    if isinstance(value, list):
        return {place for item in value for place in places(item, f"{path}[]")}
    return set() if value is None else {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def test_what_reads_the_benchmark_s_json_of_the_release_reads_today_s(tmp_path):
    """No command reads that file: users' scripts do, and may rely on any key of its version."""
    old = json.loads((RELEASED / "bench.json").read_text())
    # At a depth chosen by timing, a run may draft nothing, and its counts by position are then empty lists.
    flags = [flag.replace("-t 1", "-t 1 --draft-depth 2") for flag in BENCH]
    paceline("bench", "-m", GGUF, *flags, "--json", tmp_path / "new.json", "--log-dir", tmp_path)
    new = json.loads((tmp_path / "new.json").read_text())
    del old["notes"]  # they depend on the machine's noise
    assert new["version"] == old["version"] and places(old) - places(new) == set()

    def measured(report):
        rows = [(row["name"], row["unit"], list(row["cells"])) for row in report["results"]]
        return rows, [(request["workload"], request["text"]) for run in report["runs"] for request in run["requests"]]

    assert measured(new) == measured(old)
