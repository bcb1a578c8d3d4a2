"""Schemas, fill and predictions through the server, on real kernels, against jsonschema and plain decoding."""

import json
import re
from collections import Counter

import pytest
from harness import ROOT
from jsonschema import Draft202012Validator as Validator
from random_schemas import UNWRITABLE, random_schemas
from serving import CHAT, COMPLETIONS, HELLO, Server, at_once
from tiny_models import MERGES, write_model

PLAIN = ("--draft", "off", "--fill", "off")
NOISE = {"prompt": "Any JSON: ", "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "return_tokens": True}
CLOSING = [[ord(c), 3] for c in '"}],']  # without which few replies would end


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"))


def checked_fill(stats):
    fill = stats["fill"]
    accepted = stats["spec"]["accepted"] if "spec" in stats else 0
    assert stats["generated_tokens"] == accepted + fill["injected"] + fill["decode_steps"]
    assert fill["injected"] == fill["strict"] + fill["echo"] == sum(fill["span_lens"])
    assert fill["events"] == len(fill["span_lens"]) and fill["verify_accepted"] == fill["echo"]
    assert fill["verify_events"] <= fill["verify_accepted"] + fill["verify_rejected"]
    return fill


def test_random_weights_under_random_schemas_give_valid_json_or_run_out(tiny):
    ends: Counter[str] = Counter()
    with Server(tiny) as server:
        for seed, schema in enumerate(random_schemas(4, 300)):
            request = NOISE | {"json_schema": schema, "seed": seed, "n_predict": 150, "logit_bias": CLOSING}
            reply = server.send("/completion", request)
            if reply.status != 200:
                assert re.search(UNWRITABLE, reply.refusal(400)["message"])
                continue
            text, stats = reply.json["content"], reply.json["stats"]
            ends[stats["finish_reason"]] += 1
            checked_fill(stats)
            if stats["finish_reason"] == "stop":
                Validator(schema, format_checker=Validator.FORMAT_CHECKER).validate(json.loads(text))
    assert set(ends) == {"stop", "length"} and ends["stop"] > 200


def test_fill_and_drafters_change_no_token_and_no_logprob(tiny):
    schema = json.loads((ROOT / "src/bench/data/order.json").read_text())
    requests = [
        NOISE | {"json_schema": schema, "seed": i, "n_predict": 200, "logit_bias": CLOSING, "n_probs": 2 * (i % 2)}
        for i in range(8)
    ]

    def answers(replies):
        return [(reply["tokens"], reply.get("completion_probabilities")) for reply in replies]

    with Server(tiny, *PLAIN) as server:
        wanted = [server.ask("/completion", **request) for request in requests]
    assert "fill" not in wanted[0]["stats"] and wanted[1]["completion_probabilities"]
    for request, reply in list(zip(requests, wanted, strict=True))[4:]:
        request["prediction"] = {"type": "content", "content": reply["content"].replace("e", "o", 3)}
    for fill in ("on", "off"):
        for drafters in (("--draft", "off"), ("--draft", "lookup"), ("-md", tiny, "--draft-depth", 4)):
            with Server(tiny, "--fill", fill, "--kv-tokens", 640, *drafters) as server:
                got = at_once(lambda request: server.ask("/completion", **request), requests)
            assert answers(got) == answers(wanted)
            assert "-md" not in drafters or sum(reply["stats"]["spec"]["accepted"] for reply in got) > 0
            if fill == "on":
                counts = [checked_fill(reply["stats"]) for reply in got]
                assert all(each["strict"] for each in counts) and any(each["echo"] for each in counts)


@pytest.mark.parametrize("route", [CHAT, COMPLETIONS])
def test_origins_agree_with_the_statistics(tiny, route):
    schema = json.loads((ROOT / "src/bench/data/order.json").read_text())
    request = NOISE | {"messages": HELLO, "json_schema": schema, "seed": 1, "max_tokens": 200, "logit_bias": CLOSING}
    with Server(tiny, "--draft", "model", "-md", tiny, "--draft-depth", 4) as server:
        [plain] = server.ask(route, **request)["choices"]
        assert "origins" not in plain
        text = plain["message"]["content"] if route == CHAT else plain["text"]
        request |= {"return_origins": True, "prediction": {"type": "content", "content": text[: len(text) // 2]}}
        for chunks in ([server.ask(route, **request)], server.stream(route, **request)[:-1]):
            counts = Counter(origin for chunk in chunks for origin in chunk["choices"][0]["origins"])
            stats = chunks[-1]["stats"]
            assert set(counts) == {"sampled", "drafted", "forced", "predicted"}
            assert counts.total() == stats["generated_tokens"]
            assert (counts["forced"], counts["predicted"]) == (stats["fill"]["strict"], stats["fill"]["echo"])
            assert 0 <= counts["drafted"] - stats["spec"]["accepted"] <= stats["ttft"]["spec_passes"]


def test_bans_that_leave_the_schema_no_token_are_the_request_s_fault(tiny):
    request = NOISE | {"json_schema": {"type": "boolean"}, "logit_bias": [[ord(c), False] for c in "tf"]}
    request["logit_bias"].append([256 + MERGES.index("Ġ t"), False])
    with Server(tiny) as server:
        assert "within the schema: logit_bias" in server.send("/completion", request).refusal(400)["message"]


def test_a_real_model_extracts_the_same_with_fewer_passes(chat_model):
    fields = {"full_name": {"type": "string"}, "age_in_years": {"type": "integer"}, "home_town": {"type": "string"}}
    request = {
        "messages": [{"role": "user", "content": "As JSON: Marta Lind is 41 and lives in Bristol."}],
        "json_schema": {"type": "object", "properties": fields, "required": list(fields)},
        "temperature": 0,
    }
    with Server(chat_model, *PLAIN) as server:
        [wanted] = server.ask(CHAT, **request, logprobs=True)["choices"]
    text = wanted["message"]["content"]
    assert json.loads(text)["age_in_years"] == 41
    with Server(chat_model, "--draft", "off") as server:
        assert server.ask(CHAT, **request, logprobs=True)["choices"] == [wanted]
        filled = server.ask(CHAT, **request)
        own_tokens = server.ask("/tokenize", content=text)["tokens"]
    assert filled["choices"][0]["message"]["content"] == text
    assert filled["stats"]["generated_tokens"] == len(own_tokens) + 1, "forced text takes the tokenizer's own tokens"
    fill = checked_fill(filled["stats"])
    assert fill["strict"] and fill["echo"] and fill["injected"] > len(own_tokens) / 2
