"""A field that shapes the answer on some other server or route is honoured or refused by name, on every route."""

import json
import re

import pytest
import tiny_models
from harness import paceline
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server, write_scripted_model
from tiny_models import IM_END, VOCAB_SIZE

LLAMA = "/completion"
CHATS, TEXTS = {CHAT, MESSAGES, RESPONSES}, {COMPLETIONS, LLAMA}
PROMPTS = {
    CHAT: {"messages": HELLO},
    MESSAGES: {"messages": HELLO},
    RESPONSES: {"input": "Hello"},
    COMPLETIONS: {"prompt": "Hello\n"},
    LLAMA: {"prompt": "Hello\n"},
}
SCRIPT = "abcdefgh"
SEVEN = {"const": "seven"}
WRAPPED = {"name": "answer", "strict": True, "schema": SEVEN}
FORMAT = {"type": "json_schema", "schema": SEVEN}
ODD = 'a "b" \\ é\n'

# The fields, and the text that they make of a reply that would be SCRIPT.
HONOURED = [
    *[({name: SEVEN}, '"seven"') for name in ("guided_json", "json_schema", "format")],
    ({"guided_json": json.dumps(SEVEN)}, '"seven"'),
    *[({name: WRAPPED}, '"seven"') for name in ("guided_json", "json_schema")],
    ({"json_schema": {"type": "json_schema", "json_schema": WRAPPED}}, '"seven"'),
    ({"json_schema": {"const": "seven", "name": "x", "schema": {"const": 8}}}, '"seven"'),
    *[({name: FORMAT}, '"seven"') for name in ("response_format", "output_format")],
    *[({name: {"format": FORMAT}}, '"seven"') for name in ("text", "output_config")],
    ({"structured_outputs": {"json": SEVEN, "regex": None, "disable_any_whitespace": False}}, '"seven"'),
    ({"guided_json": SEVEN, "response_format": FORMAT}, '"seven"'),
    *[({name: 'root ::= "ab" [x]'}, "abx") for name in ("guided_grammar", "grammar", "ebnf")],
    ({"structured_outputs": {"grammar": 'root ::= "x"'}}, "x"),
    *[({name: r"z|[a-c]{3}é"}, "abcé") for name in ("guided_regex", "regex")],
    ({"structured_outputs": {"regex": "^a(?=b).$"}}, "ab"),
    ({"guided_choice": ["no", "abcd", "yes"]}, "abcd"),
    ({"structured_outputs": {"choice": [ODD]}}, ODD.strip()),
    ({"stop_token_ids": [ord("z"), ord("d")]}, "abc"),
    ({"stop_token_ids": [ord("d")], "ignore_eos": True, "min_tokens": 3}, "abc"),
    ({"stop_sequences": ["d"]}, "abc"),
    *[({"stop": [one], "stop_sequences": [other]}, "ab") for one, other in ("cf", "fc")],
    ({"stop": ["b", "cd", "f"], "min_tokens": 3}, "ab"),
    ({"stop": ["b", "cd", "f"], "min_tokens": 4}, "abcde"),
    *[({name: 2}, "ab") for name in ("max_output_tokens", "max_new_tokens", "num_predict")],
]

