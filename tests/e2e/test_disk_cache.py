"""The disk tier, through `serve` and `run`: it saves work, and nothing in its folder can change an answer."""

import contextlib
import json
import os
import random
import shutil
import stat
import subprocess
import time

import pytest
import tiny_models
from harness import PACELINE, failure, paceline
from serving import CHAT, Server, at_once, wait_until

PHASES = ["tokenize_ms", "queue_ms", "kv_reset_ms", "embed_ms", "prefill_wall_ms", "sample_ms"]
ROOM = {"max_position_embeddings": 8192}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("tiny"), **ROOM)


@pytest.fixture(scope="module")
def plain(model):
    with Server(model) as server:
        yield server


def text(seed, length=300):
    return random.Random(seed).choices(range(256), k=length)


def request(prompt, **fields):
    return {"prompt": prompt, "n_predict": 8, "temperature": 0, "ignore_eos": True, "n_probs": 3} | fields


def complete(server, prompt, **fields):
    return server.ask("/completion", **request(prompt, **fields))


def complete_afresh(model, folder, prompt, *flags, **fields):
    with Server(model, "--cache-dir", folder, *flags) as server:
        return complete(server, prompt, **fields) | {"log": server.log}


def answer(result):
    return result["content"], result["completion_probabilities"]


def hit(result):
    return result["stats"]["ttft"]["prefix_tier"], result["stats"]["cached_tokens"]


def entries(folder):
    return sorted(folder.glob("prefixes/*.kv"))


def bytes_on_disk(folder):
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text", "qwen3_5_text"])
def test_a_long_prompt_survives_a_restart(tmp_path, architecture):
    model, folder = tiny_models.write_model(tmp_path / "model", architecture, **ROOM), tmp_path / "new" / "cache"
    cold = complete_afresh(model, folder, text(1, 4000))
    assert hit(cold) == ("none", 0)
    with Server(model, "--cache-dir", folder, "--cpu-isa", "scalar", "-t", 2, "-ub", 50) as server:
        warm = complete(server, text(1, 4000))
        assert hit(warm) == ("disk", 3999) and answer(warm) == answer(cold)
        assert hit(complete(server, text(1, 4000))) == ("ram", 3999)
        assert "disk cache" not in server.log
    ttft = warm["stats"]["ttft"]
    assert sum(ttft[phase] for phase in PHASES) == pytest.approx(ttft["ttft_ms"], rel=0.02, abs=1)
    assert stat.S_IMODE((folder / "prefixes").stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("prefixes/*")} == {0o600}


def test_the_second_turn_of_a_hybrid_chat_is_served_by_another_replica(tmp_path):
    model, folder = tiny_models.write_model(tmp_path / "model", "qwen3_5_text", **ROOM), tmp_path / "cache"
    first = [{"role": "system", "content": "Be brief. " * 20}, {"role": "user", "content": "Hello there. " * 10}]
    second = [*first, {"role": "assistant", "content": "Not what it said."}, {"role": "user", "content": "Go on."}]
    options = {"max_tokens": 8, "temperature": 0, "logprobs": True}
    with Server(model, "--cache-dir", folder) as staying:
        with Server(model, "--cache-dir", folder) as leaving:
            prompt_tokens = leaving.ask(CHAT, messages=first, **options)["usage"]["prompt_tokens"]
        warm = staying.ask(CHAT, messages=second, **options)
        cold = staying.ask(CHAT, messages=second, cache_prompt=False, **options)
    assert hit(warm) == ("disk", prompt_tokens - 1)
    assert warm["choices"][0]["logprobs"] == cold["choices"][0]["logprobs"]


def test_a_running_replica_shares_what_it_computes(model, plain, tmp_path):
    with Server(model, "--cache-dir", tmp_path) as one, Server(model, "--cache-dir", tmp_path) as other:
        complete(one, text(1), n_predict=1)
        wait_until(lambda: len(entries(tmp_path)) == 10)
        results = at_once(lambda _: complete(other, text(1)), range(4))
        assert sorted(map(hit, results)) == [("disk", 299)] + [("ram", 299)] * 3
        assert [answer(result) for result in results] == [answer(complete(plain, text(1)))] * 4

        shutil.rmtree(tmp_path)  # how a user clears the cache
        complete(one, text(2), n_predict=1)
        wait_until(lambda: len(entries(tmp_path)) >= 10)


def test_only_the_same_state_is_shared(model, tmp_path):
    folder = tmp_path / "cache"
    complete_afresh(model, folder, text(1))
    other_weights = tiny_models.write_model(tmp_path / "weights", seed=1, **ROOM)
    other_rope = tiny_models.write_model(tmp_path / "rope", rope_theta=777.0, **ROOM)
    for other, *flags in [[other_weights], [other_rope], [model, "--quant", "q4_0"], [model, "--kv-type", "q8_0"]]:
        assert hit(complete_afresh(other, folder, text(1), *flags)) == ("none", 0)
    assert hit(complete_afresh(model, folder, text(1), cache_salt="tenant")) == ("none", 0)
    assert hit(complete_afresh(model, folder, text(1), cache_salt="tenant")) == ("disk", 299)
    assert hit(complete_afresh(shutil.copytree(model, tmp_path / "moved"), folder, text(1))) == ("disk", 299)

    before = entries(folder)
    for prompt in text(1), text(2):
        assert hit(complete_afresh(model, folder, prompt, cache_prompt=False)) == ("none", 0)
    assert entries(folder) == before


