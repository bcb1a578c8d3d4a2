"""A number that neither 64 bits nor a double can hold keeps every digit on its way to the grammar and the prompt."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
import tiny_models
from serving import CHAT, HELLO, MESSAGES, Server
from template_oracle import ours, theirs

BIG = 123456789012345678901
PI = "3.14159265358979323846264"
ARGUMENTS = f'{{"id": {BIG}, "more": [{-BIG}, {PI}]}}'
PARAMETERS = {"type": "object", "properties": {"id": {"enum": [BIG + 2]}}, "required": ["id"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": PARAMETERS, "strict": True}}]
HISTORY = [
    *HELLO,
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": ARGUMENTS}}]},
    {"role": "tool", "tool_call_id": "1", "content": "done"},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    template = (Path(__file__).parent / "templates" / "calls_xml.jinja").read_text()
    model = tiny_models.write_model(
        tmp_path_factory.mktemp("numbers"), chat_template=template, max_position_embeddings=4096
    )
    with Server(model, "--no-think") as server:
        yield server


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        ({"enum": [BIG, -BIG - 1]}, {BIG, -BIG - 1}),
        ({"const": [{"a": BIG}]}, [[{"a": BIG}]]),
        ({"type": "integer", "minimum": BIG, "maximum": BIG + 1}, {BIG, BIG + 1}),
        ({"type": "integer", "exclusiveMinimum": -BIG - 2, "exclusiveMaximum": -BIG}, {-BIG - 1}),
        ({"enum": [BIG, BIG + 1], "not": {"const": BIG}}, {BIG + 1}),
        ({"enum": [7, 10**500], "minimum": -(10**500), "maximum": 2**256}, {7}),
    ],
)
def test_a_schema_holds_to_the_last_digit(server, schema, values):
    choices = server.ask(CHAT, messages=HELLO, json_schema=schema, n=6, seed=1, max_tokens=900)["choices"]
    for choice in choices:
        assert json.loads(choice["message"]["content"], parse_float=Decimal) in list(values)


def test_a_tool_is_enforced_to_the_last_digit(server):
    tools = [{"name": "f", "input_schema": PARAMETERS, "strict": True}]
    request = {"messages": HELLO, "tools": tools, "tool_choice": {"type": "tool", "name": "f"}, "seed": 1}
    reply = json.loads(server.send(MESSAGES, request | {"max_tokens": 900}).text, parse_float=Decimal)
    assert reply["content"][-1]["input"] == {"id": BIG + 2}


def test_a_call_that_is_sent_back_is_the_same_as_text_and_as_an_object(server):
    prompt = server.ask("/apply-template", messages=HISTORY)["prompt"]
    assert f"\n{BIG}\n" in prompt and f"[{-BIG}, {PI}]" in prompt
    call = {"type": "tool_use", "id": "1", "name": "f", "input": "ARGUMENTS"}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "done"}
    messages = [*HELLO, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    body = json.dumps({"messages": messages, "max_tokens": 1, "cache_salt": "new"}).replace('"ARGUMENTS"', ARGUMENTS)
    assert server.send(MESSAGES, body.encode()).status == 200
    usage = server.ask(CHAT, messages=HISTORY, max_tokens=1, cache_salt="new")["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1


def test_every_form_of_call_shows_every_digit():
    paths = sorted((Path(__file__).parent / "templates").glob("*.jinja"))
    chat = {"messages": HISTORY, "tools": TOOLS}
    results = ours([{"template": path.read_text(), "chat": chat} for path in paths])
    assert paths
    for path, result in zip(paths, results, strict=True):
        assert all(str(number) in result["text"] for number in (BIG, -BIG, PI, BIG + 2)), path.name


def test_a_template_treats_a_long_integer_as_jinja2_does():
    variables = {"a": BIG, "b": BIG + 1, "c": -BIG, "all": [BIG + 1, 5, -BIG, BIG, 2**63 - 1, 2**63, -BIG - 1]}
    expressions = """a; [a] | tojson; {'k': c} | string; a | int; a ~ ''; '%s' % a; '{}'.format(c); a is integer;
        a is float; a is number; a is string; a is iterable; a == b; a < b; a > 1.5; a in all; all | sort; not a"""
    template = "".join(f"{{{{ {expression} }}}};" for expression in expressions.split(";"))
    same, refused = ours([{"template": each, "variables": variables} for each in (template, "{{ a + 1 }}")])
    assert same["text"] == theirs(template, variables)["text"]
    assert "past 64 bits" in refused["error"]


def test_a_long_number_is_not_a_string(server):
    assert "content" in server.send(CHAT, {"messages": [{"role": "user", "content": BIG}]}).refusal(400)["message"]
    for field in ("stop", "seed", "temperature"):
        assert server.send(CHAT, {"messages": HELLO, field: BIG}).refusal(400)["param"] == field
