"""Downloads, against a mock hub, with huggingface_hub as the reference for the cache's layout."""

import os
import random
import socket
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock
from harness import CHAT_MODEL, PACELINE, failure, paceline
from huggingface_hub import scan_cache_dir, snapshot_download
from mock_hub import MockHub, blob_name
from tiny_models import write_model

REPO = "acme/tiny"
WEIGHTS = random.Random(1).randbytes(400_000)
NEEDED = {"config.json": b"{}", "tokenizer.json": b"[1]", "tokenizer_config.json": b"[2]", "model.safetensors": WEIGHTS}
UNNEEDED = {"README.md": b"hi", "pytorch_model.bin": b"x", "onnx/config.json": b"[3]", "consolidated.safetensors": b"y"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = MockHub()
    hub.repos[REPO] = UNNEEDED | NEEDED
    hub.home = tmp_path / "hf home é"
    hub.cache = hub.home / "hub"
    hub.blobs = hub.cache / "models--acme--tiny" / "blobs"
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_"))]:
        monkeypatch.delenv(name)
    for name, value in {"HF_ENDPOINT": hub.url, "HF_HOME": hub.home, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    yield hub
    hub.close()


@pytest.fixture
def dead_endpoint():
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{never_listening.getsockname()[1]}"}


@pytest.fixture(scope="module")
def model_files(tmp_path_factory):
    return contents(write_model(tmp_path_factory.mktemp("model"), shards=2))


def pull(*args, **options):
    return Path(paceline("pull", *args, **options).stdout.rstrip("\n"))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ranges(hub):
    return [request.range for request in hub.requests if request.server == "content"]


def reference_download(hub, **options):
    return Path(snapshot_download(REPO, cache_dir=hub.cache, endpoint=hub.url, token=False, **options))


def test_takes_only_the_needed_files_and_huggingface_hub_uses_them(hub):
    snapshot = pull(REPO)
    assert contents(snapshot) == NEEDED
    report = scan_cache_dir(hub.cache)
    assert not report.warnings and [set(repo.refs) for repo in report.repos] == [{"main"}]
    hub.requests.clear()
    assert reference_download(hub, allow_patterns=list(NEEDED)) == snapshot
    assert not [request for request in hub.requests if "/resolve/" in request.path]


@pytest.mark.parametrize("keep_listing", [True, False])
def test_a_model_that_huggingface_hub_cached_starts_with_no_request(hub, model_files, keep_listing):
    hub.repos[REPO] = model_files
    reference_download(hub)
    for listing in [] if keep_listing else hub.cache.glob("*/trees/*"):
        listing.unlink()
    hub.requests.clear()
    assert paceline("run", "-m", REPO, "-n", 2, "--ignore-eos", "hi").stdout
    assert hub.requests == []


def test_a_partial_snapshot_is_completed_or_its_gap_is_named(hub, model_files):
    hub.repos[REPO] = model_files
    snapshot = reference_download(hub, ignore_patterns=["tokenizer_config.json"])
    assert "lacks tokenizer_config.json" in paceline("run", "-m", REPO, "--offline", "-n", 1, "hi").stderr
    paceline("run", "-m", REPO, "-n", 1, "hi")
    assert contents(snapshot) == model_files


def test_pull_updates_and_an_update_that_fails_keeps_the_old_revision(hub):
    old = pull(REPO)
    hub.repos[REPO]["config.json"] = b'{"new": 1}'
    hub.faults["config.json"] = [404]
    assert "config.json: the hub answered 404" in failure("pull", REPO)
    assert pull(REPO, env={"HF_HUB_OFFLINE": "true"}) == old
    new = pull(REPO)
    assert new != old and contents(new)["config.json"] == b'{"new": 1}'
    assert ranges(hub) == [None], "the unchanged weights are downloaded once"


def test_pull_repairs_a_damaged_file(hub):
    snapshot = pull(REPO)
    (snapshot / "model.safetensors").write_bytes(bytes(len(WEIGHTS)))
    assert "model.safetensors is damaged" in paceline("pull", REPO).stderr
    assert contents(snapshot) == NEEDED


@pytest.mark.parametrize(
    ("faults", "asked"),
    [
        ([503, 429], [None, None, None]),
        (["cut", "cut"], [None, "bytes=100000-", "bytes=200000-"]),
        (["cut", "no ranges"], [None, "bytes=100000-"]),
    ],
)
def test_retries_go_on_from_where_they_stopped(hub, faults, asked):
    hub.faults["model.safetensors"] = list(faults)
    assert contents(pull(REPO)) == NEEDED
    assert ranges(hub) == asked


def test_a_later_run_resumes_and_nothing_half_written_is_visible(hub):
    hub.faults["model.safetensors"] = ["cut", 403]
    failure("pull", REPO)
    assert not list(hub.cache.rglob("model.safetensors"))
    assert "downloads are off" in failure("run", "-m", REPO, "--offline", "hi")
    hub.requests.clear()
    assert contents(pull(REPO)) == NEEDED
    assert ranges(hub) == ["bytes=100000-"] and not list(hub.blobs.glob("*.incomplete"))


@pytest.mark.parametrize("left", [b"wrong bytes", WEIGHTS + b"too many", WEIGHTS], ids=["wrong", "long", "whole"])
def test_whatever_an_earlier_run_left_is_checked(hub, left):
    hub.blobs.mkdir(parents=True)
    (hub.blobs / f"{blob_name('model.safetensors', WEIGHTS)}.incomplete").write_bytes(left)
    assert contents(pull(REPO)) == NEEDED


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize(("fault", "words"), [("corrupt", "checksum"), ("longer", "more than")])
def test_wrong_bytes_are_discarded(hub, name, fault, words):
    hub.faults[name] = [fault]
    line = failure("pull", REPO)
    assert name in line and words in line
    assert not list(hub.blobs.glob(blob_name(name, NEEDED[name]) + "*"))


def test_waits_for_huggingface_hub_s_lock(hub):
    name = blob_name("model.safetensors", WEIGHTS)
    with FileLock(hub.cache / ".locks" / "models--acme--tiny" / f"{name}.lock"):
        process = subprocess.Popen([PACELINE, "pull", REPO], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "waiting for another download" in process.stderr.readline()
        (hub.blobs / name).write_bytes(WEIGHTS)
    assert contents(Path(process.communicate(timeout=60)[0].rstrip("\n"))) == NEEDED
    assert ranges(hub) == []


@pytest.mark.parametrize("source", ["variable", "file", "flag"])
def test_the_token_goes_to_the_hub_alone(hub, source):
    hub.token = "hf_secret"
    assert "set HF_TOKEN" in failure("pull", REPO)
    hub.home.mkdir(exist_ok=True)
    (hub.home / "token").write_text("hf_secret\r\n" if source == "file" else "hf_stale")
    hub.requests.clear()
    flags = ["--hf-token", hub.token] if source == "flag" else []
    pull(REPO, *flags, env={"HF_TOKEN": hub.token if source == "variable" else ""})
    assert {(r.server, r.authorization) for r in hub.requests} == {("hub", "Bearer hf_secret"), ("content", None)}


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HUB_CACHE": "~/a/"}, "a"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/b"}, "b/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": ""}, ".cache/huggingface/hub"),
    ],
)
def test_the_cache_is_where_the_variables_say(hub, tmp_path, variables, cache):
    assert pull(REPO, env=variables | {"HOME": tmp_path}).parents[2] == tmp_path / cache


