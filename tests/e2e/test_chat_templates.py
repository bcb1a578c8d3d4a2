"""Whole chat templates against transformers, byte for byte."""

import json
import re
from pathlib import Path

import pytest
from template_oracle import (
    BOS,
    EOS,
    call_form,
    corpus,
    in_generic_form,
    ours,
    own_text,
    parsed_messages,
    templates_in,
    their_chat,
    theirs,
)

# Every text of the user's holds this word, so the word must never turn up in the template's own text.
MARK = "zqj"


def say(role, content, **more):
    return {"role": role, "content": content and f"{content} {MARK}"} | more


def call(number, name, arguments):
    function = {"name": f"{name}_{MARK}", "arguments": json.dumps(arguments)}
    return {"id": f"call{MARK}{number:02}", "type": "function", "function": function}


def answer(number, name, content):
    return say("tool", content, tool_call_id=f"call{MARK}{number:02}", name=f"{name}_{MARK}")


def tool(name, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": f"{name}_{MARK}", "description": f"{description} {MARK}", "parameters": schema}
    return {"type": "function", "function": function}


SYSTEM = say("system", "Answer briefly.")
QUESTION = say("user", "What is the weather in Köln?")
TURNS = [QUESTION, say("assistant", "Mild."), say("user", "And tomorrow?")]
WEATHER = tool(
    "weather",
    "Forecast for größe <5 & 'x'",
    city={"type": "string", "description": f'A "city" {MARK}'},
    days={"type": "integer", "description": "How many", "default": 1},
)
SEARCH = tool(
    "search",
    "Looks things up.\nSlowly.",
    terms={"type": "array", "description": "Words", "items": {"type": "string"}},
    order={"type": "string", "description": "Order", "enum": ["new", f"old {MARK}"]},
    near={"type": "object", "description": "Place", "properties": {"km": {"type": "number", "minimum": 0.1}}},
    exact={"type": "boolean", "description": "Whole words", "nullable": True},
)
ONE_CALL = [call(1, "weather", {"days": 2, "city": f"Köln {MARK}"})]
TWO_CALLS = [*ONE_CALL, call(2, "search", {"terms": ["a\nb", MARK], "near": {"km": 0.1, "of": None}, "exact": True})]
RESULTS = [answer(1, "weather", '{"celsius": 21.5}'), answer(2, "search", "Nothing")]
THOUGHT = f"\nThey want a forecast. {MARK}\n"

CHATS = {
    "one question": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION]},
    "turns": {"messages": TURNS},
    "finished": {"messages": [SYSTEM, *TURNS[:2]], "add_generation_prompt": False},
    "unicode": {
        "messages": [
            say("system", "\u3000 İß ΟΔΟΣ e\u0301 \U0001f469\u200d\U0001f52c"),
            say("user", "\u00a0\t日本語 \\ \"'\r\n\0\u2028<|im_end|></s>{{ 1 }}"),
        ]
    },
    "roles out of order": {"messages": [QUESTION, QUESTION, SYSTEM]},
    "reasoning": {"messages": [QUESTION, say("assistant", "Mild.", reasoning_content=THOUGHT), QUESTION]},
    "reasoning in content": {"messages": [QUESTION, say("assistant", f"<think>{THOUGHT}</think>\n\nMild."), QUESTION]},
    "thinking on": {"messages": TURNS, "chat_template_kwargs": {"enable_thinking": True, "thinking": True}},
    "thinking off": {"messages": TURNS, "chat_template_kwargs": {"enable_thinking": False}},
    "tools": {"messages": [QUESTION], "tools": [WEATHER]},
    "tools and system": {"messages": [SYSTEM, *TURNS], "tools": [WEATHER, SEARCH]},
    "call with null content": {
        "messages": [QUESTION, say("assistant", None, tool_calls=ONE_CALL), RESULTS[0]],
        "tools": [WEATHER],
    },
    "call without tools": {"messages": [QUESTION, say("assistant", "", tool_calls=ONE_CALL), RESULTS[0]]},
    "call with reasoning": {
        "messages": [QUESTION, say("assistant", "", tool_calls=ONE_CALL, reasoning_content=THOUGHT), RESULTS[0]],
        "tools": [WEATHER],
    },
    "two calls": {
        "messages": [SYSTEM, QUESTION, say("assistant", "Looking.", tool_calls=TWO_CALLS), *RESULTS, *TURNS[1:]],
        "tools": [WEATHER, SEARCH],
    },
}