TOOL = {"type": "function", "function": {"name": "f"}}
# The field, a value that asks for something, one that does not, and the routes that read it.
REFUSED = [
    ("system", "Be brief.", "", {MESSAGES}),
    ("instructions", "Be brief.", "", {RESPONSES}),
    ("prompt", {"id": "stored"}, None, PROMPTS.keys() - {RESPONSES}),
    ("previous_response_id", "resp_1", None, set()),
    ("context_management", {"edits": [{"type": "clear_tool_uses_20250919"}]}, {}, set()),
    ("tools", [TOOL], [], CHATS),
    ("web_search_options", {}, None, set()),
    ("mcp_servers", [{"name": "m"}], [], set()),
    ("tool_choice", "required", "auto", CHATS),
    ("functions", [{"name": "f"}], [], set()),
    ("chat_template_kwargs", {"a": 1}, {}, CHATS),
    ("enable_thinking", False, None, CHATS),
    ("think", False, None, CHATS),
    ("reasoning_effort", "low", None, CHATS),
    ("reasoning_budget", 0, -1, CHATS),
    ("chat_template", "{{ 1 }}", "", set()),
    ("documents", [{"text": "a"}], [], set()),
    ("raw", True, False, TEXTS),
    ("add_special_tokens", True, None, TEXTS),
    ("add_special_tokens", False, None, CHATS),
    ("parse_tool_calls", False, True, {COMPLETIONS, "/completion"}),
    ("suffix", "end", "", set()),
    ("images", ["AAAA"], [], set()),
    ("truncate_prompt_tokens", 2, -1, set()),
    ("extra_body", {"top_k": 1}, {}, set()),
    ("options", {"num_ctx": 99, "temperature": 0}, {"num_ctx": 99, "seed": None}, set()),
    ("structured_outputs", {"structural_tag": "{}"}, {"json_object": False}, set()),
    ("structured_outputs", {"regex": "a", "whitespace_pattern": " ?"}, {}, set()),
    ("mirostat", 2, 0, set()),
    ("tfs_z", 0.9, 1, set()),
    ("xtc_probability", 0.5, 0, set()),
    ("adaptive_target", 0, -1, set()),
    ("use_beam_search", True, False, set()),
    ("length_penalty", 2, 1.0, set()),
    ("best_of", 3, 1, set()),
    ("bad_words", ["abc"], [], set()),
    ("allowed_token_ids", [5], [], set()),
    ("logits_processors", ["mine"], [], set()),
    ("lora_path", "adapter", "", set()),
    ("stop_regex", "c.", [], set()),
    ("include_stop_str_in_output", True, False, set()),
    ("skip_special_tokens", False, True, set()),
    ("modalities", ["text", "audio"], ["text"], set()),
    ("echo", True, False, {COMPLETIONS}),
    ("include_reasoning", False, True, TEXTS),
    ("logprobs", 2, False, {CHAT, COMPLETIONS}),
    ("top_logprobs", 2, 0, {CHAT}),
    ("n_probs", 2, 0, {LLAMA}),
    ("prompt_logprobs", 0, None, set()),
    ("return_token_ids", True, False, set()),
    # These are honoured, but not with such a value.
    ("guided_regex", r"(a)\1", "", set()),
    ("guided_regex", "a)(b", "", set()),
    ("guided_regex", "[^\\s\\S]", "", set()),
    ("guided_grammar", 'start: "lark"', "", set()),
    ("guided_json", {"contains": {}}, "", set()),
    ("guided_json", "{broken", None, set()),
    ("guided_choice", [1], [], set()),
    ("format", "yaml", "", set()),
    ("response_format", {"type": "json_object", "json_schema": SEVEN}, {}, set()),
    ("stop_token_ids", [VOCAB_SIZE], [], set()),
    ("stop_token_ids", [5] * 257, [], set()),
    ("min_tokens", 31, 0, set()),
    ("repetition_penalty", 0, 1, set()),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    script = [*b"\n", *SCRIPT.encode(), IM_END]
    return write_scripted_model(tmp_path_factory.mktemp("scripted"), script, tiny_models.CHAT_TEMPLATE)


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "--temp", 0) as server:
        yield server


def body_of(route, fields):
    return PROMPTS[route] | {"max_tokens": 30} | fields


def text_of(server, route, fields):
    reply = server.ask(route, **body_of(route, fields))
    if route in (CHAT, COMPLETIONS):
        return reply["choices"][0]["text"] if route == COMPLETIONS else reply["choices"][0]["message"]["content"]
    return reply["content"] if route == LLAMA else reply.get("output", [reply])[0]["content"][0]["text"]


def refusal_of(server, route, body):
    reply = server.send(route, body)
    assert reply.status == 400, (route, body, reply.text)
    return reply.json["error"]["message"]


@pytest.mark.parametrize("route", PROMPTS)
def test_what_is_honoured_changes_the_reply(server, route):
    assert text_of(server, route, {}) == SCRIPT
    for fields, text in HONOURED:
        assert text_of(server, route, fields).strip() == text, fields
    closing = {"logit_bias": {ord("}"): 200, ord("{"): 100}}
    for fields in ({"format": "json"}, {"structured_outputs": {"json_object": True}}):
        assert json.loads(text_of(server, route, fields | closing)) == {}


