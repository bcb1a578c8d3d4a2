"""Servers that misbehave, the lock, and signals."""

import fcntl
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_no_servers(bench):
    wait_until(lambda: not any(is_running(entry["pid"]) for entry in bench.journal("start") + bench.journal("child")))


@contextmanager
def running(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("exit", "the server exited with status 3"),
        ("die", "the server died of signal 9"),
        ("refuse", "answered 500: no slot for you"),
        ("always-cache", "did not honour cache_prompt false"),
        ("stop-early", "did not honour ignore_eos"),
        ("truncate", "cut the prompt"),
    ],
)
def test_a_failing_server_is_named_with_its_log(bench, fault, words):
    result = bench(workloads="tg8", expect=1, base="", bad=f"--fault {fault}")
    error = result.stderr.splitlines()[-1]
    assert "bad, round 1" in error and words in error and str(bench.folder / "logs/new/bad-round1.log") in error
    assert bench.report()["complete"] is False and len(bench.cells("base")["tg8"]["samples"]) == 3
    wait_for_no_servers(bench)


@pytest.mark.parametrize("fault", ["hang", "never-ready"])
def test_a_silent_server_has_hung(bench, fault):
    error = bench("--timeout", 1, expect=1, base=f"--fault {fault}").stderr.splitlines()[-1]
    assert "the server hung" in error and "base-round1.log" in error
    wait_for_no_servers(bench)


def test_a_program_that_is_missing_is_named(bench):
    result = bench("--peer", "other=./no-such-server", expect=1, base="")
    assert "other, round 1: cannot run ./no-such-server" in result.stderr


def test_thinking_that_stays_on_is_a_failure(bench):
    result = bench(expect=1, base="--text '<think> </think>Yes'", thinker="--text '<think>Hmm'")
    assert "thinker, round 1: code: the reply holds reasoning" in result.stderr


def test_ctrl_c_leaves_no_server_and_keeps_what_was_measured(bench):
    with running(bench.command(base="", stuck="--fault hang --child")) as process:
        wait_until(lambda: bench.journal("hang"))
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 1 and "interrupted" in stderr
    assert "100.0" in stdout and "not measured" in stdout
    assert bench.report()["error"] == "interrupted" and len(bench.cells("base")["code"]["samples"]) == 3
    assert bench.journal("child")
    wait_for_no_servers(bench)


def test_the_lock_is_awaited_and_held_and_a_kill_takes_the_server_along(bench):
    path = bench.folder / "box.lock"
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with running(bench.command("--lock", path, base="--fault hang --fault-round 2")) as process:
            assert f"waiting for the lock {path}" in process.stderr.readline()
            time.sleep(0.3)
            assert not bench.journal("start")
            fcntl.flock(lock, fcntl.LOCK_UN)
            wait_until(lambda: bench.journal("hang"))
            with pytest.raises(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    wait_for_no_servers(bench)
