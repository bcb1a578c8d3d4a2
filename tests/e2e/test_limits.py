"""Under `ulimit -f` and `ulimit -v` a command works or names the limit, and files that change poison no cache."""

import contextlib
import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PACELINE, paceline, run
from serving import Server, wait_until
from tiny_models import edit_json, write_model

ASK = ("run", "-t", 1, "--json", "--temp", 0, "-n", 4, "A long story. " * 10)


def test_a_server_goes_on_when_its_cache_and_its_log_reach_the_file_size_limit(tmp_path):
    def reply(server, letter):
        return server.ask("/completion", prompt=letter * 100, n_predict=4, temperature=0)["content"]

    with Server(write_model(tmp_path / "model"), "--cache-dir", tmp_path / "cache") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4000, 4000))
        first = reply(server, "a")
        server.wait_for_log(r"disk cache: .*\(ulimit -f\) is 4000 bytes")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20, 20))
        assert server.send("/completion", {"prompt": 1.5}).status == 400
        assert reply(server, "a") == first
    assert not list((tmp_path / "cache").rglob("partial"))
    assert all(path.stat().st_size < 4000 for path in (tmp_path / "cache").rglob("*.kv"))


@pytest.mark.parametrize(("option", "words"), [("--as", "(ulimit -v) is"), ("--data", "(ulimit -d) is")])
def test_a_limit_on_memory_sizes_the_pool_or_is_named(tmp_path, option, words):
    def limited(mib, *args, expect=0):
        return run("prlimit", f"{option}={mib << 20}", PACELINE, *args, expect=expect)

    if any(name in PACELINE.read_bytes() for name in (b"__asan_init", b"__tsan_init")):
        pytest.skip("a sanitizer maps terabytes")
    model = write_model(tmp_path)
    wanted = json.loads(paceline(*ASK, "-m", model).stdout)["logprobs"]
    assert json.loads(limited(400, *ASK, "-m", model).stdout)["logprobs"] == wanted
    assert f"{words} 60 MiB" in limited(60, *ASK, "-m", model, expect=1).stderr
    assert f"{words} 400 MiB" in limited(400, *ASK, "-m", model, "--kv-tokens", 1 << 22, expect=1).stderr


def run_with_a_pause(model, cache, meanwhile):
    """Calls `meanwhile` when the model is open but neither hashed nor loaded. The command stands still there because it
    has a notice to print, and its stderr is a full pipe."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    command = [str(word) for word in (PACELINE, *ASK, "-m", model, "--cache-dir", cache)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=writer) as process:
        os.close(writer)

        def stands_still():
            own = Path(f"/proc/{process.pid}")
            is_open = any(path.resolve().name == "model.safetensors" for path in (own / "fd").iterdir())
            return is_open and (own / "stat").read_text().split()[2] == "S"

        with open(reader) as stderr:
            wait_until(stands_still)
            meanwhile()
            log, output = stderr.read().strip(), process.stdout.read()
    return process.returncode, output, log


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_changes_at_the_start_stores_nothing_under_the_wrong_key(tmp_path, name, in_place):
    def reply(model, *flags):
        result = json.loads(paceline(*ASK, "-m", model, *flags).stdout)
        return result["logprobs"], result["stats"]["ttft"]["prefix_tier"]

    old, other, cache = write_model(tmp_path / "old"), write_model(tmp_path / "other", seed=1), tmp_path / "cache"
    edit_json(other / "config.json", rope_theta=77.0)
    model = shutil.copytree(old, tmp_path / "model")
    change = shutil.copyfile if in_place else os.replace
    code, output, log = run_with_a_pause(model, cache, lambda: change(other / name, model / name))
    if in_place:
        assert code == 1 and name in log and not list(cache.rglob("*.kv"))
    else:
        assert code == 0 and reply(old, "--cache-dir", cache) == (json.loads(output)["logprobs"], "disk")
    assert reply(model, "--cache-dir", cache) == reply(model) != reply(old)
