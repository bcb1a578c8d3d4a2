"""Locally typical sampling, against transformers and llama.cpp and through every way in."""

import json
import random

import numpy as np
import pytest
import tiny_models
from harness import failure, paceline, probe
from model_tools import convert
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server, llama_server

LETTERS = list(b"abcdefghijklmnop")
# "a" is the likeliest token, but most of the probability is with the other letters, so they are the typical ones.
ATYPICAL_A = {"logit_bias": [[letter, 62 if letter == LETTERS[0] else 60] for letter in LETTERS], "max_tokens": 4}


def write_flat_model(folder, **generation_config):
    """Its logits are all 0, so a logit_bias alone decides them."""
    tiny_models.write_model(folder)
    weights = tiny_models.make_weights(tiny_models.make_config("llama"), 0)
    weights["model.norm.weight"] *= 0
    tiny_models.write_weights(folder, weights, 1)
    tiny_models.write_json(folder / "generation_config.json", generation_config)
    return folder


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    return write_flat_model(tmp_path_factory.mktemp("flat"))


def kept_by_transformers(logits, top_k, typical_p, top_p, min_p):
    """Its filters, in llama.cpp's order."""
    import torch
    from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper, TypicalLogitsWarper

    filters = [TopKLogitsWarper(top_k)] if top_k else []
    filters += [TypicalLogitsWarper(typical_p), TopPLogitsWarper(top_p), MinPLogitsWarper(min_p)]
    scores = torch.tensor([logits], dtype=torch.float64)
    for each in filters:
        scores = each(None, scores)
    return scores[0].isfinite().nonzero().flatten().tolist()


def test_transformers_keeps_the_same_tokens():
    rng, cases = np.random.default_rng(3), []
    for number in range(120):
        logits = rng.normal(rng.uniform(-20, 20), rng.choice([0.3, 1, 3, 8]), rng.choice([2, 30, 300]))
        case = {"typical_p": float(rng.choice([0.01, 0.2, 0.5, 0.9, 0.99])), "top_k": 0, "top_p": 1.0, "min_p": 0.0}
        if number % 3 == 1:
            logits = logits.round()  # equal logits stay together
        elif number % 3 == 2:
            case |= {"top_k": int(rng.choice([0, 5, 40])), "top_p": float(rng.choice([1, 0.7]))}
            case |= {"min_p": float(rng.choice([0, 0.3]))}
        cases.append(case | {"logits": logits.astype(np.float32).tolist()})
    kept = [json.loads(line) for line in probe("sampler", stdin=json.dumps(cases)).stdout.splitlines()]
    assert kept == [kept_by_transformers(**case) for case in cases]
    assert sum(np.argmax(case["logits"]) not in tokens for case, tokens in zip(cases, kept, strict=True)) > 20


def test_llama_cpp_runs_the_samplers_in_the_same_order(flat, llama_cpp, tmp_path):
    file = convert(flat, tmp_path / "model.gguf", "--quant", "f32")
    # Each of these takes the likeliest of the tokens that reach it, so no random number is involved.
    last_steps = [{"temperature": 0}, {"top_p": 0.001}, {"min_p": 0.9999}]
    rng, changed = random.Random(1), [0] * len(last_steps)
    with Server(file) as ours, llama_server(llama_cpp, file) as theirs:
        for number in range(90):
            request = {"prompt": [97, 98], "n_predict": 1, "return_tokens": True, "temperature": 2, "top_p": 1}
            request |= {"min_p": 0, "top_k": rng.choice([4, 8, 16]), "typical_p": rng.choice([0.1, 0.3, 0.6])}
            request |= {"logit_bias": [[letter, rng.uniform(60, 63)] for letter in LETTERS], "repeat_penalty": 1.02}
            request |= last_steps[number % 3]
            tokens = ours.ask("/completion", **request)["tokens"]
            assert tokens == theirs(**request)["tokens"], request
            changed[number % 3] += tokens != ours.ask("/completion", **request | {"typical_p": 1})["tokens"]
    assert min(changed) > 10


def test_drafting_and_fill_change_no_token(tmp_path):
    model, accepted, echoed = tiny_models.write_model(tmp_path), 0, 0
    drafting = ["-md", model, "--draft-depth", 4]
    with Server(model, "--draft", "off", "--fill", "off") as plain, Server(model, *drafting) as hasty:
        for seed in range(12):
            request = ATYPICAL_A | {"prompt": "x", "max_tokens": 40, "return_tokens": True, "seed": seed}
            request |= {"typical_p": 0.6, "temperature": seed % 3}
            wanted = plain.ask("/completion", **request)
            assert wanted["tokens"] != plain.ask("/completion", **request | {"typical_p": 1})["tokens"]
            if seed % 2:
                request["prediction"] = {"type": "content", "content": wanted["content"]}
            got = hasty.ask("/completion", **request)
            assert got["tokens"] == wanted["tokens"]
            accepted += got["stats"]["spec"]["accepted"]
            echoed += got["stats"].get("fill", {}).get("echo", 0)
    assert accepted and echoed


def test_every_route_takes_it(flat):
    def texts(**fields):
        fields |= ATYPICAL_A | {"temperature": 0}
        return {
            server.ask(CHAT, messages=HELLO, **fields)["choices"][0]["message"]["content"],
            server.ask(COMPLETIONS, prompt="x", **fields)["choices"][0]["text"],
            server.ask("/completion", prompt="x", **fields)["content"],
            server.ask(MESSAGES, messages=HELLO, **fields)["content"][0]["text"],
            server.ask(RESPONSES, input="x", **fields)["output"][0]["content"][0]["text"],
        }

    with Server(flat) as server:
        assert texts() == texts(typical_p=1) == texts(typical_p=2) == {"aaaa"}
        assert texts(typical_p=0.5) == texts(typical=0.5) == texts(typical_p=0) == {"bbbb"}
        for field, value in [("typical_p", -0.1), ("typical", 0.4), ("samplers", ["top_k", "top_p", "typ_p"])]:
            request = {"prompt": "x", "typical_p": 0.5, "min_p": 0, "temperature": 1, field: value}
            assert server.send("/completion", request).refusal(400)["param"] == field


def said(model, *flags):
    biases = [word for token, bias in ATYPICAL_A["logit_bias"] for word in ("-l", f"{token}+{bias}")]
    return paceline("run", "-m", model, "-t", 1, "--raw", "x", "-n", 4, *biases, *flags).stdout.strip()


def test_flags(flat):
    assert said(flat, "--temp", 0) == "aaaa"
    assert said(flat, "--temp", 0, "--typical", 0.5) == said(flat, "--temp", 0, "--typical-p", 0.5) == "bbbb"
    assert "most allowed, 1" in failure("run", "-m", flat, "x", "--typical", 1.5, expect=2)
    with Server(flat, "--typical", 0.3) as server:
        reply = server.ask("/completion", prompt="x", temperature=0, **ATYPICAL_A)
        assert reply["content"] == "bbbb" and reply["generation_settings"]["typical_p"] == 0.3


def test_a_model_suggests_it_unless_it_asks_for_greedy(tmp_path):
    model = write_flat_model(tmp_path / "model", typical_p=0.5)
    for each in (model, convert(model, tmp_path / "model.gguf")):
        assert said(each, "--temp", 0) == "bbbb"
        assert said(each, "--temp", 0, "--typical", 1) == "aaaa"
    assert said(write_flat_model(tmp_path / "greedy", typical_p=0.5, do_sample=False)) == "aaaa"
    assert "typical_p" in failure("inspect", write_flat_model(tmp_path / "wrong", typical_p=7))
