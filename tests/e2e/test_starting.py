"""Serving while the weights load, the cache of quantized safetensors, and the hashes that the disk tier keeps."""

import json
import os
from pathlib import Path

import pytest
import tiny_models
from families import all_variants, write_variant
from harness import PACELINE, failure, paceline, run
from model_tools import convert
from serving import Server, at_once, wait_until

PHASES = ["tokenize_ms", "queue_ms", "kv_reset_ms", "embed_ms", "prefill_wall_ms", "sample_ms"]
ASKING = ["-t", 2, "--json", "--raw", "-n", 6, "--temp", 0, "--ignore-eos", "-p", "the quick brown fox " * 4]
LARGE = {"intermediate_size": 8192}  # 12 MiB as floats, and so several pieces to hash


def answer(model, *flags, notice="", **options):
    result = paceline("run", "-m", model, *ASKING, *flags, **options)
    assert notice in result.stderr if notice else not result.stderr, result.stderr
    reply = json.loads(result.stdout)
    return reply["tokens"], reply["logprobs"]


def files(folder):
    """A file that is written again gets another inode while the old one has a second name, as `hold` gives it."""
    return {path.name: path.stat().st_ino for path in folder.glob("?" * 16 + "-*.derived*")}


def hold(folder):
    for name, inode in files(folder).items():
        os.link(folder / name, folder.parent / f"held-{inode}")
    return files(folder)


def bytes_read(server):
    return int(Path(f"/proc/{server.process.pid}/io").read_text().split()[1])


def flip_byte(path, offset):
    """Changes the file in place, and puts its modification time back."""
    before = path.stat()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 0x40]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def model(tmp_path):
    return tiny_models.write_model(tmp_path / "model", shards=2)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_WEIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def uncached(model, *flags):
    return answer(model, "--weight-cache", "off", "--load", "first", *flags)


# ---- Loading in the background ----


def test_a_server_reports_loading_and_then_closes_the_file(tmp_path, cache):
    file = convert(tiny_models.write_model(tmp_path / "model", **LARGE), tmp_path / "model.gguf")
    with Server(file) as server:
        early = server.ask("/completion", prompt="hello", n_predict=4, temperature=0, n_probs=2, cache_prompt=False)
        ttft = early["stats"]["ttft"]
        assert sum(ttft[phase] for phase in PHASES) == pytest.approx(ttft["ttft_ms"], abs=0.01)
        assert ttft["load_ms"] <= ttft["ttft_ms"]
        wait_until(lambda: server.metrics()["weight_bytes_left"] == 0)
        assert server.send("/props").json["engine"]["weight_bytes_left"] == 0
        file.write_bytes(b"")
        late = server.ask("/completion", prompt="hello", n_predict=4, temperature=0, n_probs=2, cache_prompt=False)
        assert late["completion_probabilities"] == early["completion_probabilities"]
        assert late["stats"]["ttft"]["load_ms"] == 0
    assert not cache.exists()


# ---- Quantized safetensors ----

VARIANTS = {name: variant for name, variant in all_variants().items() if variant.served}


@pytest.mark.parametrize("name", [*tiny_models.ARCHITECTURES, *VARIANTS])
def test_every_family_answers_the_same_from_the_cache(name, tmp_path, cache):
    folder = tmp_path / "model"
    folder.mkdir()
    write_variant(folder, VARIANTS[name]) if name in VARIANTS else tiny_models.write_model(folder, name)
    replies = [
        json.loads(paceline("run", "-m", folder, *ASKING, *flags).stdout)
        for flags in (["--weight-cache", "off", "--load", "first"], [], [])
    ]
    assert replies[0]["logprobs"] == replies[1]["logprobs"] == replies[2]["logprobs"]
    assert len(files(cache)) == 1


def test_the_second_start_reads_the_cache_and_not_the_model(tmp_path, cache):
    model = tiny_models.write_model(tmp_path / "model", **LARGE)
    size = (model / "model.safetensors").stat().st_size
    with Server(model, "--load", "first") as server:
        assert bytes_read(server) > size
    written = hold(cache)
    with Server(model, "--load", "first") as server:
        assert bytes_read(server) < size / 2
    assert files(cache) == written and cache.stat().st_mode & 0o777 == 0o700


def test_a_changed_model_or_config_replaces_its_file(model, cache):
    before = answer(model)
    shard = model / "model-00002-of-00002.safetensors"
    for change in (
        lambda: flip_byte(shard, shard.stat().st_size - 6),
        lambda: tiny_models.edit_json(model / "config.json", rms_norm_eps=0.01),
        lambda: tiny_models.write_model(model, shards=2, seed=1),
    ):
        old = hold(cache)
        change()
        assert answer(model) == uncached(model)
        assert files(cache).keys() == old.keys() and files(cache) != old
    assert answer(model) != before


def test_each_quantized_type_and_a_draft_model_have_a_file_and_floats_have_none(model, cache, tmp_path):
    for quant in ("q8_0", "q4_0", "f16", "f32", "q4_0"):
        assert answer(model, "--quant", quant) == uncached(model, "--quant", quant)
    assert sorted(name[17:] for name in files(cache)) == ["q4_0.derived", "q8_0.derived"]
    assert answer(model, "-md", tiny_models.write_model(tmp_path / "draft", seed=1)) == uncached(model)
    assert len(files(cache)) == 3


