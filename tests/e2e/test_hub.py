"""Downloads, against a mock hub, with huggingface_hub as the reference for the cache's layout."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np
import pytest
from families import all_variants, write_variant
from filelock import FileLock
from harness import CHAT_MODEL, PACELINE, ROOT, failure, paceline, run
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from mock_hub import STALE_TOKEN, MockHub, blob_name
from model_tools import convert, inspect, rewrite_gguf
from tiny_heads import write_dflash, write_dflash_gguf
from tiny_models import write_model


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tiny_files(**options):
    with TemporaryDirectory() as folder:
        return contents(write_model(folder, **options))


REPO = "acme/tiny"
NEEDED = tiny_files()
WEIGHTS = NEEDED["model.safetensors"]
QUARTER = len(WEIGHTS) // 4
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
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    for name, value in {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": hub.home,
        "no_proxy": "127.0.0.1",
        "TMPDIR": scratch,
    }.items():
        monkeypatch.setenv(name, str(value))
    yield hub
    hub.close()
    assert not list(tmp_path.rglob(".paceline-??????")), "previews are removed"


@pytest.fixture
def dead_endpoint():
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{never_listening.getsockname()[1]}"}


@pytest.fixture(scope="module")
def model_files():
    return tiny_files(shards=2)


@pytest.fixture(scope="module")
def gguf_file(tmp_path_factory):
    """Its rope scaling is stored as a tensor, which opening the file reads."""
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    folder = write_model(tmp_path_factory.mktemp("gguf"), rope_scaling=scaling)
    return convert(folder, folder / "m.gguf", "--quant", "f32")


@pytest.fixture(scope="module")
def ggufs(gguf_file):
    """Files that differ, under each name of GGUFS and SPLIT."""
    reader, writer = (
        gguf.GGUFReader(gguf_file),
        gguf.GGUFWriter(gguf_file.with_name("m-Q8_0.gguf"), "llama", split_max_tensors=8),
    )
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(name, field.contents(), field.types[0], field.types[1:] and field.types[1] or None)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    shards = {name: gguf_file.with_name(Path(name).name).read_bytes() for name in SPLIT}
    return {name: gguf_file.read_bytes() + name.encode() for name in GGUFS} | shards


def pull(*args, **options):
    return Path(paceline("pull", *args, **options).stdout.rstrip("\n"))


def ranges(hub):
    """Of the requests for weights, less those for a header."""
    asked = [request.range for request in hub.requests if request.server == "content"]
    return [span for span in asked if not span or span.endswith("-")]


def weights_sent(hub):
    return sum(count for name, count in hub.sent.items() if name.endswith((".safetensors", ".gguf")))


def safetensors_header_bytes(files):
    return sum(8 + int.from_bytes(data[:8], "little") for name, data in files.items() if name.endswith(".safetensors"))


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
    hub.repos[REPO]["config.json"] += b"\n"
    hub.faults["config.json"] = [404]
    assert "config.json: the hub answered 404" in failure("pull", REPO)
    assert pull(REPO, env={"HF_HUB_OFFLINE": "true"}) == old
    new = pull(REPO)
    assert new != old and contents(new)["config.json"] == NEEDED["config.json"] + b"\n"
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
        (["cut", "cut"], [None, f"bytes={QUARTER}-", f"bytes={2 * QUARTER}-"]),
        (["cut", "no ranges"], [None, f"bytes={QUARTER}-"]),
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
    assert ranges(hub) == [f"bytes={QUARTER}-"] and not list(hub.blobs.glob("*.incomplete"))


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
    (hub.home / "token").write_text("hf_secret\r\n" if source == "file" else STALE_TOKEN)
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
        ([f"https://huggingface.co/{REPO}/blob/main/m-F16.gguf"], ["m-F16.gguf"]),
        ([f"https://hf.co/{REPO}/resolve/main/m%20%C3%A9-UD-Q2_K_XL.gguf?download=true"], ["m é-UD-Q2_K_XL.gguf"]),
        ([f"https://huggingface.co/{REPO}?show_file_info=m-BF16.gguf&library=x"], ["m-BF16.gguf"]),
        ([f"huggingface.co/{REPO}/tree/main/Q8_0"], SPLIT),
        ([f"hf.co/{REPO}/blob/main/{SPLIT[1]}"], [SPLIT[1], SPLIT[0], SPLIT[2]]),
        ([f"{REPO}@main:F16"], ["m-F16.gguf"]),
        ([f"{REPO}:F16@main"], ["m-F16.gguf"]),
    ],
)
def test_chooses_a_gguf(hub, ggufs, args, wanted):
    hub.repos[REPO] = ggufs
    path = pull(*args)
    [snapshot] = hub.cache.glob("*/snapshots/*")
    assert path == snapshot / wanted[0] and contents(snapshot) == {name: ggufs[name] for name in wanted}
    assert pull(*args, "--offline") == path


def test_another_cached_quant_does_not_stand_in_for_the_default(hub, ggufs):
    hub.repos[REPO] = ggufs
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
        (["mtp-m-Q8_0.gguf", "mmproj-F16.gguf"], REPO, "holds no model, only drafters or projectors"),
        (NEEDED, f"{REPO}@typo", "404 (Invalid rev id)"),
        ([], "acme/typo", "401 (Invalid username or password.); check the name"),
        (["../../../../../escaped-Q4_K_M.gguf"], REPO, "unsafe file name"),
        (["/escaped-Q4_K_M.gguf"], REPO, "unsafe file name"),
    ],
)
def test_a_repository_that_will_not_do_is_explained(hub, tmp_path, files, name, words):
    hub.repos[REPO] = {file: NEEDED.get(file, b"{}") for file in files}
    assert words in failure("pull", name)
    assert not list(tmp_path.rglob("escaped*"))


def test_hashes_and_shard_names_from_the_server_stay_in_the_cache(hub, tmp_path):
    escape = "../../../../../escaped"
    index = {"model.safetensors.index.json": b'{"weight_map": {"a": "%s"}}' % escape.encode()}
    hub.repos[REPO] = {"config.json": NEEDED["config.json"], "tokenizer.json": b"[]", escape: b"x"} | index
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


# ---- Config and headers come before weights ----


@pytest.mark.parametrize("command", [["pull"], ["run", "-p", "hi"], ["serve", "--port", 0], ["inspect"]], ids=str)
def test_an_unsupported_model_is_refused_before_its_weights(hub, gguf_file, tmp_path, command):
    hub.repos[REPO] = tiny_files(model_type="novel")
    assert "novel" in failure(*command, REPO)
    assert set(hub.sent) == {"config.json"}

    novel = rewrite_gguf(gguf_file, tmp_path / "novel.gguf", {"general.architecture": "novel"})
    hub.repos[REPO] = {"m-Q4_0.gguf": novel.read_bytes()}
    line = failure(*command, REPO)
    assert "novel" in line and f" {REPO}/m-Q4_0.gguf" in line
    assert weights_sent(hub) < 1.125 * gguf.GGUFReader(novel).data_offset + 1024 < novel.stat().st_size / 10


def test_whatever_the_loader_would_refuse_is_refused_by_the_headers(hub, gguf_file, tmp_path):
    doubles = {"blk.0.ffn_up.weight": np.zeros((96, 64), np.float64)}
    for files, words in [
        (NEEDED | {"config.json": tiny_files(num_hidden_layers=3)["config.json"]}, "layers.2"),
        (NEEDED | {"tokenizer.json": NEEDED["tokenizer.json"].replace(b'"BPE"', b'"WordPiece"')}, "WordPiece"),
        (NEEDED | {"model.safetensors": WEIGHTS[:-1]}, "cut short"),
        ({"m.gguf": rewrite_gguf(gguf_file, tmp_path / "t.gguf", tensors=doubles).read_bytes()}, "blk.0.ffn_up"),
        ({"m.gguf": WEIGHTS}, "not a GGUF file"),
        ({"m.gguf": gguf_file.read_bytes()[:3000]}, "cut short"),
    ]:
        hub.repos[REPO] = files
        assert words in failure("pull", REPO)
    assert ranges(hub) == [] and weights_sent(hub) < QUARTER


def test_a_model_given_as_a_head_is_refused_before_its_weights(hub, gguf_file):
    for files in (NEEDED, {"m.gguf": gguf_file.read_bytes()}):
        hub.repos[REPO] = files
        assert "no draft head" in failure("run", gguf_file, "--dflash", REPO, "hi")
    assert ranges(hub) == []


def test_tokenize_takes_a_model_that_cannot_be_run(hub):
    hub.repos[REPO] = tiny_files(model_type="novel")
    assert json.loads(paceline("tokenize", "-m", REPO, stdin="x").stdout) == [ord("x")]


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_inspect_says_from_the_headers_what_it_says_from_the_files(hub, model_files, ggufs, serves_ranges):
    hub.repos, hub.serves_ranges = {REPO: model_files, "acme/gguf": ggufs}, serves_ranges
    for name in (REPO, "acme/gguf", "acme/gguf:Q8_0"):
        hub.sent.clear()
        before = set(hub.cache.glob("*/snapshots/**/m*.*[fs]"))
        report = json.loads(paceline("inspect", name, "--json").stdout)
        assert set(hub.cache.glob("*/snapshots/**/m*.*[fs]")) == before
        if serves_ranges:
            assert (
                weights_sent(hub) == safetensors_header_bytes(model_files)
                if name == REPO
                else weights_sent(hub) < QUARTER / 4
            )
        assert report == inspect(pull(name))


def test_inspect_fetches_both_sets_of_longrope_s_factors(hub, tmp_path):
    folder = write_variant(tmp_path / "phi", all_variants()["phi3-long-factors"])
    file = convert(folder, tmp_path / "m.gguf", "--quant", "f32")
    tensors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(file).tensors}
    factors = {name: tensors[name] for name in tensors if name.startswith("rope_")}
    without = rewrite_gguf(file, tmp_path / "without.gguf", tensors=dict.fromkeys(factors))
    last = rewrite_gguf(without, tmp_path / "last.gguf", tensors=factors)  # far from the header
    hub.repos["acme/phi"] = {"m-Q8_0.gguf": last.read_bytes()}
    assert inspect("acme/phi")["architecture"] == "phi3"


def test_previews_need_no_temporary_folder(hub, tmp_path):
    assert contents(pull(REPO, env={"TMPDIR": tmp_path / "missing"})) == NEEDED


# ---- Names ----


@pytest.mark.parametrize(
    ("name", "branch"),
    [
        (f"https://huggingface.co/{REPO}", "main"),
        (f"https://www.huggingface.co/{REPO}/?library=transformers#usage", "main"),
        (f"https://huggingface.co/{REPO}.git", "main"),
        (f"https://huggingface.co/{REPO}/discussions/3", "main"),
        (f"hf://{REPO}", "main"),
        (f"hf:{REPO}", "main"),
        (f"huggingface://{REPO}", "main"),
        (f"hf://models/{REPO}@v2", "v2"),
        (f"MIRROR/{REPO}/tree/main", "main"),
        (f"hf.co/{REPO}/tree/v2/", "v2"),
        (f"https://huggingface.co/{REPO}/blob/v2/config.json", "v2"),
        (f"https://huggingface.co/{REPO}/resolve/refs%2Fpr%2F7/model.safetensors?download=true", "refs/pr/7"),
        (f"https://huggingface.co/{REPO}/tree/refs/pr/7", "refs/pr/7"),
        (f"{REPO}@v2", "v2"),
        (f"{REPO}@refs/pr/7", "refs/pr/7"),
        (f"{REPO}@COMMIT", "COMMIT"),
    ],
)
def test_an_address_or_a_revision_gives_what_huggingface_hub_gets_for_it(hub, name, branch):
    hub.branches = {(REPO, "v2"): tiny_files(seed=1), (REPO, "refs/pr/7"): tiny_files(seed=2)}
    commit = hub.commit(hub.branches[REPO, "v2"])
    name, branch = name.replace("MIRROR", hub.url).replace("COMMIT", commit), branch.replace("COMMIT", commit)
    snapshot = pull(name)
    assert (snapshot / "model.safetensors").read_bytes() == hub.find(REPO, branch, "tree")["model.safetensors"]
    assert snapshot == reference_download(hub, revision=branch, allow_patterns=list(NEEDED), local_files_only=True)
    assert pull(name, "--offline") == snapshot
    assert (snapshot.parents[1] / "refs/main").exists() == (branch == "main")


def test_the_address_of_a_folder_gives_the_model_in_it(hub, model_files):
    hub.repos[REPO] |= {f"step 2/{name}": data for name, data in model_files.items()}
    assert contents(pull(f"hf.co/{REPO}/tree/main/step%202")) == model_files


def test_addresses_of_no_model_cost_no_request(hub):
    for name in [
        "hf.co/acme",
        "hf.co/datasets/acme/tiny",
        f"hf.co/{REPO}/blob/main/%2E%2E/m.gguf",
        f"hf.co/{REPO}/tree/a%00b",
        f"https://example.org/{REPO}",
    ]:
        assert "not the address of a model" in failure("pull", name)
    assert "cannot open" in failure("pull", f"{REPO}@../../escaped")
    assert hub.requests == []


def answer(*words):
    reply = json.loads(paceline("run", "--temp", 0, "-n", 4, "--json", "-t", 1, *words).stdout)
    return reply["tokens"], reply["logprobs"]


def test_the_first_word_is_the_model_if_it_names_one(hub, gguf_file, tmp_path, monkeypatch):
    wanted = answer("-m", REPO, "hi there")
    monkeypatch.chdir(tmp_path)
    write_model("folder")
    for name in (REPO, "tiny", "TINY@main", f"https://huggingface.co/{REPO}/tree/main", "folder"):
        assert answer(name, "hi", "there") == wanted
    assert answer("-m", "tiny", "hi there") == answer("-p", "hi", "tiny", "there") == wanted
    Path("blob").write_bytes(gguf_file.read_bytes())
    assert answer("blob", "hi") == answer("-m", gguf_file, "hi")
    assert "tiny names the model, so the prompt is empty" in failure("run", "tiny", expect=2)
    assert "one model at a time" in failure("serve", "-m", REPO, "tiny", expect=2)
    with subprocess.Popen([PACELINE, "serve", "tiny", "--port", "0", "-t", "1"], stderr=subprocess.PIPE) as server:
        ready = next((line for line in server.stderr if b"ready: " in line), b"")
        server.terminate()
    assert b"tiny" in ready


def test_a_word_that_looks_like_a_model_is_never_a_prompt(hub, tmp_path, monkeypatch):
    default = "Qwen/Qwen3-0.6B"
    hub.repos[default] = NEEDED
    pull(default)
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    words = "acme/typo acme/typo:Q8_0 acme/tiny@v9 m.gguf ./m ../m /m/x models/a/b"
    words += " SmolLM2-360M-Instruct qwen3:8b llama3.2 gpt-oss mistral other:latest hf.co/acme"
    words += " Kimi-K2-Instruct Devstral-Small-2505 MiniMax-M2"
    Path("Old Models").mkdir()
    spaced = ["./my models/m.gguf", "My Models/x.gguf", "Old Models/typo", "docs/my model.gguf", f"{REPO} "]
    for word in [*words.split(), *spaced]:
        assert word.split(":")[0].split("@")[0] in failure("run", word, "hi")
    for word in ("hf:acme/typo", "huggingface://acme/typo"):
        assert "acme/typo" in failure("run", word, "hi")
    assert "give that with -p" in failure("run", "and/or", "means", "what?")
    prompts = [
        "Why is the sky blue?",
        "Hello",
        "docs",
        "1/2",
        "H2O",
        "COVID-19",
        "TCP/IP in short",
        "What is m.gguf",
        "请解释TCP/IP",
        "https://example.org/a is what?",
        "Describe docs/m.gguf",
        "What is in models/m.gguf",
        "minimax",
        "group-chat",
        " Hello ",
        "Note:",
    ]
    for prompt in prompts:
        assert answer(prompt) == answer("-m", default, prompt)
    assert answer("-p", REPO) == answer("-m", default, REPO)


def test_an_address_at_another_host_is_an_error_and_is_not_fetched(hub):
    other = MockHub()
    other.repos[REPO] = NEEDED
    assert "names the model" in failure("run", f"{other.url}/{REPO}", expect=2)
    line = failure("run", f"{other.url}/{REPO}", "hi")
    other.close()
    assert "not the address of a model on Hugging Face" in line and "give that with -p" in line
    assert not other.requests and not hub.requests


def test_a_file_may_follow_its_repository(hub, gguf_file, tmp_path, monkeypatch):
    hub.repos[REPO] = dict.fromkeys(["m-Q4_K_M.gguf", "more/m-F16.gguf"], gguf_file.read_bytes())
    monkeypatch.chdir(tmp_path)
    for name in (f"{REPO}/more/m-F16.gguf", f"{REPO}:more/m-F16.gguf", f"{REPO}@main:more/m-F16.gguf"):
        assert pull(name).name == "m-F16.gguf"
    Path(REPO).mkdir(parents=True)
    assert "cannot open" in failure("pull", f"{REPO}/more/m-F16.gguf")


def test_a_bare_name_takes_the_quant_that_is_cached_and_must_be_unambiguous(hub, ggufs):
    hub.repos = {REPO: ggufs, "other/Tiny": NEEDED}
    path = pull(f"{REPO}:F16")
    assert pull("tiny") == pull("tiny", "--offline") == pull("tiny:F16") == path
    pull("other/Tiny")
    line = failure("run", "tiny", "hi")
    assert REPO in line and "other/Tiny" in line and "name the owner" in line


@pytest.mark.parametrize(("typed", "offered"), [("run ac", REPO), ("serve -m ti", "tiny"), ("run tiny ti", "")])
def test_completion_offers_cached_models(hub, typed, offered):
    pull(REPO)
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _paceline; echo "${COMPREPLY[*]}"'
    assert (
        run("bash", "-c", script, ROOT / "packaging/completion.bash", PACELINE, *typed.split()).stdout == offered + "\n"
    )


@pytest.mark.parametrize("companion", ["mtp-m", "dflash-m", "eagle3-m", "mmproj-m", "MTP/m", "m-DFlash", "m.mmproj"])
def test_a_drafter_or_projector_is_never_taken_for_the_model(hub, gguf_file, companion):
    model = "model-with-its-MTP-Q8_0.gguf"
    hub.repos[REPO] = {f"{companion}-{quant}.gguf": b"x" for quant in ("Q4_K_M", "Q8_0")} | {
        model: gguf_file.read_bytes()
    }
    assert pull(REPO).name == pull(f"{REPO}:Q8_0").name == model
    assert "has no Q4_K_M" in failure("pull", f"{REPO}:Q4_K_M")


@pytest.mark.parametrize("model", ["Tiny-Q8_0.gguf", "Tiny-Vision-MTP-Q8_0.gguf"])
def test_a_word_marks_a_drafter_unless_the_model_has_it_too(hub, gguf_file, model):
    name = model.removesuffix("-Q8_0.gguf")
    others = [f"draft-{name}", f"{name}-draft", f"eagle-{name}", "Tiny-mtp-vision-projector"]
    others += ["Tiny-mtp", "Tiny-vision"] if name == "Tiny" else []
    hub.repos[REPO] = dict.fromkeys([model, *(f"{other}-Q4_0.gguf" for other in others)], gguf_file.read_bytes())
    assert pull(REPO, "-hff", f"draft-{name}-Q4_0.gguf").name == f"draft-{name}-Q4_0.gguf"
    assert "downloads are off" in failure("pull", REPO, "--offline")
    assert pull(REPO).name == pull(REPO, "--offline").name == model
    assert "has no Q4_0" in failure("pull", f"{REPO}:Q4_0")


def test_a_head_beside_its_model_is_taken_as_the_head(hub, tmp_path):
    model = convert(write_model(tmp_path / "model", "qwen3", num_hidden_layers=4), tmp_path / "m.gguf")
    write_dflash_gguf(write_dflash(tmp_path / "head"), tmp_path / "head.gguf")
    hub.repos[REPO] = {"m-Q8_0.gguf": model.read_bytes(), "dflash-m-Q8_0.gguf": (tmp_path / "head.gguf").read_bytes()}
    assert "DFlash head, not a model" in failure("run", REPO, "-hff", "dflash-m-Q8_0.gguf", "hi")
    assert pull(REPO, "-hff", "dflash-m-Q8_0.gguf").name == "dflash-m-Q8_0.gguf"
    flags = ["--dflash", REPO, "--draft", "model", "--draft-depth", 2, "--ignore-eos", "--json", "-n", 8]
    stats = json.loads(paceline("run", REPO, *flags, "hi").stdout)["stats"]
    assert stats["spec"]["by_drafter"]["dflash"]["drafted"] > 0


# ---- Default drafters ----

DRAFT = "acme/draft"


def drafters(*args):
    """The drafters of a run, and its notices."""
    result = paceline("run", *args, "--ignore-eos", "--json", "-n", 4, "hi")
    return list(json.loads(result.stdout)["stats"].get("spec", {}).get("by_drafter", [])), result.stderr


def shape_of(files):
    config = json.loads(files["config.json"])
    return "x".join(str(config[key]) for key in ("num_hidden_layers", "hidden_size", "vocab_size"))


@pytest.fixture
def recipes(hub, tmp_path):
    """The flags for a recipe by which DRAFT drafts for REPO."""
    hub.repos[DRAFT] = tiny_files(num_hidden_layers=1)
    recipe = {"id": "r", "match": {"shape": [shape_of(NEEDED)]}, "args": ["-md", DRAFT], "why": "w", "measured": "m"}
    (tmp_path / "recipes.json").write_text(json.dumps({"version": 1, "recipes": [recipe]}))
    return "--recipes", tmp_path / "recipes.json"


def test_only_pull_fetches_a_recipe_s_drafter_and_then_it_is_used(hub, recipes):
    pull(REPO, *recipes, "--no-recipes")
    used, notices = drafters(REPO, *recipes)
    assert used == ["lookup"] and f"'paceline pull {DRAFT}'" in notices
    assert not [request for request in hub.requests if DRAFT in request.path]

    pulled = paceline("pull", REPO, *recipes)
    assert f"also pulled {DRAFT}" in pulled.stderr and contents(Path(pulled.stdout.strip())) == NEEDED
    hub.requests.clear()
    used, notices = drafters(REPO, *recipes)
    assert used == ["lookup", "model"] and f"drafting with {DRAFT}" in notices and not hub.requests
    for flags, wanted in (["--no-recipes"], ["lookup"]), (["--draft", "lookup"], ["lookup"]), (["--draft", "off"], []):
        used, notices = drafters(REPO, *recipes, *flags)
        assert used == wanted and "draft" not in notices
    assert DRAFT not in drafters(REPO, *recipes, "-md", REPO)[1]
    assert drafters(DRAFT, *recipes)[0] == ["lookup"], "its shape is another"


def test_a_recipe_s_drafter_is_found_beside_the_model_and_may_be_broken(hub, recipes, tmp_path):
    model, draft = write_model(tmp_path / "model"), write_model(tmp_path / "draft", num_hidden_layers=1)
    assert drafters(model, *recipes)[0] == ["lookup", "model"]
    (draft / "model.safetensors").write_bytes(b"x")
    used, notices = drafters(model, *recipes)
    assert used == ["lookup"] and "draft does not draft: " in notices and not hub.requests


def test_a_default_drafter_gives_way_to_a_limit_on_memory(hub, recipes, tmp_path):
    model = write_model(tmp_path / "model")
    write_model(tmp_path / "draft", num_hidden_layers=1, intermediate_size=8192)
    assert drafters(model, *recipes, "--memory-mb", 8)[0] == ["lookup", "model"]
    used, notices = drafters(model, *recipes, "--memory-mb", 1)
    assert used == ["lookup"] and "memory is short" in notices


def test_a_drafter_that_cannot_be_had_does_not_fail_pull(hub, recipes):
    del hub.repos[DRAFT]
    hub.repos[REPO] = NEEDED | {"mtp-tiny.gguf": b"x"}
    notices = paceline("pull", REPO, *recipes).stderr
    assert "published with the model was left out" in notices and f"{DRAFT} was left out" in notices


# ---- The hub's own behaviour ----


@pytest.mark.parametrize("headers", [{"RateLimit": '"pages";r=9;t=300, "api";r=0;t=1'}, {"Retry-After": 1}], ids=str)
def test_a_rate_limit_is_waited_out(hub, headers):
    hub.refusals = [headers]
    assert "waiting 1 s" in paceline("pull", REPO).stderr
    assert hub.requests[1].time - hub.requests[0].time >= 1


def test_a_wait_of_hours_is_reported_instead(hub):
    hub.refusals = [{"RateLimit": '"api";r=0;t=7200'}]
    line = failure("pull", REPO)
    assert "try again in 120 minutes" in line and "HF_TOKEN" in line and len(hub.requests) == 1


def test_a_stale_token_is_named_as_the_cause(hub):
    assert "rejects the token from HF_TOKEN" in paceline("pull", REPO, env={"HF_TOKEN": STALE_TOKEN}).stderr
    assert contents(pull(REPO, "--offline")) == NEEDED
    hub.token = "hf_secret"
    (hub.home / "token").write_text(STALE_TOKEN)
    line = failure("pull", REPO)
    assert f"rejects the token from {hub.home / 'token'}" in line and STALE_TOKEN not in line


def test_a_file_too_large_for_one_reply_comes_in_ranges(hub):
    hub.largest_reply = len(WEIGHTS) // 2
    assert contents(pull(REPO)) == NEEDED
    assert weights_sent(hub) == len(WEIGHTS) + safetensors_header_bytes(NEEDED)


def test_a_file_over_50_gb_is_never_asked_for_whole(hub, tmp_path):
    size = 50 * 10**9 + 1
    if shutil.disk_usage(tmp_path).free < size + 2**30:
        pytest.skip("the download would be refused for lack of space")
    hub.edit_entry = lambda entry: entry | ({"size": size} if entry["path"] == "model.safetensors" else {})
    hub.largest_reply = QUARTER
    assert "over 50 GB" in paceline("pull", REPO, expect=1).stderr
    assert ranges(hub) == [] and hub.requests[-1].range == f"bytes=0-{2**30 - 1}"


@pytest.mark.parametrize("old_files_are", ["missing", "the new ones"])
@pytest.mark.parametrize("listed", ["both", "the old", "only main"])
@pytest.mark.parametrize("served_by_commit", [True, False])
def test_the_files_commit_wins_over_the_listing_s(hub, tmp_path, old_files_are, listed, served_by_commit):
    old, new = NEEDED | {"generation_config.json": b"{}"}, tiny_files(seed=1, rms_norm_eps=1e-6)
    trees = {"main": old} | {
        hub.commit(files): files for files in {"both": [old, new], "the old": [old]}.get(listed, [])
    }
    served = {
        "main": new,
        hub.commit(new): served_by_commit and new,
        hub.commit(old): old_files_are != "missing" and new,
    }
    hub.find = lambda _, revision, route: (served if route == "resolve" else trees).get(revision)
    snapshot = pull(REPO)
    theirs = hf_hub_download(REPO, "config.json", cache_dir=tmp_path / "theirs", endpoint=hub.url, token=False)
    assert snapshot.name == Path(theirs).parent.name and contents(snapshot) == new
    assert pull(REPO, "--offline") == snapshot


def test_a_listing_that_is_older_than_its_commit_gives_way_to_the_headers(hub):
    new = tiny_files(seed=1)
    hub.find = lambda _, revision, route: NEEDED if route == "tree" else new
    snapshot = pull(REPO)
    assert snapshot.name == hub.commit(new) and contents(snapshot) == new


def test_a_pinned_commit_is_never_swapped_for_another(hub):
    hub.find = lambda _, revision, route: tiny_files(seed=1) if route == "resolve" else NEEDED
    assert "checksum" in failure("pull", f"{REPO}@{hub.commit(NEEDED)}")


@pytest.mark.parametrize("blocks", [2, 100])
def test_a_file_size_limit_is_named_and_loses_nothing(hub, blocks):
    partial = hub.blobs / f"{blob_name('model.safetensors', WEIGHTS)}.incomplete"
    hub.blobs.mkdir(parents=True)
    partial.write_bytes(WEIGHTS[:QUARTER])
    limited = run("bash", "-c", f'ulimit -f {blocks}; exec "$0" pull {REPO}', PACELINE, expect=1)
    assert f"file-size limit of {blocks * 1024} (ulimit -f)" in limited.stderr
    assert contents(pull(REPO)) == NEEDED and ranges(hub) == [f"bytes={QUARTER}-"]


def test_the_real_hub_gives_the_files_that_huggingface_hub_gets(chat_model, tmp_path):
    ours = pull(CHAT_MODEL, env={"HF_HUB_CACHE": tmp_path})
    assert ours.name == chat_model.name
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        assert (ours / name).readlink() == (chat_model / name).readlink()
        assert (ours / name).stat().st_size == (chat_model / name).stat().st_size
    (ours / "model.safetensors").resolve().unlink()