GGUFS = ["m-BF16.gguf", "m-F16.gguf", "m.q4_k_m.gguf", "m-Q4_K.gguf", "mmproj-F16.gguf", "m é-UD-Q2_K_XL.gguf"]
SPLIT = [f"Q8_0/m-Q8_0-0000{shard}-of-00003.gguf" for shard in (1, 2, 3)]


@pytest.mark.parametrize(
    ("args", "wanted"),
    [
        ([REPO], ["m.q4_k_m.gguf"]),
        ([f"{REPO}:f16"], ["m-F16.gguf"]),
        ([f"hf.co/{REPO}:Q4_K"], ["m-Q4_K.gguf"]),
        (["-hf", f"{REPO}:UD-Q2_K_XL"], ["m é-UD-Q2_K_XL.gguf"]),
        (["-hf", REPO, "-hff", "m-BF16.gguf"], ["m-BF16.gguf"]),
        ([f"{REPO}:Q8_0"], SPLIT),
    ],
)
def test_chooses_a_gguf(hub, args, wanted):
    hub.repos[REPO] = {name: name.encode() for name in GGUFS + SPLIT}
    path = pull(*args)
    [snapshot] = hub.cache.glob("*/snapshots/*")
    assert path == snapshot / wanted[0] and contents(snapshot) == {name: name.encode() for name in wanted}
    assert pull(*args, "--offline") == path