@pytest.mark.parametrize("damage", ["version", "key", "row", "checksum", "zeros", "cut"])
def test_damage_changes_no_answer_and_is_mended(model, cache, damage):
    wanted = answer(model)
    [path] = cache.iterdir()
    whole = path.read_bytes()
    if damage == "zeros":  # as after a power cut
        path.write_bytes(whole[:4096] + bytes(len(whole) - 4096))
    elif damage == "cut":
        path.write_bytes(whole[:-1])
    else:
        flip_byte(path, {"version": 12, "key": 31, "row": len(whole) // 2, "checksum": len(whole) - 1}[damage])
    assert answer(model, notice="is damaged" if damage in ("row", "checksum", "zeros") else "") == wanted
    assert answer(model) == wanted and path.read_bytes() == whole


def test_the_least_recently_used_model_leaves_and_other_files_stay(tmp_path, cache):
    models = [tiny_models.write_model(tmp_path / str(seed), seed=seed, **LARGE) for seed in range(3)]
    names = []
    for model in models[:2]:
        answer(model)
        names += files(cache).keys() - set(names)
    (cache / "my-notes.derived.txt").write_bytes(bytes(8 << 20))
    os.utime(cache / "my-notes.derived.txt", (0, 0))
    os.utime(cache / names[0], (1, 1))
    os.utime(cache / names[1], (2, 2))
    answer(models[0])
    budget = (cache / names[0]).stat().st_size * 2 // 2**20 + 1
    answer(models[2], "--weight-cache-mb", budget)
    assert len(files(cache)) == 2 and names[1] not in files(cache) and (cache / "my-notes.derived.txt").exists()

    kept = files(cache)
    assert answer(models[1], "--weight-cache-mb", 1, notice="the limit for") == uncached(models[1])
    assert files(cache) == kept


def test_a_disk_that_cannot_be_written_only_costs_time(model, cache, tmp_path):
    wanted = uncached(model)
    assert answer(model, "--weight-cache", model / "config.json" / "below", notice="is not cached") == wanted
    assert answer(model, "--weight-cache", "/proc", notice="is not cached") == wanted
    limited = run("sh", "-c", 'ulimit -f 8; exec "$@"', "sh", PACELINE, "run", "-m", model, *ASKING)
    assert json.loads(limited.stdout)["logprobs"] == wanted[1] and "ulimit -f" in limited.stderr
    assert not files(cache)


def test_a_model_that_cannot_be_quantized_leaves_no_file(model, cache):
    weights = tiny_models.make_weights(tiny_models.make_config("llama"))
    weights["lm_head.weight"][-1, -1] = float("inf")
    tiny_models.write_weights(model, weights, shards=2)
    assert "not finite" in failure("run", "-m", model, "hello")
    assert not list(cache.iterdir())


def test_processes_that_start_at_once_leave_one_whole_file(tmp_path, cache):
    model = tiny_models.write_model(tmp_path / "model", **LARGE)
    assert at_once(lambda _: answer(model), range(4)) == [uncached(model)] * 4
    written = hold(cache)
    answer(model)
    assert files(cache) == written and len(list(cache.iterdir())) == 1


def test_the_cache_is_in_the_users_cache_folder_unless_it_is_off(model, tmp_path):
    home = {"PACELINE_WEIGHT_CACHE": "", "XDG_CACHE_HOME": "", "HOME": tmp_path / "home"}
    answer(model, "--weight-cache", "off", env=home)
    answer(model, env=home | {"PACELINE_WEIGHT_CACHE": "off"})
    assert not (tmp_path / "home").exists()
    answer(model, env=home)
    answer(model, env=home | {"XDG_CACHE_HOME": tmp_path / "caches"})
    assert files(tmp_path / "home/.cache/paceline/weights") and files(tmp_path / "caches/paceline/weights")


# ---- The disk tier's hashes ----


def test_a_model_is_hashed_once_and_a_change_in_place_is_noticed(tmp_path):
    file = convert(tiny_models.write_model(tmp_path / "model", **LARGE), tmp_path / "model.gguf", "--quant", "f32")
    size, tier = file.stat().st_size, tmp_path / "tier"

    def start():
        """Returns whether the whole file was hashed, and where the prompt was found."""
        with Server(file, "--cache-dir", tier, "--load", "first") as server:
            was_hashed = bytes_read(server) > 2 * size
            reply = server.ask("/completion", prompt=list(range(70)), n_predict=1)
        return was_hashed, reply["stats"]["ttft"]["prefix_tier"]

    assert start() == (True, "none")
    assert start() == (False, "disk")
    [hashes] = (tier / "hashes").iterdir()
    flip_byte(hashes, 32 * 2)
    assert start() == (True, "disk")
    flip_byte(file, 5 << 19)  # in a piece that is not sampled
    assert start() == (True, "none")
    assert start() == (False, "disk")
