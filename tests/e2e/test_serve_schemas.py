"""Schemas, reasoning budgets and predictions, as each dialect and `run` spell them."""

import json
from pathlib import Path

import jsonschema
import pytest
import tiny_models
from agents import ChatAgent, MessagesAgent, ResponsesAgent
from harness import failure, paceline
from pydantic import BaseModel, Field
from reciting import Reciter
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server
from template_oracle import their_chat

TEMPLATES = Path(__file__).parent / "templates"
NODE = {
    "type": "object",
    "properties": {
        "size": {"type": "number", "minimum": 2.5, "exclusiveMaximum": 7},
        "code": {"type": "string", "pattern": r"^\d{3}-[a-c]$"},
        "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
    },
    "required": ["size", "code", "next"],
    "additionalProperties": False,
}
BRIEF = {"logit_bias": {ord(c): 4 for c in '}]",'}, "temperature": 1}


def format_of(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as server:
        yield server


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """Its prompt always opens reasoning, which it never closes by itself."""
    folder = tiny_models.write_model(
        tmp_path_factory.mktemp("thinker"), chat_template=(TEMPLATES / "calls_xml.jinja").read_text()
    )
    with Server(folder, "-l", f"{ord('x')}+100", "--temp", 0) as server:
        yield server


def test_every_spelling_of_a_schema_gives_the_same_valid_answer(server):
    for seed in range(4):
        settings = {"seed": seed, **BRIEF}
        reply = server.ask(CHAT, messages=HELLO, response_format=format_of(NODE), **settings)
        text = reply["choices"][0]["message"]["content"]
        jsonschema.validate(json.loads(text), NODE)
        assert reply["stats"]["fill"]["strict"] > 0
        flat = {"type": "json_schema", "name": "answer", "schema": NODE}
        prompt = server.ask("/apply-template", messages=HELLO)["prompt"]
        for field in ({"json_schema": NODE}, {"response_format": {"type": "json_object", "schema": NODE}}):
            assert server.ask(CHAT, messages=HELLO, **field, **settings)["choices"][0]["message"]["content"] == text
        assert server.ask("/completion", prompt=prompt, json_schema=NODE, **settings)["content"] == text
        assert server.ask(COMPLETIONS, prompt=prompt, response_format=flat, **settings)["choices"][0]["text"] == text
        message = server.ask(MESSAGES, messages=HELLO, output_config={"format": flat}, **settings)
        response = server.ask(RESPONSES, input="Hello", text={"format": flat}, **settings)
        assert message["content"][0]["text"] == response["output"][0]["content"][0]["text"] == text
        assert message["stats"]["fill"]["strict"] == response["stats"]["fill"]["strict"] > 0


def test_metrics_count_forced_tokens(server):
    before = server.metrics()["fill_strict_total"]
    reply = server.ask(CHAT, messages=HELLO, json_schema={"const": "known"})
    assert server.metrics()["fill_strict_total"] - before == reply["stats"]["fill"]["strict"] > 0


def test_json_object_is_enforced(server):
    reply = server.ask(CHAT, messages=HELLO, response_format={"type": "json_object"}, n=4, seed=0, **BRIEF)
    assert [type(json.loads(choice["message"]["content"])) for choice in reply["choices"]] == [dict] * 4


class Pet(BaseModel):
    legs: int = Field(ge=0, le=8)
    tame: bool


def test_the_clients_parse_into_a_model(server):
    settings = {"model": "any", "extra_body": {"seed": 1}}
    chat = ChatAgent(server, []).client.chat.completions.parse(messages=HELLO, response_format=Pet, **settings)
    response = ResponsesAgent(server, []).client.responses.parse(input="Hello", text_format=Pet, **settings)
    assert isinstance(response.output_parsed, Pet) and chat.choices[0].message.parsed == response.output_parsed

    class Mood(BaseModel):  # this client moves bounds into the description
        calm: bool

    message = MessagesAgent(server, []).client.messages.parse(
        messages=HELLO, output_format=Mood, max_tokens=99, **settings
    )
    assert isinstance(message.parsed_output, Mood)


@pytest.mark.parametrize(("keyword", "value"), [("pattern", "(unclosed"), ("uniqueItems", True)])
def test_what_cannot_be_enforced_is_refused_by_its_path(server, keyword, value):
    schema = {"type": "object", "properties": {"a": {keyword: value}}}
    refusal = server.send(CHAT, {"messages": HELLO, "response_format": format_of(schema)}).refusal(400)
    assert f"properties.a.{keyword}" in refusal["message"]


def test_two_schemas_are_refused(server):
    body = {"messages": HELLO, "response_format": {"type": "json_object"}, "json_schema": NODE}
    assert server.send(CHAT, body).refusal(400)["param"] == "json_schema"


def test_with_tools_and_a_schema_the_reply_is_one_or_the_other(server):
    tools = [{"type": "function", "function": {"name": "f"}}]
    even = {"temperature": 100, "parallel_tool_calls": False, "seed": 0, "n": 12}
    reply = server.ask(CHAT, messages=HELLO, tools=tools, response_format=format_of({"const": "a"}), **even)
    outcomes = {
        (choice["finish_reason"], json.loads(choice["message"]["content"] or "null")) for choice in reply["choices"]
    }
    assert outcomes == {("stop", "a"), ("tool_calls", None)}


@pytest.mark.parametrize("template", ["calls_json", "calls_xml"])
def test_reasoning_is_free_and_the_schema_applies_after_it(template, tmp_path):
    source = (TEMPLATES / f"{template}.jinja").read_text()
    model, prompt = Reciter(tmp_path, source), their_chat(source, {"messages": HELLO})["text"]
    model.learn(prompt, "<think>\n" * ("<think>" not in prompt) + 'Not {JSON}.\n</think>\n\n{"size": 99}')
    with Server(model.write()) as server:
        reply = server.ask(CHAT, messages=HELLO, response_format=format_of(Pet.model_json_schema()), temperature=0)
    message = reply["choices"][0]["message"]
    assert message["reasoning_content"] == "Not {JSON}."
    assert 0 < reply["usage"]["completion_tokens_details"]["reasoning_tokens"] < reply["usage"]["completion_tokens"]
    Pet.model_validate_json(message["content"])


@pytest.mark.parametrize(
    ("kind", "budget", "off"),
    [
        (ChatAgent, {"reasoning_budget_tokens": 7}, {"reasoning_effort": "none"}),
        (ChatAgent, {"thinking_token_budget": 7}, {"chat_template_kwargs": {"enable_thinking": False}}),
        (ResponsesAgent, {"reasoning": {"max_tokens": 7}}, {"reasoning": {"effort": "none"}}),
        (MessagesAgent, {"thinking": {"type": "enabled", "budget_tokens": 7}}, {"thinking": {"type": "disabled"}}),
    ],
)
def test_thinking_has_a_budget_or_is_off_even_if_the_template_does_not_heed_that(thinker, kind, budget, off):
    def ask(fields):
        agent = kind(thinker, [], **fields)
        agent.say("Hello")
        turn = agent.ask(max_tokens=20)
        return turn.reasoning, bool(turn.text)

    assert [ask({}), ask(budget), ask(off)] == [("x" * 20, False), ("x" * 7, True), ("", True)]


SEARCH = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "lang": {"type": "string"}, "page": {"type": "integer"}},
    "required": ["query"],
}