def flip_a_bit(path, _):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def replace_with_pipe(path, _):
    path.unlink()
    os.mkfifo(path)


DAMAGE = {
    "its checksum is wrong": flip_a_bit,
    "it has 100 bytes": lambda path, _: os.truncate(path, 100),
    "it is not a cache file": lambda path, _: path.write_bytes(bytes(path.stat().st_size)),
    "it holds another entry": lambda path, other: path.write_bytes(other),
    "cannot open": replace_with_pipe,
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_a_logged_miss_and_is_mended(model, plain, tmp_path, words):
    complete_afresh(model, tmp_path, text(2))
    other = entries(tmp_path)[0].read_bytes()
    complete_afresh(model, tmp_path, text(1))
    for path in entries(tmp_path):
        DAMAGE[words](path, other)
    (tmp_path / "prefixes" / "usage").write_text("not a number, not at all")
    missed, mended = (complete_afresh(model, tmp_path, text(1)) for _ in range(2))
    assert hit(missed) == ("none", 0) and words in missed["log"]
    assert hit(mended) == ("disk", 299) and "disk cache" not in mended["log"]
    assert answer(missed) == answer(mended) == answer(complete(plain, text(1)))


def test_a_full_folder_keeps_what_was_used_last_and_what_is_not_its_own(model, tmp_path):
    notes = tmp_path / "prefixes" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    with Server(model, "--cache-dir", tmp_path, "--cache-disk-mb", 2) as server:
        for seed in range(40):
            before = set(entries(tmp_path))
            complete(server, text(seed))
            # Files are written in the background, and those that came late would count as used after the next line.
            wait_until(lambda before=before: len(set(entries(tmp_path)) - before) >= 300 // 32)
            complete(server, text(0))
    assert 1 << 20 < bytes_on_disk(tmp_path) <= 2 << 20
    with Server(model, "--cache-dir", tmp_path, "--cache-disk-mb", 2) as server:
        assert [hit(complete(server, text(seed))) for seed in (0, 39, 1)] == [("disk", 299)] * 2 + [("none", 0)]

    complete_afresh(model, tmp_path, text(50, 4000), "--cache-disk-mb", 1)  # longer than all the room
    assert bytes_on_disk(tmp_path) <= 1 << 20
    assert 1000 < hit(complete_afresh(model, tmp_path, text(50, 4000), "--cache-disk-mb", 1))[1] < 3999
    assert notes.read_text() == "mine"


def test_being_killed_while_writing_harms_nothing(model, plain, tmp_path):
    chance, prompts = random.Random(1), [text(seed, 400) for seed in range(12)]
    expected = [answer(complete(plain, prompt)) for prompt in prompts]
    usage, from_disk, torn = tmp_path / "prefixes" / "usage", 0, 0
    for life in range(100):
        with Server(model, "--cache-dir", tmp_path, "--cache-disk-mb", 2) as server:
            index = chance.randrange(len(prompts))
            result = complete(server, prompts[index])
            assert answer(result) == expected[index] and "damaged" not in server.log
            from_disk += hit(result)[0] == "disk"

            before = usage.read_bytes()
            for extra in range(2):
                server.begin("/completion", request(text(f"{life}.{extra}", 400)))
            while usage.read_bytes() == before:
                assert server.process.poll() is None
            time.sleep(chance.random() / 2000)
            server.kill()
        torn += (tmp_path / "prefixes" / "partial").exists()
        assert bytes_on_disk(tmp_path) <= 2 << 20
    print(f"{from_disk} answers came from the disk, and {torn} kills left a partial file")
    assert from_disk > 10


def test_run_keeps_its_prompt(model, tmp_path):
    command = ["run", "-m", model, "--cache-dir", tmp_path, "--json", "--temp", 0, "-n", 5, "A long story. " * 20]
    cold, warm = (json.loads(paceline(*command).stdout) for _ in range(2))
    assert hit(warm) == ("disk", cold["stats"]["prompt_tokens"] - 1)
    assert (warm["tokens"], warm["logprobs"]) == (cold["tokens"], cold["logprobs"])


def test_a_file_size_limit_is_a_logged_miss(model, tmp_path):
    command = ["prlimit", "--fsize=1000", PACELINE, "run", "-m", model, "--cache-dir", tmp_path, "-n", "5", "Hello"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "disk cache: cannot write" in result.stderr
    assert "(ulimit -f) is 1000 bytes" in result.stderr
    assert [path.name for path in tmp_path.glob("prefixes/*")] == ["usage"]


def test_bad_settings_are_named(model, tmp_path):
    (tmp_path / "file").touch()
    assert "--cache-dir" in failure("run", "-m", model, "--cache-disk-mb", 5, "Hi")
    assert "--cache-disk-mb" in failure("run", "-m", model, "--cache-disk-mb", 0, "Hi", expect=2)
    assert str(tmp_path / "file") in failure("run", "-m", model, "--cache-dir", tmp_path / "file", "Hi")
