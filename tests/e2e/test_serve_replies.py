"""What a model wants to say reaches the client: replies of scripted models, whole and streamed."""

import json
from pathlib import Path

import pytest
import tiny_models
from agents import MessagesAgent
from harness import failure, paceline
from reciting import Reciter
from serving import CHAT, HELLO, MESSAGES, RESPONSES, Server
from template_oracle import ours

TEXT = {"type": "string"}
SEARCH = {"query": TEXT, "lang": TEXT, "page": {"type": "integer"}}
LS = {"all": {"type": "boolean"}, "under": {"type": ["string", "null"]}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties} | more}}
    for name, properties, more in [("search", SEARCH, {"required": ["query"]}), ("ls", LS, {})]
]
FOUND = {"page": 2, "query": "cats", "lang": "en"}
PERSON = {"type": "object", "properties": {"name": TEXT, "age": {"type": "integer"}}, "required": ["name", "age"]}


def template_of(form):
    return (Path(__file__).parent / "templates" / f"calls_{form}.jinja").read_text()


def xml(name, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<function={name}>\n{parameters}</function>\n</tool_call>"


def hermes(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def begun(content, **more):
    return {"messages": [{"role": "assistant", "content": content} | more], "continue_final_message": True}


# The request beside its first message, what the model wants to say, and the reasoning, content and calls that arrive.
OFFER = {"tools": TOOLS}
ANY_JSON, BOGUS = {"json_schema": {"type": "object"}}, {"name": "search", "arguments": {"bogus": 1}}
EITHER = {
    "ids": {"anyOf": [TEXT, {"type": "array", "items": TEXT}]},
    "n": {"anyOf": [TEXT, {"type": "integer", "minimum": 10}]},
}
PUT = {"name": "put", "parameters": {"properties": EITHER, "additionalProperties": {"type": "integer"}}}
UNIONS = {"tools": [{"type": "function", "function": PUT}]}
CASES = {
    "json": [
        (OFFER, hermes("search", FOUND), ("", "", [("search", FOUND)])),
        (OFFER, "<think>I will list.\n" + hermes("ls", {}), ("I will list.", "", [("ls", {})])),
        (OFFER | {"tool_choice": "required"}, "<think>So " + hermes("ls", {}), ("So", "", [("ls", {})])),
        (OFFER, "<think>Use <tool_call> tags?</think>No.", ("Use <tool_call> tags?", "No.", [])),
        ({"stop": ["Done"]}, "<think>Done soon.</think>All is Done now", ("Done soon.", "All is ", [])),
        ({"stop": ["\n"]}, "<think>\na\nb\n</think>\n\nOne\nTwo", ("a\nb", "One", [])),
        ({"stop": ["</think>"]}, "<think>a</think>b", ("a", "", [])),
        ({"json_schema": PERSON}, '\n{\n "name":"Ida", "age": 30 }\n', ("", '\n{\n "name":"Ida", "age": 30 }\n', [])),
        (OFFER | ANY_JSON, json.dumps(BOGUS), ("", json.dumps(BOGUS), [])),
        (OFFER | ANY_JSON, json.dumps(BOGUS | {"arguments": FOUND}), ("", "", [("search", FOUND)])),
        (OFFER | ANY_JSON, hermes("ls", {}), ("", "", [("ls", {})])),
        (begun("The capital is"), " Oslo <think>.", ("", " Oslo <think>.", [])),
        (begun("Wait.") | OFFER, hermes("ls", {}), ("", "", [("ls", {})])),
        (begun("<think>\nFirst"), " this.</think>Yes", (" this.", "Yes", [])),
        (begun("", reasoning_content="First"), " this.</think>Yes", (" this.", "Yes", [])),
        (begun('{"name": "I') | {"json_schema": PERSON}, 'da", "age": 30}', ("", 'da", "age": 30}', [])),
    ],
    "xml": [
        (OFFER, "<tool_call>\n" + xml("search", **FOUND), ("", "", [("search", FOUND)])),
        (
            UNIONS,
            xml("put", ids="[1, 2]", n=5, **{"a b": 1}),
            ("", "", [("put", {"ids": "[1, 2]", "n": "5", "a b": 1})]),
        ),
        (UNIONS, xml("put", ids='["a"]', n=15), ("", "", [("put", {"ids": ["a"], "n": 15})])),
        (OFFER, "</think>" + xml("ls"), ("", "", [("ls", {})])),
        (OFFER, "</think>" + xml("ls", all="false", under="null"), ("", "", [("ls", {"all": False, "under": None})])),
        (OFFER, "</think>" + xml("ls", all="False", under="None"), ("", "", [("ls", {"all": False, "under": None})])),
    ],
    "llama": [
        (OFFER, '{"name": "Oslo", "population": 700000}', ("", '{"name": "Oslo", "population": 700000}', [])),
        (OFFER, json.dumps({"name": "search", "parameters": FOUND}), ("", "", [("search", FOUND)])),
    ],
    "mistral": [
        ({}, "[THINK]Hm.[/THINK]Yes", ("Hm.", "Yes", [])),
        ({"stop": ["Hm"]}, "[THINK]Hm.[/THINK]Yes Hm", ("Hm.", "Yes ", [])),
        (OFFER | {"stop": ["lsd"]}, "Ok[TOOL_CALLS]ls[ARGS]{}", ("", "Ok", [("ls", {})])),
    ],
}
CONTROLS = ["<tool_call>", "</tool_call>", "[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"]


def teach(model, template, request, wanted):
    """Returns the request with a first message whose length puts the reply where the model knows none yet."""
    padding = "x" * (max(model.script, default=0) + 1)
    request = request | {"messages": [{"role": "user", "content": padding}, *request.get("messages", [])]}
    [prompt] = ours([{"template": template, "chat": request}])
    model.learn(prompt["text"], wanted)
    return request | {"temperature": 0}


def outcome(parts):
    """Of a whole message, or of a stream's deltas."""
    calls = []
    for call in (call["function"] for part in parts for call in part.get("tool_calls", [])):
        calls += [[call["name"], ""]] if "name" in call else []
        calls[-1][1] += call["arguments"]
    texts = ["".join(part.get(key) or "" for part in parts) for key in ("reasoning_content", "content")]
    return (*texts, [(name, json.loads(arguments)) for name, arguments in calls])


@pytest.mark.parametrize("tags", ["text", "control"])
@pytest.mark.parametrize("form", CASES)
def test_what_the_model_wants_arrives(form, tags, tmp_path):
    model = Reciter(tmp_path, template_of(form), tags, CONTROLS, positions=8192)
    requests = [teach(model, template_of(form), request, wanted) for request, wanted, _ in CASES[form]]
    with Server(model.write()) as server:
        for request, (_, wanted, expected) in zip(requests, CASES[form], strict=True):
            [choice] = server.ask(CHAT, **request)["choices"]
            assert outcome([choice["message"]]) == expected, wanted
            assert choice["finish_reason"] == ("tool_calls" if expected[2] else "stop"), wanted
            chunks = server.stream(CHAT, **request)[:-1]
            assert outcome([chunk["choices"][0]["delta"] for chunk in chunks]) == expected, wanted


def test_a_control_token_before_a_call_without_tags_does_not_free_its_arguments(tmp_path):
    model = Reciter(tmp_path, template_of("json"))
    request = teach(model, template_of("json"), OFFER, '<|im_start|>{"name": "ls", "arguments": {"all": oops}}')
    with Server(model.write()) as server:
        [call] = server.ask(CHAT, **request, max_tokens=60)["choices"][0]["message"]["tool_calls"]
    assert call["function"]["arguments"].startswith('{"all": ') and "oops" not in call["function"]["arguments"]


def test_a_last_assistant_message_is_continued_on_anthropics_route(tmp_path):
    model = Reciter(tmp_path, template_of("json"))
    request = teach(model, template_of("json"), begun("The answer is ("), "B).")
    with Server(model.write()) as server:
        client = MessagesAgent(server, []).client
        asked = {"model": "any", "messages": request["messages"], "max_tokens": 9, "extra_body": {"temperature": 0}}
        assert [block.text for block in client.messages.create(**asked).content] == ["B)."]
        with client.messages.stream(**asked) as stream:
            assert stream.get_final_text() == "B)."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tiny_models.write_model(tmp_path_factory.mktemp("model"), chat_template=template_of("mistral"))) as s:
        yield s


def test_a_reply_that_cannot_be_continued_is_refused(server):
    call = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    for change, words in [
        (begun("[") | {"json_schema": PERSON}, "cannot satisfy the schema"),
        (begun("b") | {"grammar": 'root ::= "a"+'}, "cannot satisfy the schema or grammar"),
        (begun("a", tool_calls=[call]), "tool calls cannot be continued"),
        (begun("a") | {"add_generation_prompt": True}, "add_generation_prompt"),
        (begun("[THINK]a") | {"enable_thinking": False}, "does not reason here"),
    ]:
        assert words in server.send(CHAT, change | {"messages": HELLO + change["messages"]}).refusal(400)["message"]


def test_a_call_that_was_cut_can_be_sent_back_in_every_dialect(server):
    cut = '{"path": "sr'
    call = {"id": "call_1", "type": "function", "function": {"name": "ls", "arguments": cut}}
    messages = [*HELLO, {"role": "assistant", "content": None, "tool_calls": [call]}, *HELLO]
    assert json.dumps(cut) in server.ask("/apply-template", messages=messages, tools=TOOLS)["prompt"]
    chat = server.ask(CHAT, messages=messages, max_tokens=1)
    items = [*HELLO, {"type": "function_call", "call_id": "call_1", "name": "ls", "arguments": cut}, *HELLO]
    response = server.ask(RESPONSES, input=items, max_output_tokens=1)
    assert response["usage"]["input_tokens"] == chat["usage"]["prompt_tokens"]


def test_a_picture_in_a_result_is_left_out_and_both_sides_are_told(server):
    url = "data:image/png;base64,AAAA"
    call = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    picture = {"type": "image_url", "image_url": {"url": url}}
    messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": "1", "content": [picture]}]
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    turns = [*HELLO, {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "ls", "input": {}}]}]
    turns += [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [block]}]}]
    items = [*HELLO, {"type": "function_call", "call_id": "1", "name": "ls", "arguments": "{}"}]
    items += [{"type": "function_call_output", "call_id": "1", "output": [{"type": "input_image", "image_url": url}]}]
    replies = [
        server.ask(CHAT, messages=messages, max_tokens=1),
        server.stream(CHAT, messages=messages, max_tokens=1)[-2],
        server.ask(MESSAGES, messages=turns, max_tokens=1),
        server.ask(RESPONSES, input=items, max_output_tokens=1),
    ]
    assert all(reply["warning"].startswith("1 picture was left out") for reply in replies)
    assert len({reply["stats"]["prompt_tokens"] for reply in replies}) == 1
    assert "picture was left out" in server.ask("/apply-template", messages=messages)["prompt"]
    assert "warning" not in server.ask(CHAT, messages=HELLO, max_tokens=1)


def test_the_format_is_named_and_can_be_chosen(server, tmp_path):
    assert server.send("/props").json["tool_format"] == "mistral"
    folder = tiny_models.write_model(tmp_path, chat_template=template_of("json"))
    assert "tool format    json\n" in paceline("inspect", "-m", folder).stdout
    assert (
        json.loads(paceline("inspect", "-m", folder, "--json", "--tool-format", "glm").stdout)["tool_format"] == "glm"
    )
    with Server(folder, "--tool-format", "xml") as chosen:
        assert chosen.send("/props").json["tool_format"] == "xml"
        call = {"id": "1", "type": "function", "function": {"name": "ls", "arguments": '{"all": true}'}}
        messages = [*HELLO, {"role": "assistant", "tool_calls": [call]}]
        prompt = chosen.ask("/apply-template", messages=messages, tools=TOOLS)["prompt"]
        assert xml("ls", all="true") in prompt and "<function=" in prompt.partition("Hello")[0]
    assert 'no tool format "yaml"; the formats are json, xml, ' in failure(
        "inspect", "-m", folder, "--tool-format", "yaml"
    )
