"""/v1/messages and /v1/responses: what they make of a request, and how they end."""

import json
from pathlib import Path

import anthropic
import pytest
import tiny_models
from agents import MessagesAgent, ResponsesAgent, conforms
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter
from reciting import Reciter
from serving import CHAT, HELLO, MESSAGES, RESPONSES, Server, events_of, write_long_model
from template_oracle import their_chat

TEMPLATES = Path(__file__).parent / "templates"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"type": "function", "function": {"name": "read", "description": "Reads", "parameters": SCHEMA}}
ASKING = {CHAT: {"messages": HELLO}, MESSAGES: {"messages": HELLO}, RESPONSES: {"input": "Hello"}}


@pytest.fixture(scope="module")
def reciting(tmp_path_factory):
    template = (TEMPLATES / "calls_json.jinja").read_text()
    model = Reciter(tmp_path_factory.mktemp("reciting"), template)
    model.learn(their_chat(template, {"messages": HELLO})["text"], "<think>\nhm\n</think>\n\nOk, Fri Sat")
    with Server(model.write(), "--temp", 0) as server:
        yield server


@pytest.fixture(scope="module", params=["calls_json", "calls_xml"])
def server(request, tmp_path_factory):
    template = (TEMPLATES / f"{request.param}.jinja").read_text()
    with Server(tiny_models.write_model(tmp_path_factory.mktemp("random"), chat_template=template)) as server:
        yield server


def assert_same_prompt(server, path, request, chat):
    """After the chat completion, the other request finds all of its prompt cached."""
    settings = {"max_tokens": 1, "cache_salt": json.dumps(request)}
    length = server.ask(CHAT, **chat, **settings)["stats"]["prompt_tokens"]
    stats = server.ask(path, **request | settings)["stats"]
    assert (stats["prompt_tokens"], stats["cached_tokens"]) == (length, length - 1)


def calling(name, **arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def test_a_billing_header_leaves_the_rest_cached_on_every_route(server):
    def parts(*texts):
        return [{"type": "text", "text": text} for text in texts]

    header, brief = (
        "x-anthropic-billing-header: cc_version=2.1; cch={};".format,
        {"role": "system", "content": "Be brief"},
    )
    requests = [
        (CHAT, {"messages": [{"role": "system", "content": parts(header(1), "Be brief")}, *HELLO]}),
        (CHAT, {"messages": [{"role": "system", "content": parts(header(2))}, brief, *HELLO]}),
        (CHAT, {"messages": [{"role": "system", "content": header(3)}, brief, *HELLO]}),
        (RESPONSES, {"instructions": header(4), "input": [brief, *HELLO]}),
    ]
    for path, request in requests:
        assert_same_prompt(server, path, request, {"messages": [brief, *HELLO]})
    for role, content in [("user", header(5)), ("system", header(6) + "\nBe brief")]:
        messages = [{"role": role, "content": content}, *HELLO]
        assert content in server.ask("/apply-template", messages=messages)["prompt"]


@pytest.mark.parametrize("path", ASKING)
def test_enable_thinking_at_the_top_level(tmp_path, path):
    template = tiny_models.CHAT_TEMPLATE + "{{ '<think></think>' if enable_thinking is false else '<think>' }}"
    loop = {"logit_bias": {"97": 50}, "max_tokens": 3}
    with Server(tiny_models.write_model(tmp_path, chat_template=template)) as server:
        for value in [False, True]:
            inner = {"chat_template_kwargs": {"enable_thinking": value}}
            for fields in [{}, inner, {"reasoning_effort": "none"}]:
                request = ASKING[path] | fields | {"enable_thinking": value}
                assert_same_prompt(server, path, request, {"messages": HELLO} | inner)
            reply = server.send(path, ASKING[path] | loop | {"enable_thinking": value}).text
            assert any(f'"{word}"' in reply for word in ["reasoning_content", "thinking", "reasoning_text"]) == value
            refused = server.send(path, ASKING[path] | inner | {"enable_thinking": not value})
            assert refused.status == 400 and "'enable_thinking' contradicts" in refused.text


def test_a_request_in_the_manner_of_claude_code(server):
    def text(words):
        return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}

    thought = [{"type": "redacted_thinking", "data": "x"}, {"type": "thinking", "thinking": "Look", "signature": "s"}]
    use = {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "is_error": True, "content": [text("No file")]}
    request = {
        "system": [text("x-anthropic-billing-header: cc_version=2.1; cch=fa690;"), text("Be"), text("brief")],
        "messages": [
            {"role": "user", "content": [text("Read"), text("a")]},
            {"role": "assistant", "content": [*thought, text("Reading"), use]},
            {"role": "user", "content": [result]},
            {"role": "system", "content": "Hurry"},
        ],
        "tools": [{"name": "read", "description": "Reads", "input_schema": SCHEMA}, {"type": "web_search_20250305"}],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "u"},
    }
    messages = [
        {"role": "system", "content": "Be\nbrief"},
        {"role": "user", "content": "Read\na"},
        {
            "role": "assistant",
            "reasoning_content": "Look",
            "content": "Reading",
            "tool_calls": [calling("read", path="a")],
        },
        {"role": "tool", "content": "Error:\nNo file"},
        {"role": "developer", "content": "Hurry"},
    ]
    assert_same_prompt(server, f"{MESSAGES}?beta=true", request, {"messages": messages, "tools": [READ]})
    assert "left out the tool 'web_search_20250305'" in server.log


