"""The same request gets the same tokens and logprobs over HTTP, whatever else the server does."""

import random
import time

import pytest
import tiny_models
from serving import CHAT, COMPLETIONS, Server, at_once

PHASES = ["tokenize_ms", "queue_ms", "kv_reset_ms", "embed_ms", "prefill_wall_ms", "sample_ms"]


def make_requests():
    """Sixteen greedy requests, and eight seeded ones."""
    chance = random.Random(1)
    sampled = [{"temperature": 0.9, "top_p": 0.95, "repeat_penalty": 1.1, "seed": seed} for seed in range(8)]
    common = {"n_predict": 40, "ignore_eos": True, "n_probs": 3}
    return [
        {"prompt": [chance.randrange(256) for _ in range(chance.randrange(20, 150))], **common, **sampling}
        for sampling in [{"temperature": 0}] * 16 + sampled
    ]


REQUESTS = make_requests()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "-np", 8, "--kv-tokens", 32768) as server:
        yield server


def complete(server, request, **fields):
    return server.ask("/completion", **request | fields)


def answers(results):
    return [(result["content"], result["completion_probabilities"]) for result in results]


def cached(results):
    return [result["stats"]["cached_tokens"] for result in results]


@pytest.fixture(scope="module")
def alone(server):
    results = [complete(server, request, cache_prompt=False) for request in REQUESTS]
    assert not any(cached(results))
    assert len({result["content"] for result in results}) == len(REQUESTS)
    return answers(results)


def test_among_staggered_others(server, alone):
    def after_a_while(index):
        time.sleep(index * 0.002)
        return complete(server, REQUESTS[index], cache_prompt=False)

    assert answers(at_once(after_a_while, range(len(REQUESTS)))) == alone


def test_in_batches_of_eight(server, alone):
    steps = server.metrics()["steps_total"]
    results = complete(server, REQUESTS[0], prompt=[request["prompt"] for request in REQUESTS[:16]], cache_prompt=False)
    assert answers(results) == alone[:16]
    assert server.metrics()["steps_total"] - steps < 16 * 40


def test_from_a_partial_and_a_full_cache_hit(server, alone):
    for request in REQUESTS:
        complete(server, request, prompt=[*request["prompt"][:19], 256], n_predict=1, cache_salt="hits")
    partial, full = (at_once(lambda r: complete(server, r, cache_salt="hits"), REQUESTS) for _ in range(2))
    assert cached(partial) == [19] * len(REQUESTS)
    assert cached(full) == [len(request["prompt"]) - 1 for request in REQUESTS]
    assert answers(partial) == answers(full) == alone
    assert {result["stats"]["ttft"]["prefix_tier"] for result in full} == {"ram"}
    assert cached([complete(server, REQUESTS[0], cache_salt="another tenant")]) == [0]


def test_with_another_chunk_size_and_thread_count(model, alone):
    with Server(model, "-ub", 7, "-t", 2) as other:
        assert answers(at_once(lambda request: complete(other, request), REQUESTS)) == alone


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 1, "seed": 3}])
def test_requests_that_fit_the_pool_only_one_by_one_are_preempted_and_unchanged(model, server, sampling):
    prompts = [request["prompt"][:20] for request in REQUESTS[:4]]
    request = {"n_predict": 400, "ignore_eos": True, "n_probs": 1, **sampling}
    with Server(model, "--kv-tokens", 512) as small:
        together = complete(small, request, prompt=prompts)
        assert small.metrics()["preemptions_total"] > 0
    assert answers(together) == answers(complete(server, request, prompt=prompt) for prompt in prompts)


def test_a_system_prompt_that_four_share_at_once_is_computed_once(server):
    def ask(name):
        messages = [{"role": "system", "content": "0123456789" * 100}, {"role": "user", "content": name}]
        return server.ask(CHAT, messages=messages, max_tokens=4)["timings"]["prompt_n"]

    assert 1000 < sum(at_once(ask, "ABCD")) < 1100


def test_the_six_phases_add_up_under_load(server):
    def ask(index):
        prompt = [index % 5] * 100 + [index] * 20 * (index % 7)
        return server.ask(COMPLETIONS, prompt=prompt, max_tokens=30, ignore_eos=True, n=2)["choices"]

    started_us = time.monotonic_ns() // 1000
    for choice in (choice for choices in at_once(ask, range(24)) for choice in choices):
        ttft = choice["stats"]["ttft"]
        assert started_us < ttft["t_entry_us"] < ttft["t_first_token_us"]
        assert min(ttft[phase] for phase in PHASES) >= 0
        assert sum(ttft[phase] for phase in PHASES) == pytest.approx(ttft["ttft_ms"], rel=0.02, abs=1)
