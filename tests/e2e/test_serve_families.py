"""Batches, chunks, the cache, the disk tier, preemption and drafts change no reply of any family."""

import random

import pytest
import tiny_models
from families import all_variants, write_variant
from model_tools import convert
from serving import CHAT, Server, at_once

CHANCE = random.Random(2)
COMMON = {"n_predict": 60, "ignore_eos": True, "n_probs": 2}
REQUESTS = [
    {"prompt": [CHANCE.randrange(256) for _ in range(length)] * 2, "temperature": index % 2, "seed": index, **COMMON}
    for index, length in enumerate([10, 23, 40, 51, 64, 70])
]
SERVED = {name: variant for name, variant in all_variants().items() if variant.served}


@pytest.fixture(scope="module", params=[*tiny_models.ARCHITECTURES, *SERVED])
def model(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("tiny")
    if request.param in SERVED:
        return write_variant(folder, SERVED[request.param])
    return tiny_models.write_model(folder, request.param)


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "--draft", "off") as server:
        yield server


def complete_all(server, requests=REQUESTS):
    return at_once(lambda request: server.ask("/completion", **request), requests)


def answers(results):
    return [(result["content"], result["completion_probabilities"]) for result in results]


@pytest.fixture(scope="module")
def alone(server):
    return answers(server.ask("/completion", **request, cache_prompt=False) for request in REQUESTS)


def test_together_and_then_from_the_cache(server, alone):
    first, again = complete_all(server), complete_all(server)
    assert answers(first) == answers(again) == alone
    assert [result["stats"]["cached_tokens"] for result in again] == [len(r["prompt"]) - 1 for r in REQUESTS]


def test_in_small_chunks_and_a_small_pool(model, alone):
    prompts = [request["prompt"] for request in REQUESTS[::2]]
    with Server(model, "-ub", 7, "-t", 2, "--kv-tokens", 256) as small:
        assert answers(small.ask("/completion", **REQUESTS[0] | {"prompt": prompts})) == alone[::2]
        assert answers(complete_all(small)) == alone


def test_from_the_disk_after_a_restart(model, server, tmp_path):
    request = COMMON | {"prompt": CHANCE.choices(range(256), k=300), "n_predict": 8, "temperature": 0}
    results = []
    for _ in range(2):
        with Server(model, "--cache-dir", tmp_path) as restarted:
            results.append(restarted.ask("/completion", **request))
    assert (results[1]["stats"]["ttft"]["prefix_tier"], results[1]["stats"]["cached_tokens"]) == ("disk", 299)
    assert answers(results) == 2 * answers([server.ask("/completion", **request)])


def test_with_a_draft_model_that_is_often_wrong(model, alone, tmp_path):
    coarse = tmp_path / "coarse.gguf"
    convert(model, coarse, "--quant", "q4_0")
    with Server(model, "--model-draft", coarse, "--draft-depth", 5) as drafting:
        results = complete_all(drafting)
    assert answers(results) == alone
    proposed, kept = (sum(result["timings"][key] for result in results) for key in ("draft_n", "draft_n_accepted"))
    assert 0 < kept < proposed


def test_the_second_turn_of_a_chat_reuses_the_first(server):
    def ask(messages, **fields):
        return server.ask(CHAT, messages=messages, max_tokens=12, temperature=0, logprobs=True, **fields)

    messages = [{"role": "user", "content": "0123456789" * 20}]
    ask(messages)
    messages += [{"role": "assistant", "content": "Not what it said."}, {"role": "user", "content": "And then?"}]
    second = ask(messages)
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] > 200
    assert second["choices"][0]["logprobs"] == ask(messages, cache_prompt=False)["choices"][0]["logprobs"]