@pytest.mark.parametrize("route", PROMPTS)
def test_the_rest_is_refused_by_name_unless_it_is_off(server, route):
    for name, value, off, readers in REFUSED:
        if route not in readers:
            assert refusal_of(server, route, body_of(route, {name: value})).startswith(f"'{name}")
            assert text_of(server, route, {name: off}) == SCRIPT, name


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_regex": "a", "guided_choice": ["a"]},
        {"guided_json": SEVEN, "json_schema": {"const": 8}},
        {"repeat_penalty": 1, "repetition_penalty": 1.2},
    ],
)
def test_fields_that_contradict_each_other_are_both_named(server, fields):
    message = refusal_of(server, CHAT, body_of(CHAT, fields))
    assert all(f"'{name}'" in message for name in fields)


def test_routes_that_only_render_refuse_only_what_shapes_the_prompt(server):
    for route, name in [("/apply-template", "system"), (MESSAGES + "/count_tokens", "instructions")]:
        assert name in refusal_of(server, route, {"messages": HELLO, name: "Be brief."})
        server.ask(route, messages=HELLO, bad_words=["a"])


@pytest.mark.parametrize(
    ("route", "fields", "path"),
    [
        (CHAT, {"messages": [HELLO[0] | {"images": ["AAAA"]}]}, "messages[0].images"),
        (CHAT, {"messages": [*HELLO, {"role": "assistant", "content": "a", "prefix": True}]}, "messages[1].prefix"),
        (MESSAGES, {"messages": [{"role": "assistant", "content": "", "tool_calls": [TOOL]}]}, "[0].tool_calls"),
        (RESPONSES, {"input": [{"role": "assistant", "content": "", "tool_calls": [TOOL]}]}, "input[0].tool_calls"),
        (MESSAGES, {"tools": [TOOL]}, "tools[0].function"),
        (MESSAGES, {"tools": [{"type": "function", "name": "f"}]}, "tools[0].type"),
        (CHAT, {"tools": [{"function": {"name": "f", "input_schema": SEVEN}}]}, "tools[0].function.input_schema"),
        (CHAT, {"tools": [{"type": "namespace", "name": "n", "tools": []}]}, "tools[0].type"),
        (RESPONSES, {"tools": [{"type": "function", "name": "f", "input_schema": SEVEN}]}, "tools[0].input_schema"),
        (RESPONSES, {"include": ["message.output_text.logprobs"]}, "include"),
    ],
)
def test_a_part_in_another_dialects_form_is_named(server, route, fields, path):
    assert path in refusal_of(server, route, body_of(route, fields))


@pytest.mark.parametrize("route", sorted(CHATS))
def test_every_chat_route_takes_the_switches_of_the_prompt(server, route):
    begun = {"input" if route == RESPONSES else "messages": [*HELLO, {"role": "assistant", "content": "abc"}]}
    assert text_of(server, route, begun | {"continue_final_message": True}) == "defgh"
    assert text_of(server, route, begun | {"continue_final_message": False}) == SCRIPT


@pytest.mark.parametrize("route", sorted(CHATS))
def test_the_reply_says_that_a_providers_tool_was_left_out(server, route):
    assert "warning" not in server.ask(route, **body_of(route, {}))
    assert "left out of 'tools'" in server.ask(route, **body_of(route, {"tools": [{"type": "web_search"}]}))["warning"]


def test_a_tools_examples_reach_the_prompt(server):
    def count(**more):
        tools = [{"name": "f", "input_schema": {}} | more]
        return server.ask(MESSAGES + "/count_tokens", messages=HELLO, tools=tools)["input_tokens"]

    spelled_out = count(description='Adds\nExamples of its input: [{"a": 1}]')
    assert count(description="Adds", input_examples=[{"a": 1}]) == spelled_out


