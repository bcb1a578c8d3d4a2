"""Finds and runs the built programs."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PACELINE_BUILD", ROOT / "build")).resolve()
PACELINE = BUILD / "paceline"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# No test may write to the user's own cache folder. Those that want a weight cache name one.
os.environ.setdefault("PACELINE_WEIGHT_CACHE", "off")


def run(program, *args, stdin=b"", env=None, expect=0, timeout=300):
    """Runs a program, checks its exit code, and returns the result with stdout and stderr as text."""
    result = subprocess.run(
        [str(part) for part in (program, *args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        timeout=timeout,
    )
    result.stdout = result.stdout.decode()
    result.stderr = result.stderr.decode(errors="replace")
    assert result.returncode == expect, result.stderr
    return result


def paceline(*args, **options):
    """Every run of a folder says that it quantizes, so that line is moved from `stderr` to `quantizing`."""
    result = run(PACELINE, *args, **options)
    notice = re.search(r"^paceline: quantizing the .* as they load.*\n", result.stderr, re.M)
    result.quantizing = notice[0] if notice else ""
    result.stderr = result.stderr.replace(result.quantizing, "", 1)
    return result


def failure(*args, expect=1, **options):
    """Runs a command that must print nothing but one line on stderr, and returns that line."""
    result = paceline(*args, expect=expect, **options)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def probe(name, *args, **options):
    return run(BUILD / "tests" / f"{name}_probe", *args, **options)


def download(name):
    from huggingface_hub import snapshot_download

    files = ["config.json", "generation_config.json", "tokenizer*.json", "special_tokens_map.json", "model.safetensors"]
    return Path(snapshot_download(name, allow_patterns=files))