CODEX_TOOLS = [
    {"type": "namespace", "name": "files", "tools": [{"type": "function", "strict": False} | READ["function"]]},
    {
        "type": "custom",
        "name": "patch",
        "description": "Edits",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
    },
    {"type": "web_search"},
]


def test_a_request_in_the_manner_of_codex(server):
    def message(role, words, kind="input_text"):
        return {"type": "message", "role": role, "content": [{"type": kind, "text": words}]}

    request = {
        "instructions": "Be",
        "input": [
            message("developer", "brief"),
            message("user", "Read"),
            message("user", "a"),
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Look"}]},
            message("assistant", "Reading", "output_text"),
            {
                "type": "function_call",
                "call_id": "c1",
                "namespace": "files",
                "name": "read",
                "arguments": '{"path":"a"}',
            },
            {"type": "custom_tool_call", "call_id": "c1", "name": "patch", "input": "+b"},
            {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_text", "text": "A"}]},
            {"type": "custom_tool_call_output", "call_id": "c1", "output": "Done"},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "x"},
            message("developer", "Hurry"),
        ],
        "tools": CODEX_TOOLS,
        "reasoning": {"summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "k",
    }
    calls = [calling("files.read", path="a"), calling("patch", input="+b")]
    messages = [
        {"role": "system", "content": "Be\nbrief"},
        {"role": "user", "content": "Read\na"},
        {"role": "assistant", "reasoning_content": "Look", "content": "Reading", "tool_calls": calls},
        {"role": "tool", "content": "A"},
        {"role": "tool", "content": "Done"},
        {"role": "developer", "content": "Hurry"},
    ]
    patch = {"name": "patch", "description": "Edits\nThe input must follow this lark grammar:\nstart: /.+/"}
    patch["parameters"] = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    tools = [READ | {"function": function} for function in (READ["function"] | {"name": "files.read"}, patch)]
    assert_same_prompt(server, RESPONSES, request, {"messages": messages, "tools": tools})


def test_calls_come_back_under_their_namespace_or_as_custom_input(tmp_path):
    model = Reciter(tmp_path, tiny_models.CHAT_TEMPLATE)
    with Server(model.write()) as server:
        length = server.ask(RESPONSES, input="Hello", tools=CODEX_TOOLS, max_output_tokens=0)["usage"]["input_tokens"]
    calls = [{"name": "files.read", "arguments": {"path": "a"}}, {"name": "patch", "arguments": {"input": '+"b"\n'}}]
    model.learn("x" * length, "\n".join(f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls))
    tools = [CODEX_TOOLS[0] | {"description": "Files"}, *CODEX_TOOLS[1:]]
    with Server(model.write(), "--temp", 0) as server:
        events = server.stream(RESPONSES, input="Hello", tools=tools)
    for event in events:
        TypeAdapter(ResponseStreamEvent).validate_python(event)
    read, patch = items = events[-1]["response"]["output"]
    assert items == [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (read["type"], read["namespace"], read["name"]) == ("function_call", "files", "read")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", '+"b"\n')
    assert [e["delta"] for e in events if e["type"] == "response.custom_tool_call_input.delta"] == [patch["input"]]


def test_a_stop_sequence_and_a_limit_end_a_message(reciting):
    client = MessagesAgent(reciting, []).client
    request = {"model": "any", "messages": HELLO, "max_tokens": 99, "stop_sequences": ["never", "Fri Sat"]}
    with client.messages.stream(**request) as stream:
        replies = [stream.get_final_message(), conforms(client.messages.create(**request))]
    for reply in replies:
        assert (reply.content[0].thinking, reply.content[1].text) == ("hm", "Ok, ")
        assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "Fri Sat")
    cut = client.messages.create(**request | {"max_tokens": 3})
    assert (cut.stop_reason, cut.stop_sequence, cut.stats["generated_tokens"]) == ("max_tokens", None, 3)
    for event in reciting.stream(MESSAGES, **request):
        TypeAdapter(anthropic.types.RawMessageStreamEvent).validate_python(event)


def test_the_responses_stream_helper_gives_a_reply_whether_or_not_it_was_cut(reciting):
    client = ResponsesAgent(reciting, []).client
    with client.responses.stream(model="any", input="Hello") as stream:
        whole = stream.get_final_response()
    assert (whole.status, whole.output[0].content[0].text, whole.output_text) == ("completed", "hm", "Ok, Fri Sat")
    assert whole.usage.output_tokens_details.reasoning_tokens == 4
    with client.responses.stream(model="any", input="Hello", max_output_tokens=10) as stream:
        cut = stream.get_final_response()
    assert (cut.status, cut.incomplete_details.reason, cut.output_text) == ("incomplete", "max_output_tokens", "Ok")
    assert [item.status for item in cut.output] == ["completed", "incomplete"]
    for event in reciting.stream(RESPONSES, input="Hello"):
        TypeAdapter(ResponseStreamEvent).validate_python(event)


def test_tokens_are_counted_as_they_would_be_read_and_past_the_context(reciting):
    def count(text):
        return reciting.ask(f"{MESSAGES}/count_tokens", messages=[{"role": "user", "content": text}])["input_tokens"]

    assert count("<|im_end|>") - count("") > 1
    assert count("x" * 100000) - count("") == 100000


def anthropic_refusal(reply, status):
    assert (reply.status, reply.json["type"], set(reply.json["error"])) == (status, "error", {"type", "message"})
    return f"{reply.json['error']['type']}: {reply.json['error']['message']}"


def user(*blocks):
    return [{"role": "user", "content": list(blocks)}]


BAD_MESSAGES = [
    ({"messages": []}, "'messages'"),
    ({"messages": [{"role": "tool", "content": "a"}]}, "'messages[0].role'"),
    ({"messages": [{"role": "user"}]}, "'messages[0].content' is required"),
    ({"messages": user({"type": "image"})}, "'messages[0].content[0].type' is \"image\""),
    ({"messages": user({"type": "text", "text": 1})}, "'messages[0].content[0].text'"),
    ({"messages": user({"type": "tool_result"})}, "'messages[0].content[0].tool_use_id'"),
    (
        {"messages": user({"type": "tool_result", "tool_use_id": "1", "content": [{"type": "document"}]})},
        "content[0].content[0]",
    ),
    ({"system": 5}, "'system'"),
    ({"system": [{"type": "text"}]}, "'system[0].text'"),
    ({"tools": [{"name": "f"}]}, "'tools[0].input_schema'"),
    ({"tool_choice": {"type": "tool"}}, "'tool_choice.name'"),
    ({"tool_choice": {"type": "any"}}, "no tool to call"),
    ({"thinking": {"type": "enabled", "budget_tokens": "9"}}, "'thinking.budget_tokens'"),
    ({"output_config": {"format": {"type": "json_schema"}}}, "'output_config.format.schema'"),
    ({"stop_sequences": [1]}, "'stop_sequences'"),
    ({"n": 2}, "'n'"),
    ({"system": "x" * 5000}, ": prompt is too long"),
]
BAD_RESPONSES = [
    ({"input": None}, "input"),
    ({"input": [{"type": "item_reference", "id": "1"}]}, "input[0].type"),
    ({"input": user({"type": "input_image"})}, "input[0].content[0].type"),
    ({"input": [{"type": "function_call", "call_id": "1", "name": "f", "arguments": {}}]}, "input[0].arguments"),
    ({"input": [{"type": "function_call_output", "call_id": "1"}]}, "input[0].output"),
    ({"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function"}]}]}, "tools[0].tools[0].name"),
    ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
    ({"tool_choice": {"type": "allowed_tools", "tools": [{}]}}, "tool_choice.tools[0].name"),
    ({"text": {"format": {"type": "json_schema", "name": "n"}}}, "text.format.schema"),
    ({"previous_response_id": "resp_1"}, "previous_response_id"),
    ({"background": True}, "background"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"max_output_tokens": "9"}, "max_output_tokens"),
]