def test_a_custom_tools_regular_expression_is_enforced(server):
    tool = {"type": "custom", "name": "f", "format": {"type": "grammar", "syntax": "regex", "definition": "xy|zw"}}
    fields = {"tools": [tool], "tool_choice": {"type": "custom", "name": "f"}, "max_tokens": 2000}
    reply = server.ask(RESPONSES, **body_of(RESPONSES, fields))
    assert [item["input"] for item in reply["output"]] in (["xy"], ["zw"]), reply["usage"]


def test_a_custom_tools_grammar_that_cannot_be_enforced_is_named(server):
    def send(syntax, definition):
        tool = {
            "type": "custom",
            "name": "f",
            "format": {"type": "grammar", "syntax": syntax, "definition": definition},
        }
        return server.send(RESPONSES, {"input": "Go", "tools": [tool], "max_output_tokens": 1})

    assert "input.pattern: flags" in send("regex", "(?i)abc").refusal(400)["message"]
    assert "Lark" in send("lark", "start: /.+/").json["warning"]


def test_other_dialects_of_regular_expressions_are_honoured_or_refused(server):
    def send(pattern):
        return server.send(COMPLETIONS, {"prompt": "a", "guided_regex": pattern, "seed": 1})

    assert re.fullmatch(r"\d{,2}x", send(r"\d{,2}x").json["choices"][0]["text"])
    assert all("cannot be enforced" in send(p).refusal(400)["message"] for p in ("[[:digit:]]{3}", "[a-c&&[^a]]"))


def test_verbosity_is_asked_for_in_words(server):
    def prompt(**fields):
        messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
        return server.ask("/apply-template", messages=messages, **fields)["prompt"]

    assert re.search("Be kind.*short.*Hi", prompt(verbosity="low"), re.S) and prompt(verbosity="medium") == prompt()
    assert "detail" in prompt(text={"verbosity": "high"})
    assert server.send(COMPLETIONS, {"prompt": "a", "verbosity": "low"}).refusal(400)["param"] == "verbosity"


def test_min_tokens_bans_every_ending_until_it_is_reached(server):
    def tokens(**fields):
        return server.ask(LLAMA, **body_of(LLAMA, fields), return_tokens=True)["tokens"]

    whole = [*SCRIPT.encode(), IM_END]
    assert tokens(min_tokens=len(SCRIPT)) == whole
    assert tokens(min_tokens=len(SCRIPT) + 1)[: len(whole)] == tokens(ignore_eos=True)[: len(whole)] != whole
    assert tokens(min_new_tokens=4, stop_token_ids=[ord("d")])[:4] == tokens(logit_bias=[[ord("d"), False]])[:4]
    assert text_of(server, LLAMA, {"min_tokens": 20, "guided_choice": ["ab", "no"]}) == "ab"


def test_drafts_and_fill_change_none_of_them(tmp_path):
    model = tiny_models.write_model(tmp_path)
    pattern = r"(\d{3}-[a-f]+ said: yes, )+"
    eager = {"logit_bias": [[IM_END, 6], [5, 6]], "stop_token_ids": [5], "min_tokens": 20, "repetition_penalty": 1.1}
    requests = [eager, eager | {"guided_regex": pattern}]
    results = []
    for flags in (["--draft", "off", "--fill", "off"], ["-md", model, "--draft-depth", 4]):
        with Server(model, *flags) as server:
            settings = {"prompt": "Hi", "n_predict": 400, "temperature": 1, "return_tokens": True, "n": 6, "seed": 1}
            replies = [reply for each in requests for reply in server.ask(LLAMA, **settings, **each)]
            results.append([reply["tokens"] for reply in replies])
    assert results[0] == results[1]
    assert any(reply["timings"].get("draft_n_accepted") for reply in replies)
    assert all(len(tokens) > 20 and tokens[-1] in (5, IM_END) for tokens in results[0][:6])
    ended = [reply["content"] for reply in replies[6:] if reply["stop_type"] == "eos"]
    assert ended and all(re.fullmatch(pattern, text) for text in ended)


def test_the_command_line_takes_a_wrapped_schema(model, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(WRAPPED))
    result = paceline("run", "-m", model, "-t", 1, "--temp", 0, "--schema", tmp_path / "schema.json", "Hello")
    assert json.loads(result.stdout) == "seven"