def test_another_cached_quant_does_not_stand_in_for_the_default(hub):
    hub.repos[REPO] = {name: name.encode() for name in GGUFS}
    pull(f"{REPO}:F16")
    assert "downloads are off" in failure("pull", REPO, "--offline")


@pytest.mark.parametrize(
    ("files", "name", "words"),
    [
        (GGUFS, f"{REPO}:Q5_0", "has no Q5_0; choose with :QUANT or --hf-file from m-BF16.gguf, m-F16.gguf"),
        (SPLIT[:2], REPO, "has no Q8_0/m-Q8_0-00003-of-00003.gguf"),
        (NEEDED, f"{REPO}:Q8_0", "use --quant"),
        (["config.json", "pytorch_model.bin"], REPO, "neither model.safetensors nor a GGUF"),
        (["config.json", "model.safetensors"], REPO, "has no tokenizer.json"),
        ([], "acme/typo", "401 (Invalid username or password.); check the name"),
        (["../../../../../escaped-Q4_K_M.gguf"], REPO, "unsafe file name"),
        (["/escaped-Q4_K_M.gguf"], REPO, "unsafe file name"),
    ],
)
def test_a_repository_that_will_not_do_is_explained(hub, tmp_path, files, name, words):
    hub.repos[REPO] = dict.fromkeys(files, b"{}")
    assert words in failure("pull", name)
    assert not list(tmp_path.rglob("escaped*"))


def test_hashes_and_shard_names_from_the_server_stay_in_the_cache(hub, tmp_path):
    escape = "../../../../../escaped"
    index = {"model.safetensors.index.json": b'{"weight_map": {"a": "%s"}}' % escape.encode()}
    hub.repos[REPO] = {"config.json": b"{}", "tokenizer.json": b"[]", escape: b"x"} | index
    assert "unsafe file name" in failure("pull", REPO)
    hub.edit_entry = lambda entry: entry | {"oid": "../../../../escaped".ljust(40, "0")}
    assert "no valid size and checksum" in failure("pull", REPO)
    hub.commit = lambda _: "../../../../escaped".ljust(40, "0")
    assert "no valid commit" in failure("pull", REPO)
    assert not list(tmp_path.rglob("escaped*"))


def test_troubles_of_the_machine_get_one_line(hub, tmp_path, dead_endpoint):
    assert "cannot reach http://127.0.0.1" in failure("pull", REPO, env=dead_endpoint)
    assert "none of the default models" in failure("run", "hi", env=dead_endpoint)
    (tmp_path / "file").touch()
    assert "HF_HOME moves the cache" in failure("pull", REPO, env={"HF_HOME": tmp_path / "file"})
    hub.edit_entry = lambda entry: entry | {"size": 2**60}
    assert "MB is free" in failure("pull", REPO)


def test_the_default_falls_through_once_and_pull_looks_again(hub, model_files, dead_endpoint):
    small, best = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-0.6B"
    hub.repos = {small: model_files, "openai-community/gpt2": model_files}
    pull("openai-community/gpt2")
    first = paceline("run", "-n", 1, "hi").stderr
    assert "passed over 3" in first and f"using {small}" in first

    hub.repos[best] = model_files
    hub.requests.clear()
    assert f"using {small}" in paceline("run", "-n", 1, "hi").stderr
    assert hub.requests == []

    [mark] = hub.cache.glob("*/.paceline-default")
    os.utime(mark, (0, 0))
    assert f"using {small}" in paceline("run", "-n", 1, "hi", env=dead_endpoint).stderr
    assert f"using {best}" in paceline("pull").stderr
    assert f"using {best}" in paceline("run", "-n", 1, "hi").stderr


def test_the_real_hub_gives_the_files_that_huggingface_hub_gets(chat_model, tmp_path):
    ours = pull(CHAT_MODEL, env={"HF_HUB_CACHE": tmp_path})
    assert ours.name == chat_model.name
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        assert (ours / name).readlink() == (chat_model / name).readlink()
        assert (ours / name).stat().st_size == (chat_model / name).stat().st_size
    (ours / "model.safetensors").resolve().unlink()