def test_each_dialect_refuses_in_its_own_envelope_and_names_the_field(reciting):
    for change, words in BAD_MESSAGES:
        refusal = anthropic_refusal(reciting.send(MESSAGES, ASKING[MESSAGES] | change), 400)
        assert refusal.startswith("invalid_request_error") and words in refusal
    assert "JSON" in anthropic_refusal(reciting.send(f"{MESSAGES}/count_tokens", b"{"), 400)
    assert anthropic_refusal(reciting.send(f"{MESSAGES}/batches", {}), 404).startswith("not_found_error")
    for change, path in BAD_RESPONSES:
        assert reciting.send(RESPONSES, ASKING[RESPONSES] | change).refusal(400)["param"] == path


def test_a_waiting_stream_is_kept_alive_and_a_failure_ends_it_in_its_dialect(tmp_path):
    with Server(write_long_model(tmp_path), "-np", 1, "--sse-keep-alive", 0.02) as server:
        server.begin(CHAT, {"messages": HELLO, "ignore_eos": True})
        server.wait_for_load(1)
        streams = [server.begin(path, ASKING[path] | {"stream": True}).getresponse() for path in (MESSAGES, RESPONSES)]
        heard = [b"".join(stream.readline() for _ in range(9)) for stream in streams]
        server.process.terminate()
        messages, responses = (events_of((text + s.read()).decode()) for text, s in zip(heard, streams, strict=True))
    assert [event["type"] for event in messages[:3]] == ["message_start", "ping", "ping"]
    assert (messages[-1]["type"], messages[-1]["error"]["type"]) == ("error", "overloaded_error")
    assert [event["type"] for event in responses[:3]] == ["response.created", *["response.in_progress"] * 2]
    assert TypeAdapter(ResponseStreamEvent).validate_python(responses[-1]).response.status == "failed"
