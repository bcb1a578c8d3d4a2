"""The DRY sampler, against llama.cpp and through every way in."""

import random

import pytest
import tiny_models
from harness import failure, paceline
from model_tools import convert
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server, llama_server

A, B, C, COLON = b"abc:"
# Left alone, a model with this bias says "a" for ever.
LOOP = {"logit_bias": [[A, 60], [B, 40]], "temperature": 0, "max_tokens": 8}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("dry"))


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as started:
        yield started


def random_request(rng):
    """A few tokens are far ahead of the others, and a prompt of them repeats itself."""
    tokens = [A, B, C, COLON, 258]  # the last is " the"
    request = {"prompt": rng.choices(tokens[:3], k=20), "n_predict": 60, "temperature": 0, "return_tokens": True}
    request["logit_bias"] = [[token, rng.uniform(60, 90)] for token in tokens]
    choices = {
        "dry_multiplier": [3, 8, 20],
        "dry_base": [None, 0, 1, 1.3, 3],
        "dry_allowed_length": [None, 0, 1, 4],
        "dry_penalty_last_n": [None, 7, 200],
        "dry_sequence_breakers": [None, ["c"], ["ab", "eb"], ["th", "b:a"]],
    }
    chosen = {name: rng.choice(values) for name, values in choices.items()}
    # Releases of llama.cpp differ in how far back they look by default.
    return request | {"dry_penalty_last_n": 64} | {name: value for name, value in chosen.items() if value is not None}


def test_llama_cpp_chooses_the_same_tokens(model, llama_cpp, tmp_path):
    file = convert(model, tmp_path / "model.gguf", "--quant", "f32")
    rng, changed = random.Random(1), 0
    with Server(file, "--kv-type", "f16") as ours, llama_server(llama_cpp, file) as theirs:
        for request in [random_request(rng) for _ in range(30)]:
            request["grammar"] = "root ::= [ -~]*"  # llama-server fails a reply that is not UTF-8
            tokens = ours.ask("/completion", **request)["tokens"]
            assert tokens == theirs(**request)["tokens"], request
            changed += tokens != ours.ask("/completion", **request | {"dry_multiplier": 0})["tokens"]
    assert changed > 15


def test_drafting_and_fill_change_no_token(model):
    rng, accepted, echoed = random.Random(2), 0, 0
    drafting = ["-md", model, "--draft-depth", 4]
    with Server(model, "--draft", "off", "--fill", "off") as plain, Server(model, *drafting) as hasty:
        for seed in range(12):
            request = random_request(rng) | {"temperature": seed % 3, "seed": seed}
            wanted = plain.ask("/completion", **request)
            if seed % 2:
                request["prediction"] = {"type": "content", "content": wanted["content"]}
            got = hasty.ask("/completion", **request)
            assert got["tokens"] == wanted["tokens"]
            accepted += got["stats"]["spec"]["accepted"]
            echoed += got["stats"].get("fill", {}).get("echo", 0)
    assert accepted and echoed


def test_every_route_takes_dry(server):
    def texts(**fields):
        return {
            server.ask(CHAT, messages=HELLO, **fields)["choices"][0]["message"]["content"],
            server.ask(COMPLETIONS, prompt="x", **fields)["choices"][0]["text"],
            server.ask("/completion", prompt="x", **fields)["content"],
            server.ask(MESSAGES, messages=HELLO, **fields)["content"][0]["text"],
            server.ask(RESPONSES, input="x", **fields)["output"][0]["content"][0]["text"],
        }

    assert texts(**LOOP, dry_multiplier=0, dry_base=0) == {"aaaaaaaa"}
    assert texts(**LOOP, dry_multiplier=30) == {"aaabaaaa"}
    assert texts(**LOOP, dry_multiplier=30, dry_sequence_breakers=["a"]) == {"aaaaaaaa"}
    assert texts(**LOOP, dry_multiplier=30, dry_penalty_last_n=0) == {"aaaaaaaa"}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("dry_multiplier", -1),
        ("dry_allowed_length", -1),
        ("dry_penalty_last_n", -2),
        ("dry_sequence_breakers", "\n"),
        ("dry_sequence_breakers", ["a"] * 65),
        ("dry_sequence_breakers", ["a" * 65]),
        ("samplers", ["penalties", "top_k", "top_p", "min_p", "temperature"]),
        ("samplers", ["penalties", "top_k", "dry", "top_p", "min_p", "temperature"]),
    ],
)
def test_refusals(server, field, value):
    request = {"prompt": "x", "dry_multiplier": 1, field: value}
    assert server.send("/completion", request).refusal(400)["param"] == field


def test_flags(model):
    def said(*flags, token=A):
        command = [
            "run",
            "-m",
            model,
            "-t",
            1,
            "--raw",
            "x",
            "--temp",
            0,
            "-n",
            5,
            "-l",
            f"{token}+60",
            "-l",
            f"{B}+40",
        ]
        return paceline(*command, "--dry-multiplier", 30, *flags).stdout

    assert said().startswith("aaaba")
    assert said("--dry-allowed-length", 3).startswith("aaaab")
    assert said("--dry-penalty-last-n", 2).startswith("aaaaa")
    assert said("--dry-multiplier", 1, "--dry-base", 30).startswith("aaaab")
    assert said(token=COLON).startswith(":::::")
    assert said("--dry-sequence-breaker", "none", token=COLON).startswith(":::b:")
    assert said("--dry-sequence-breaker", "x", "--dry-sequence-breaker", r"\t", token=9).startswith("\t" * 5)
    assert "1 to 64 bytes" in failure("run", "-m", model, "x", "--dry-sequence-breaker", "a" * 65, expect=2)
    with Server(model, "--dry-multiplier", 30) as server:
        reply = server.ask("/completion", prompt="x", **LOOP)
        assert reply["content"].startswith("aaaba") and reply["generation_settings"]["dry_multiplier"] == 30
