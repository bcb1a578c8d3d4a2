"""Tool calls in every form and dialect, through the official clients."""

import json
import re
from os.path import commonprefix
from pathlib import Path

import jsonschema
import pytest
import tiny_models
from agents import AGENTS, Turn
from reciting import Reciter
from serving import CHAT, HELLO, Server
from template_oracle import call_form, in_generic_form, their_chat

FORMS = ["json", "xml", "llama", "generic"]


def tool(name, **properties):
    described = {key: schema | {"description": key} for key, schema in properties.items()}
    parameters = {"type": "object", "properties": described, "required": list(properties)[:1]}
    return {"name": name, "description": f"Does {name}", "parameters": parameters}


TOOLS = [
    tool("weather", city={"type": "string"}, days={"type": "integer"}, metric={"type": "boolean"}),
    tool("write", text={"type": "string"}, sizes={"type": "array", "items": {"type": "number"}}),
]
OFFER = [{"type": "function", "function": function} for function in TOOLS]
WEATHER = ("weather", {"city": "Köln", "days": 2, "metric": True})
WRITE = ("write", {"text": 'a "line"\n</tool_call>\\', "sizes": [0.1, 3]})


def template_of(form):
    path = Path(__file__).parent / "templates" / f"calls_{form}.jinja"
    return tiny_models.CHAT_TEMPLATE if form == "generic" else path.read_text()


def render(template, messages, **options):
    chat = {"messages": messages, "tools": OFFER} | options
    return their_chat(template, in_generic_form(chat) if call_form(template) == "generic" else chat)["text"]


def message_of(turn):
    calls = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for i, (name, arguments) in enumerate(turn.calls)
    ]
    message = {"role": "assistant", "content": turn.text, "reasoning_content": turn.reasoning, "tool_calls": calls}
    return {key: value for key, value in message.items() if value or key == "content"}


def teach(model, template, questions, turns):
    """Sets each turn's counts from the reference's tokens. A turn with calls is followed by their results."""
    messages, known, questions = [], [], iter(questions)
    for turn in turns:
        if not messages or messages[-1]["role"] == "assistant":
            messages.append({"role": "user", "content": next(questions)})
        prompt = render(template, messages)
        messages.append(message_of(turn))
        whole = render(template, messages, add_generation_prompt=False)
        assert whole.startswith(prompt)
        prompt_ids, reply_ids = model.learn(prompt, whole[len(prompt) :].removesuffix("<|im_end|>\n"))
        turn.prompt_tokens, turn.generated_tokens = len(prompt_ids), len(reply_ids)
        turn.cached_tokens = len(commonprefix([known, prompt_ids]))
        known = prompt_ids + reply_ids[:-1]  # the end token never goes through the model
        messages += [
            {"role": "tool", "tool_call_id": f"call0000{i}", "content": f"Result of {name}"}
            for i, (name, _) in enumerate(turn.calls)
        ]


@pytest.mark.parametrize(
    ("form", "tags"), [("json", "added"), ("json", "control"), ("xml", "added"), ("llama", "text"), ("generic", "text")]
)
def test_a_conversation_is_the_same_in_every_dialect_and_cached_to_its_first_differing_token(form, tags, tmp_path):
    thinks = form in ("json", "xml")
    second = WEATHER if tags == "control" else WRITE
    turns = [
        Turn("Two things." * thinks, "Looking." * (form != "llama"), [second, WEATHER][: 1 + (form != "llama")]),
        Turn("Again." * thinks, "", [("weather", {"city": "7"})]),
        Turn("Enough." * thinks, "It is mild."),
        Turn("Polite." * thinks, "You are welcome."),
    ]
    questions = ["What is the weather?", "Thanks. " * 20]
    model = Reciter(tmp_path, template_of(form), tags)
    teach(model, template_of(form), questions, turns)
    whole_hits = [
        b.cached_tokens == a.prompt_tokens + a.generated_tokens - 1 for a, b in zip(turns, turns[1:], strict=False)
    ]
    assert whole_hits == [True, True, form != "json"]  # that template drops the earlier reasoning

    with Server(model.write()) as server:
        for kind in AGENTS:
            for stream in (True, False):
                agent = kind(server, TOOLS, stream, cache_salt=f"{kind.__name__}{stream}")
                asking = iter(questions)
                for turn in turns:
                    if not agent.ids:
                        agent.say(next(asking))
                    assert agent.ask() == turn, (kind, stream)
                    assert len(set(agent.ids)) == len(turn.calls)
                    if turn.calls:
                        agent.report([f"Result of {name}" for name, _ in turn.calls])


SMALL_TOOLS = [
    tool("a", n={"type": "integer", "minimum": 1, "maximum": 9}, on={"type": "boolean"}) | {"strict": True},
    tool("ab", word={"type": "string", "pattern": "^[a-c]{2,4}$"}, pick={"enum": ["x", "1", 2]}),
    {"name": "none_at_all", "description": "Nothing", "parameters": {"type": "object", "properties": {}}},
]
EAGER = {"logit_bias": {tiny_models.IM_END: 8, tiny_models.END_THINK: 4}, "temperature": 1}


@pytest.fixture(scope="module", params=FORMS)
def random_server(request, tmp_path_factory):
    with Server(
        tiny_models.write_model(tmp_path_factory.mktemp("random"), chat_template=template_of(request.param))
    ) as server:
        server.form = request.param
        yield server