def wanting(folder, reply, template=tiny_models.CHAT_TEMPLATE, **variables):
    model = Reciter(folder, template)
    model.learn(their_chat(template, {"messages": HELLO, **variables})["text"], reply)
    return Server(model.write(), "--draft", "off", "--temp", 0)


@pytest.mark.parametrize(
    ("response_format", "text"),
    [
        ({"type": "json_object"}, '{\n  "name": "Ida",\n  "age": 30\n}'),  # as SmolLM2-360M writes it
        (format_of({"type": "array", "items": {"type": "string"}}), '[\n"Apple",\n"Banana",\n"Orange",\n"Grapes"\n]'),
        (format_of(SEARCH), '{"page":2,"query":"owls","lang":"sv"}'),
        (format_of({"type": "string", "pattern": r"^\U0001F600+$"}), '"😀😀"'),
    ],
)
def test_a_valid_reply_is_left_alone(tmp_path, response_format, text):
    with wanting(tmp_path, text) as server:
        reply = server.ask(CHAT, messages=HELLO, response_format=response_format)
    assert reply["choices"][0]["message"]["content"] == text


def test_a_repeated_item_gives_way_to_a_new_one(tmp_path):
    schema = {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "uniqueItems": True, "minItems": 3}
    with wanting(tmp_path, '["red", "red", "red"]') as server:
        reply = server.ask(CHAT, messages=HELLO, response_format=format_of(schema))
    colours = json.loads(reply["choices"][0]["message"]["content"])
    assert colours[0] == "red" and sorted(colours) == ["blue", "green", "red"]