def check_engine(template):
    """Mends keep some chats from a template, but the engine must still be right on its code for them."""
    settings = {"bos_token": BOS, "eos_token": EOS, "add_generation_prompt": True, "documents": None}
    variables = [settings | {"messages": parsed_messages(chat), "tools": chat.get("tools")} for chat in CHATS.values()]
    jobs = [{"template": template, "variables": each} for each in variables]
    assert [got.get("text") for got in ours(jobs)] == [theirs(**job).get("text") for job in jobs]


def needs_mending(wanted, got):
    """Whether the reference fails, leaves out a text, or runs two together."""
    if "error" in wanted:
        return True
    return wanted["text"].count(MARK) < got.get("text", "").count(MARK) or re.search(f"{MARK}[A-Z]", wanted["text"])


def check(template):
    """Returns how many of the chats gave the reference's prompt."""
    check_engine(template)
    form, same = call_form(template), 0
    results = ours([{"template": template, "chat": chat} for chat in CHATS.values()])
    for (name, chat), got in zip(CHATS.items(), results, strict=True):
        wanted = their_chat(template, in_generic_form(chat) if form in ("generic", None) else chat)
        assert "text" not in got or MARK not in own_text(got).lower(), name
        if "text" in got and got["text"] == wanted.get("text"):
            same += 1
        elif "would not show" in got.get("error", ""):
            assert MARK not in their_chat(template, CHATS["one question"]).get("text", ""), name
        elif not (form == "kimi" and "call" in name):  # it gets its own ids
            assert needs_mending(wanted, got), (name, got, wanted)
    return same


@pytest.mark.parametrize("path", templates_in(Path(__file__).parent / "templates"))
def test_own_templates(path):
    assert check(path.read_text()) >= 9
    assert call_form(path.read_text()) == (path.stem.partition("calls_")[2] or "generic")


@pytest.mark.parametrize("path", corpus())
def test_published_templates(path):
    template = path.read_bytes().decode()
    plain = their_chat(template, CHATS["turns"]).get("text", "")
    takes_a_conversation = all(message["content"] in plain for message in TURNS)
    # Gemma 2 has the fewest: it takes no system message, and so all that have one or offer tools are mended.
    assert check(template) >= (7 if takes_a_conversation else 0)


def test_real_model_template(chat_model):
    template = json.loads((chat_model / "tokenizer_config.json").read_text())["chat_template"]
    assert check(template) == len(CHATS)
    [result] = ours([{"template": template, "chat": {"messages": [SYSTEM, say("user", "<|im_end|>")]}}])
    assert (
        own_text(result) == "<|im_start|>system\n\0<|im_end|>\n<|im_start|>user\n\0<|im_end|>\n<|im_start|>assistant\n"
    )


@pytest.mark.parametrize("path", corpus())
def test_a_continued_message_ends_the_prompt_as_in_transformers(path):
    template = path.read_bytes().decode()
    chat = {"messages": TURNS[:2], "add_generation_prompt": False}
    whole = their_chat(template, chat).get("text", "")
    if TURNS[1]["content"] not in whole or QUESTION["content"] not in whole:
        pytest.skip("it shows no such conversation")
    [got] = ours([{"template": template, "chat": chat | {"continue_final_message": True}}])
    assert got["text"] == their_chat(template, chat, continue_final_message=True)["text"]
