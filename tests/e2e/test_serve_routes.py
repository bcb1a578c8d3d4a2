"""What the routes answer, and how they read their fields."""

import re

import pytest
import tiny_models
from model_tools import convert
from serving import CHAT, COMPLETIONS, HELLO, Server, at_once, write_scripted_model
from tiny_models import END_THINK, IM_END, THINK, VOCAB_SIZE

SHORT = {"max_tokens": 12, "ignore_eos": True, "temperature": 0}
ANSWER = "Ok,Fri Sat.\ufffd!"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tiny_models.write_model(tmp_path_factory.mktemp("tiny"))
    with Server(model, "-a", "tiny", "--kv-tokens", 16384) as server:
        yield server


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Thinks "hm", then says ANSWER, in which one byte is a lone continuation."""
    script = [*b"\n", THINK, *b"hm", END_THINK, *b"Ok,Fri Sat.\x80!", IM_END]
    template = tiny_models.CHAT_TEMPLATE + "{% if enable_thinking is false %}{{ '<think></think>' }}{% endif %}"
    with Server(write_scripted_model(tmp_path_factory.mktemp("scripted"), script, template)) as server:
        yield server


def joined(events, key, index=0):
    choices = [choice for event in events[:-1] for choice in event["choices"] if choice["index"] == index]
    return "".join(choice.get("delta", choice).get(key, "") for choice in choices)


def test_a_reply_carries_usage_timings_and_stats_and_leaves_one_log_line(server):
    reply = server.ask(CHAT, messages=HELLO, cache_prompt=False, **SHORT)
    stats, timings = reply["stats"], reply["timings"]
    prompt = len(server.ask("/tokenize", content=server.ask("/apply-template", messages=HELLO)["prompt"])["tokens"])
    assert (reply["object"], reply["model"]) == ("chat.completion", "tiny")
    assert reply["choices"][0]["finish_reason"] == stats["finish_reason"] == "length"
    counts = {"prompt_tokens": prompt, "completion_tokens": 12, "total_tokens": prompt + 12}
    assert reply["usage"] == counts | {"prompt_tokens_details": {"cached_tokens": 0}}
    assert (timings["prompt_n"], timings["predicted_n"], timings["prompt_ms"]) == (prompt, 12, stats["prefill_ms"])
    assert stats["ttft"]["prefix_tier"] == "none"
    assert server.log.count(reply["id"]) == 1
    assert f"POST {CHAT} 200 id={reply['id']} prompt={prompt} cached=0 generated=12 finish=length" in server.log


def test_a_chat_stream_adds_up_to_the_whole_reply(server):
    request = {"messages": HELLO, "logprobs": True, "top_logprobs": 3, **SHORT}
    whole, events = server.ask(CHAT, **request)["choices"][0], server.stream(CHAT, **request)
    choices = [event["choices"][0] for event in events[:-1]]
    assert choices[0]["delta"] == {"role": "assistant", "content": ""}
    assert joined(events, "content") == whole["message"]["content"]
    assert [entry for c in choices if c["logprobs"] for entry in c["logprobs"]["content"]] == whole["logprobs"][
        "content"
    ]
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["length"]
    assert len({event["id"] for event in events[:-1]}) == 1


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
@pytest.mark.parametrize("include_usage", [False, True])
def test_the_chunk_without_choices_comes_only_when_asked_for(server, path, include_usage):
    options = {"include_usage": include_usage}
    *chunks, last, done = server.stream(path, messages=HELLO, prompt="Hi", stream_options=options, **SHORT)
    assert done == "[DONE]"
    assert all(chunk["choices"] and not chunk.get("usage") and "stats" not in chunk for chunk in chunks)
    assert (last["choices"] == []) == include_usage
    assert (
        last["usage"]["completion_tokens"] == last["stats"]["generated_tokens"] == last["timings"]["predicted_n"] == 12
    )


def test_choices_share_one_prefill_and_have_seeds_of_their_own(server):
    request = {"prompt": "x" * 200, "max_tokens": 12, "ignore_eos": True, "temperature": 1, "seed": 5}
    reply = server.ask(COMPLETIONS, n=4, cache_salt="choices", **request)
    texts, stats = [choice["text"] for choice in reply["choices"]], [choice["stats"] for choice in reply["choices"]]
    assert len(set(texts)) == 4
    assert texts[0] == server.ask(COMPLETIONS, **request)["choices"][0]["text"]
    assert [s["cached_tokens"] for s in stats] == [0, 199, 199, 199]
    assert reply["stats"] == stats[0]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (800, 48)
    events = server.stream(COMPLETIONS, n=4, **request)
    assert [joined(events, "text", index) for index in range(4)] == texts


def test_without_a_seed_each_request_gets_a_random_one_that_reproduces_it(server):
    request = {"prompt": "Hi", "n_predict": 24, "ignore_eos": True, "temperature": 2}
    first, second = (server.ask("/completion", **request) for _ in range(2))
    assert first["content"] != second["content"]
    assert (
        server.ask("/completion", seed=first["generation_settings"]["seed"], **request)["content"] == first["content"]
    )


def test_a_prompt_may_be_text_ids_or_a_list(server):
    def texts(prompt):
        return [choice["text"] for choice in server.ask(COMPLETIONS, prompt=prompt, **SHORT)["choices"]]

    one, two = texts("one") + texts("two")
    ids = server.ask("/tokenize", content="one")["tokens"]
    assert one != two
    assert texts(ids) == texts(["on", ids[-1]]) == [one]
    assert texts(["two", "one"]) == texts(["two", ids]) == [two, one]
    assert [result["content"] for result in server.ask("/completion", prompt=["one", "two"], **SHORT)] == [one, two]


def test_echo_with_logprobs_covers_the_whole_prompt_on_a_warm_cache(server):
    prompt = "größer than the rest, " * 4
    request = {"prompt": prompt, "echo": True, "logprobs": 2, **SHORT}
    cold, warm = (server.ask(COMPLETIONS, **request) for _ in range(2))
    assert warm["choices"] == cold["choices"]
    logprobs, count = warm["choices"][0]["logprobs"], warm["usage"]["prompt_tokens"]
    assert {len(column) for column in logprobs.values()} == {count + 12}
    assert logprobs["token_logprobs"][0] is None and logprobs["top_logprobs"][0] is None
    for token, logprob, top in list(zip(*list(logprobs.values())[:3], strict=True))[1:]:
        assert top[token] == logprob < 0
    for token, offset in zip(logprobs["tokens"][:count], logprobs["text_offset"], strict=False):
        assert token.startswith("bytes:\\x") or prompt[offset:].startswith(token)
    assert logprobs["text_offset"][count] == len(prompt)

    plain = server.ask(COMPLETIONS, prompt=prompt, **SHORT)["choices"][0]["text"]
    assert warm["choices"][0]["text"] == joined(server.stream(COMPLETIONS, **request), "text") == prompt + plain
    scored = server.ask(COMPLETIONS, **request | {"max_tokens": 0})["choices"][0]
    assert (scored["text"], scored["logprobs"]["token_logprobs"]) == (prompt, logprobs["token_logprobs"][:count])


def test_completion_has_llama_servers_shape(server):
    request = {"prompt": "Hi", "n_predict": 6, "n_probs": 2, "ignore_eos": True, "temperature": 0}
    result = server.ask("/completion", return_tokens=True, **request)
    assert (result["stop"], result["stop_type"], result["tokens_predicted"], result["prompt"]) == (
        True,
        "limit",
        6,
        "Hi",
    )
    assert [entry["id"] for entry in result["completion_probabilities"]] == result["tokens"]
    for entry in result["completion_probabilities"]:
        assert len(entry["top_logprobs"]) == 2
        assert entry["top_logprobs"][0] == {key: entry[key] for key in ("id", "token", "bytes", "logprob")}
    assert server.ask("/detokenize", tokens=result["tokens"])["content"] == result["content"]
    assert server.ask("/completion", **request)["tokens"] == []

    events = server.stream("/completion", **request)
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    assert [token for event in events for token in event["tokens"]] == result["tokens"]
    assert "".join(event["content"] for event in events) == result["content"]
    assert events[-1]["stats"]["generated_tokens"] == 6


def test_a_rendered_chat_sent_as_text_gets_no_second_bos(tmp_path):
    model = tiny_models.write_model(tmp_path, chat_template="{{ bos_token }}" + tiny_models.CHAT_TEMPLATE)
    tiny_models.edit_json(model / "tokenizer_config.json", bos_token="<|endoftext|>", add_bos_token=True)
    with Server(model) as server:
        text = server.ask("/apply-template", messages=HELLO)["prompt"]
        chat = server.ask(CHAT, messages=HELLO, **SHORT)
        for prompt in (text, text.removeprefix("<|endoftext|>"), [text[:-1], 10]):
            result = server.ask("/completion", prompt=prompt, **SHORT)
            assert result["tokens_evaluated"] == chat["usage"]["prompt_tokens"]
            assert result["content"] == chat["choices"][0]["message"]["content"]


def test_the_rows_that_pad_a_vocabulary_have_no_text(tmp_path):
    folder = tiny_models.write_model(tmp_path, "qwen3", vocab_size=VOCAB_SIZE + 15, tie_word_embeddings=True)
    padding = VOCAB_SIZE + 14
    for model in (folder, convert(folder, tmp_path / "model.gguf")):
        with Server(model) as server:
            result = server.ask("/completion", prompt="Hi", n_predict=2, n_probs=1, logit_bias=[[padding, 100]])
            assert [(entry["id"], entry["token"]) for entry in result["completion_probabilities"]] == [
                (padding, "")
            ] * 2
            assert result["content"] == server.ask("/detokenize", tokens=[padding])["content"] == ""


def test_tokenize_and_detokenize(server):
    assert server.ask("/tokenize", content="a<|im_end|>")["tokens"] == [97, IM_END]
    assert IM_END not in server.ask("/tokenize", content="<|im_end|>", parse_special=False)["tokens"]
    pieces = server.ask("/tokenize", content="aé\0", with_pieces=True)["tokens"]
    assert [piece["piece"] for piece in pieces] == ["a", [0xC3], [0xA9], "\0"]
    assert server.ask("/detokenize", tokens=[piece["id"] for piece in pieces])["content"] == "aé\0"
    assert server.ask("/detokenize", tokens=[]) == {"content": ""}
    assert server.send("/detokenize", {"tokens": [VOCAB_SIZE]}).refusal(400)["param"] == "tokens"


def test_models_props_and_health(server):
    assert [model["id"] for model in server.send("/v1/models").json["data"]] == ["tiny"]
    props = server.send("/props").json
    assert (props["default_generation_settings"]["n_ctx"], props["total_slots"]) == (4096, 16)
    assert (props["chat_template"], props["eos_token"]) == (tiny_models.CHAT_TEMPLATE, "<|im_end|>")
    assert server.send("/health?probe=1").json == {"status": "ok"}
    assert "/v1/nothing" in server.send("/v1/nothing", {}).refusal(404)["message"]
    assert "takes POST" in server.send(CHAT).refusal(405)["message"]


def test_metrics_count_tokens_hits_and_times(server):
    before = server.metrics()
    for _ in range(2):
        server.ask(COMPLETIONS, prompt=[7] * 50, cache_salt="metrics", **SHORT)
    after = server.metrics()
    expected = {"prompt_tokens_total": 100, "cached_tokens_total": 49, "generated_tokens_total": 24}
    expected |= {"cache_hits_total": 1, 'requests_total{finish_reason="length"}': 2}
    expected |= {"time_to_first_token_seconds_count": 2, "inter_token_seconds_count": 22}
    assert {name: after[name] - before[name] for name in expected} == expected
    buckets = [count for name, count in after.items() if name.startswith("inter_token_seconds_bucket")]
    assert buckets == sorted(buckets) and buckets[-1] == after["inter_token_seconds_count"]
    assert 0 < after["kv_tokens_cached"] <= after["kv_tokens"] == 16384


def test_reasoning_comes_apart_and_a_lone_continuation_byte_is_replaced(scripted):
    choice = scripted.ask(CHAT, messages=HELLO)["choices"][0]
    assert choice["message"] == {"role": "assistant", "reasoning_content": "hm", "content": ANSWER}
    assert choice["finish_reason"] == "stop"
    events = scripted.stream(CHAT, messages=HELLO)
    assert (joined(events, "reasoning_content"), joined(events, "content")) == ("hm", ANSWER)


@pytest.mark.parametrize("field", [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}])
def test_thinking_can_be_switched_off(scripted, field):
    assert scripted.ask(CHAT, messages=HELLO, **field)["choices"][0]["message"] == {
        "role": "assistant",
        "content": ANSWER,
    }


def test_the_start_of_a_stop_string_is_never_sent(scripted):
    events = scripted.stream(CHAT, messages=HELLO, stop=["never", "Fri Sat"])
    assert (joined(events, "content"), events[-2]["choices"][0]["finish_reason"]) == ("Ok,", "stop")
    assert joined(scripted.stream(CHAT, messages=HELLO, stop="Fri Sun"), "content") == ANSWER
    result = scripted.ask("/completion", prompt="O", stop=["", "never", "Fri Sat"])
    assert (result["content"], result["stop_type"], result["stopping_word"]) == ("k,", "word", "Fri Sat")


def test_logit_bias_in_both_spellings(scripted):
    assert scripted.ask("/completion", prompt="O", n_predict=2, logit_bias={"90": 1000})["content"] == "ZZ"
    assert scripted.ask("/completion", prompt="O", n_predict=1, logit_bias=[[107, False]])["content"] != "k"


def test_developer_is_system_where_the_template_lacks_it(server):
    def render(role):
        return server.ask("/apply-template", messages=[{"role": role, "content": "Be brief."}, *HELLO])["prompt"]

    assert render("developer") == render("system")
    assert render("system").startswith("<|im_start|>system\nBe brief.")


def test_null_is_absent_and_fields_that_do_not_shape_the_answer_are_ignored(server):
    names = """model n stream stream_options stop seed top_p top_k min_p repeat_penalty presence_penalty logit_bias
        frequency_penalty logprobs top_logprobs tools tool_choice response_format max_completion_tokens cache_prompt
        cache_salt chat_template_kwargs grammar mirostat audio modalities reasoning_effort"""
    idle = {"user": "u", "metadata": {"a": 1}, "store": True, "unheard_of": [1], "model": "any", "mirostat": 0}
    idle |= {"grammar": "", "response_format": {"type": "text"}, "tools": [{"type": "web_search"}], "top_k": -1}
    order = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
    idle |= {"samplers": order, "reasoning_format": "auto"}
    expected = server.ask(CHAT, messages=HELLO, **SHORT)["choices"]
    assert server.ask(CHAT, messages=HELLO, **SHORT, **dict.fromkeys(names.split()))["choices"] == expected
    assert server.ask(CHAT, messages=HELLO, **SHORT, **idle)["choices"] == expected
    assert "left out the tool 'web_search'" in server.log

    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "4"}]
    absent = server.ask(CHAT, messages=history, **SHORT)["choices"]
    history[1]["content"] = None
    assert server.ask(CHAT, messages=history, **SHORT)["choices"] == absent


BAD_FIELDS = [
    *[(CHAT, "temperature", value) for value in ("hot", -1, [1])],
    *[(CHAT, "max_tokens", value) for value in ("2", 1.5, -2, True)],
    *[(CHAT, "messages", value) for value in (None, [], "Hello")],
    *[(CHAT, "n", value) for value in (0, 100000)],
    *[(CHAT, "stop", value) for value in (5, [5], ["a"] * 257)],
    *[(CHAT, "logit_bias", value) for value in ({"word": 1}, {str(VOCAB_SIZE): 1}, {"1": "up"}, [[1]])],
    (CHAT, "top_p", 1.5),
    (CHAT, "seed", "one"),
    (CHAT, "stream", "yes"),
    (CHAT, "model", 7),
    (CHAT, "top_logprobs", 2),
    (CHAT, "cache_salt", 1),
    (CHAT, "stream_options", {"include_usage": 1}),
    (CHAT, "grammar", ["a"]),
    (CHAT, "mirostat", 2),
    (CHAT, "samplers", ["top_k", "temperature"]),
    (CHAT, "samplers", ["penalties", "temperature", "top_k", "top_p", "min_p"]),
    (CHAT, "reasoning_format", "none"),
    *[(CHAT, "response_format", value) for value in ({"type": "yaml"}, {"type": "json_schema"}, {"schema": {}})],
    *[(CHAT, "tools", value) for value in ({}, [1], [{"type": "function"}], [{"type": "custom"}])],
    *[(CHAT, "prediction", value) for value in ("text", {"type": "content"}, {"content": [{"text": 1}]})],
    (CHAT, "tool_choice", 1),
    (CHAT, "functions", [{"name": "f"}]),
    (CHAT, "reasoning_budget_tokens", "few"),
    (CHAT, "thinking", {"type": "deep"}),
    ("/completion", "json_schema", "{}"),
    (CHAT, "modalities", ["text", "audio"]),
    *[(COMPLETIONS, "prompt", value) for value in (None, [], 5, [1, -1], [VOCAB_SIZE], [[1], {}])],
    (COMPLETIONS, "logprobs", 101),
    (COMPLETIONS, "best_of", 3),
    (COMPLETIONS, "suffix", "end"),
    ("/completion", "n_probs", "3"),
    ("/tokenize", "content", 5),
]
BAD_BODIES = [b"", b"{", b'{"messages": [}', b"[]", b'{"messages": "\xff"}']


def test_bad_requests_are_told_their_field_and_disturb_no_other(server):
    def good(_):
        return server.ask(CHAT, messages=HELLO, logprobs=True, **SHORT | {"max_tokens": 300})["choices"]

    def bad(_):
        for path, field, value in BAD_FIELDS:
            error = server.send(path, {"messages": HELLO, "prompt": "Hi", **SHORT, field: value}).refusal(400)
            assert error["param"].startswith(field) and f"'{field}" in error["message"], (field, value, error)
        for body in BAD_BODIES:
            assert "JSON" in server.send(CHAT, body).refusal(400)["message"]

    alone = good(0)
    assert at_once(lambda task: task(0), [bad, good, good, good])[1:] == [alone] * 3


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, "image"),
        ({"role": "user", "content": 5}, "content"),
        ({"content": "Hello"}, "role"),
    ],
)
def test_a_bad_message_is_named(server, message, words):
    assert re.search(words, server.send(CHAT, {"messages": [message], **SHORT}).refusal(400)["message"])