def test_arguments_keep_their_order_and_every_digit_on_each_route(tmp_path):
    arguments = '{"page": %s, "query": "owls", "lang": "sv"}' % ("1234567890" * 4)
    function = {"name": "search", "description": "Searches", "parameters": SEARCH}
    tools = [{"type": "function", "function": function}]
    call = '<tool_call>\n{"name": "search", "arguments": ' + arguments + "}\n</tool_call>"
    with wanting(tmp_path, call, (TEMPLATES / "calls_json.jinja").read_text(), tools=tools) as server:
        chat = server.ask(CHAT, messages=HELLO, tools=tools)
        response = server.ask(RESPONSES, input="Hello", tools=[{"type": "function", **function}])
        theirs = [{"name": "search", "description": "Searches", "input_schema": SEARCH}]
        message = server.ask(MESSAGES, messages=HELLO, tools=theirs, max_tokens=200)
    assert chat["stats"]["fill"]["echo"] > 0
    texts = [
        chat["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"],
        response["output"][0]["arguments"],
    ]
    for got in (*map(json.loads, texts), message["content"][0]["input"]):
        assert list(got.items()) == list(json.loads(arguments).items())


def test_a_prediction_changes_only_the_work(tmp_path):
    text = "Pack my box with five dozen liquor jugs; how vexingly quick daft zebras jump."
    model = Reciter(tmp_path, tiny_models.CHAT_TEMPLATE)
    model.learn(their_chat(tiny_models.CHAT_TEMPLATE, {"messages": HELLO})["text"], text)
    guess, echoed = text.replace("five", "six"), 0
    with Server(model.write(), "--draft", "off", "--temp", 0) as server:
        plain = server.ask(CHAT, messages=HELLO, logprobs=True)
        assert plain["choices"][0]["message"]["content"] == text
        for content in (guess, [{"type": "text", "text": part} for part in (guess[:9], guess[9:])]):
            reply = server.ask(CHAT, messages=HELLO, logprobs=True, prediction={"type": "content", "content": content})
            assert reply["choices"] == plain["choices"]
            fill, details = reply["stats"]["fill"], reply["usage"]["completion_tokens_details"]
            assert details["accepted_prediction_tokens"] == fill["echo"] > 0
            assert details["rejected_prediction_tokens"] == fill["verify_rejected"]
            echoed += fill["echo"]
        assert server.metrics()["fill_echo_total"] == echoed


def test_run_takes_a_schema(model, tmp_path):
    path = tmp_path / "schema.json"
    path.write_text(json.dumps(Pet.model_json_schema()))
    command = ["run", "-m", model, "-t", 1, "--seed", 1, "Hello"]
    answer = paceline(*command, "--schema", path).stdout
    Pet.model_validate_json(answer)
    assert paceline(*command, "--json-schema", path.read_text()).stdout == answer
    Pet.model_validate_json(paceline(*command, "--raw", "--schema", path).stdout)
    path.write_text('{"type": }')
    assert "schema.json" in failure(*command, "--schema", path)
    assert "absent.json" in failure(*command, "--schema", tmp_path / "absent.json")