@pytest.mark.parametrize("kind", AGENTS)
def test_a_random_model_makes_the_call_that_is_required(random_server, kind):
    def calls(seed, choice, parallel=True):
        agent = kind(random_server, SMALL_TOOLS, seed=seed, reasoning_budget_tokens=5, **EAGER)
        agent.say("Go")
        turn = agent.ask(choice, parallel)
        assert turn.text == "" and turn.generated_tokens < 2000
        for name, arguments in turn.calls:
            schema = next(t["parameters"] for t in SMALL_TOOLS if t["name"] == name)
            jsonschema.validate(arguments, schema | {"additionalProperties": False})
        return [name for name, _ in turn.calls]

    assert all(calls(seed, "required") for seed in range(3))
    assert [len(calls(seed, "required", parallel=False)) for seed in range(3)] == [1] * 3
    assert [calls(0, function["name"]) for function in SMALL_TOOLS] == [["a"], ["ab"], ["none_at_all"]]


def test_allowed_tools_narrow_the_choice_and_leave_the_prompt(random_server):
    tools = [{"type": "function", "function": function} for function in SMALL_TOOLS]
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "ab"}}]}
    request = {"messages": HELLO, "tools": tools, "reasoning_effort": "none", "seed": 1, **EAGER}
    reply = random_server.ask(CHAT, **request, n=4, tool_choice={"type": "allowed_tools", "allowed_tools": allowed})
    calls = [call for choice in reply["choices"] for call in choice["message"]["tool_calls"]]
    assert {call["function"]["name"] for call in calls} == {"ab"} and len({call["id"] for call in calls}) == len(calls)
    banned = random_server.ask(CHAT, **request, tool_choice="none", max_tokens=1)["stats"]
    assert banned["cached_tokens"] == banned["prompt_tokens"] - 1


def test_only_a_strict_tool_fails_over_its_schema(random_server):
    def send(strict, **properties):
        tools = [{"type": "function", "function": tool("f", **properties) | {"strict": strict}}]
        return random_server.send(
            CHAT, {"messages": HELLO, "tools": tools, "tool_choice": "required", "max_tokens": 80}
        )

    nested = {"type": "object", "properties": {"id": {"type": "string", "pattern": r"^(\d{1,30}-)+[a-z]*$"}}}
    assert send(False, text={"type": "string", "maxLength": 50000}, inner=nested).status == 200
    for keyword, value in [("pattern", "(unclosed"), ("uniqueItems", True)]:
        assert send(False, x={keyword: value}).status == 200
        message = send(True, x={keyword: value}).refusal(400)["message"]
        assert f"tools.f.parameters.properties.x.{keyword}" in message


@pytest.mark.parametrize("form", FORMS)
def test_a_model_that_wants_two_calls_can_be_held_to_one_or_none_or_be_cut(form, tmp_path):
    model, turn = Reciter(tmp_path, template_of(form)), Turn(calls=[WEATHER, WRITE][: 1 + (form != "llama")])
    teach(model, template_of(form), ["Hello"], [turn])
    with Server(model.write()) as server:
        for kind in AGENTS:
            agents = [kind(server, TOOLS, logit_bias={tiny_models.IM_END: 20}) for _ in range(3)]
            for agent in agents:
                agent.say("Hello")
            assert agents[0].ask().calls == turn.calls
            assert agents[1].ask(parallel=False).calls == [WEATHER]
            banned = agents[2].ask("none")
            assert not banned.calls and not re.match(r'\s*(<tool_call>|\{"name": "weather", "\w+":)', banned.text)
        cut = server.ask(CHAT, messages=HELLO, tools=OFFER, temperature=0, stop="öln")["choices"][0]
        assert (cut["finish_reason"], cut["message"]["tool_calls"][0]["function"]["arguments"]) == (
            "stop",
            '{"city": "K',
        )


def test_arguments_that_come_as_text_are_parsed_and_keep_their_order(random_server):
    def prompt(arguments):
        call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": arguments}}
        messages = [*HELLO, {"role": "assistant", "content": None, "tool_calls": [call]}]
        return random_server.ask("/apply-template", messages=messages, tools=OFFER)["prompt"]

    assert prompt('{"zz":0.1,\n"aa":"\\u00e9"}') == prompt({"zz": 0.1, "aa": "é"})
    assert re.search(r"zz\W+0\.1\D.*aa\W+é", prompt('{"zz":0.1,"aa":"é"}'), re.S)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_real_model_whose_template_knows_no_tools_calls_one_and_is_cached_through_it(kind, real_server):
    agent = kind(real_server, [tool("get_weather", city={"type": "string"})])
    agent.say("What is the weather in Paris?")
    first = agent.ask("get_weather")
    assert first.calls == [("get_weather", {"city": "Paris"})]
    agent.report(["It is 23 degrees and sunny in Paris."])
    second = agent.ask("none", max_tokens=24)
    assert second.text and second.cached_tokens >= first.prompt_tokens + first.generated_tokens - 1


@pytest.fixture(scope="module")
def real_server(chat_model):
    with Server(chat_model, "-c", 1024) as server:
        yield server


@pytest.fixture(scope="module")
def agent_server(agent_model):
    with Server(agent_model, "-c", 2048) as server:
        yield server


@pytest.mark.parametrize("kind", AGENTS)
def test_a_real_model_finishes_a_loop_of_two_steps_by_its_own_choice(kind, agent_server):
    tools = [
        tool("get_home_city", person={"type": "string"}) | {"description": "The city in which a person lives."},
        tool("get_weather", city={"type": "string"}) | {"description": "The weather in a city now."},
    ]
    agent = kind(agent_server, tools)
    agent.say("Find the city where Maria lives, and then tell me the weather there.")
    assert agent.ask().calls == [("get_home_city", {"person": "Maria"})]
    agent.report(['{"city": "Porto"}'])
    assert agent.ask().calls == [("get_weather", {"city": "Porto"})]
    agent.report(['{"celsius": 17, "sky": "cloudy"}'])
    answer = agent.ask()
    print(answer.text)
    assert not answer.calls and "17" in answer.text and "cloudy" in answer.text
