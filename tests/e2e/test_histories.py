"""Every kind of conversation reaches the model whole, on every published template."""

import json
import re

import pytest
import tiny_models
from template_oracle import corpus, ours, own_text

ID = "call_0123456789abcdef"
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PARAMETERS = {"type": "object", "properties": {"path": {"type": "string", "description": "Where"}}, "required": []}
TOOLS = [
    {"type": "function", "function": {"name": "read", "description": "wordtoolone", "parameters": PARAMETERS}},
    {"type": "function", "function": {"name": "wordtooltwo", "description": "Lists", "parameters": PARAMETERS}},
]
BARE_TOOLS = [
    {"type": "function", "function": {"name": "wordbare"}},
    {"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {"wordkey": {}}}}},
]


def say(role, word, **more):
    """Each text that must reach the prompt is one word that starts with "word"."""
    return {"role": role, "content": word and f"word{word}"} | more


def call(number, arguments=None):
    arguments = arguments or json.dumps({"path": f"wordpath{number}"})
    return {"id": f"{ID}{number}", "type": "function", "function": {"name": "read", "arguments": arguments}}


def calling(*numbers, word=None, **more):
    return say("assistant", word, tool_calls=[call(number) for number in numbers], **more)


def result(number):
    return say("tool", f"result{number}", tool_call_id=f"{ID}{number}")


ASK, ANSWER, AGAIN = say("user", "ask"), say("assistant", "answer"), say("user", "again")
SYSTEMS = [say("system", word) for word in ("first", "second", "third")]
MARKERS = "</think> [/THINK] <channel|> <|channel|>final<|message|>"
MENTIONS = f"before {MARKERS} wordafter"
CUT = say("assistant", None, tool_calls=[call(1, '{"path": "wordcut')])

CONVERSATIONS = {
    "three system messages": [*SYSTEMS, ASK],
    "a system message after the first turn": [SYSTEMS[0], ASK, ANSWER, SYSTEMS[1], AGAIN],
    "a system message last": [ASK, ANSWER, AGAIN, SYSTEMS[0]],
    "a developer after a system message": [SYSTEMS[0], say("developer", "second"), ASK],
    "only a system message": SYSTEMS[:1],
    "two users": [ASK, AGAIN],
    "two assistants": [ASK, ANSWER, say("assistant", "more"), AGAIN],
    "the assistant first": [ANSWER, ASK],
    "the assistant after the system message": [SYSTEMS[0], ANSWER, ASK],
    "null content": [ASK, say("assistant", None), AGAIN],
    "an empty reply": [ASK, say("assistant", ""), AGAIN],
    "a reply of only reasoning": [ASK, say("assistant", "", reasoning_content="Hm"), AGAIN],
    "a reply that mentions markers": [ASK, say("assistant", MENTIONS, reasoning_content=MARKERS), AGAIN],
    "a cut call and its result": [ASK, CUT, result(1)],
    "a cut call and then the user": [ASK, CUT, AGAIN],
    "a picture in a result": [
        *(ASK, calling(1), result(1) | {"content": [{"type": "text", "text": "wordshot"}, PICTURE]}),
        *(ANSWER, AGAIN),
    ],
    "two steps": [SYSTEMS[0], ASK, calling(1), result(1), calling(2), result(2)],
    "text before a call": [ASK, calling(1, word="wait", reasoning_content="Hm"), result(1)],
    "text before a call, in an earlier turn": [ASK, calling(1, word="wait"), result(1), ANSWER, AGAIN],
    "two calls whose results are out of order": [ASK, calling(1, 2, word="wait"), result(2), result(1)],
    "the user after a result": [ASK, calling(1), result(1), AGAIN],
    "a reminder after a result": [ASK, calling(1), result(1), SYSTEMS[0]],
    "a result whose call is gone": [ASK, ANSWER, result(1), AGAIN],
}
CHATS = {
    f"{name}, {label}": {"messages": messages, "tools": tools}
    for name, messages in CONVERSATIONS.items()
    for label, tools in (("without tools", []), ("with tools", TOOLS))
} | {"tools with no descriptions": {"messages": [ASK], "tools": BARE_TOOLS}}


def words_in(chat):
    return re.findall(r"word[a-z]+\d?", json.dumps(chat))


@pytest.mark.parametrize("path", corpus())
def test_every_text_and_the_tools_reach_the_prompt(path):
    template = path.read_bytes().decode()
    plain, *results = ours(
        [{"template": template, "chat": c} for c in [{"messages": [ASK, ANSWER, AGAIN]}, *CHATS.values()]]
    )
    for (name, chat), got in zip(CHATS.items(), results, strict=True):
        if "error" in got:
            # Only a template that holds no conversation at all, such as one for speech, may refuse.
            assert "error" in plain and re.match(r"chat template: |messages\[\d+\]: |tools: ", got["error"]), name
            continue
        assert all(word in got["text"] for word in words_in(chat)), name
        assert not any(word in own_text(got) for word in words_in(chat)), name
        assert "\ufdd0" not in got["text"], name
        assert ("picture was left out" in got["text"]) == name.startswith("a picture"), name


def render(template, messages, **more):
    [got] = ours([{"template": template, "chat": {"messages": messages} | more}])
    return got.get("text") or got["error"]


def test_a_message_that_no_mend_can_show_is_refused_by_name():
    users_only = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    assert render(users_only, [SYSTEMS[0], ASK]) == "wordfirst\n\nwordask"
    assert render(users_only, [ASK, ANSWER, AGAIN]).startswith("messages[1]: the chat template would not show it")
    assert render(users_only, [ASK, say("critic", "no")]).startswith("messages[1]: ")


def test_only_a_small_model_is_shown_example_turns():
    job = {"template": tiny_models.CHAT_TEMPLATE, "chat": {"messages": [ASK], "tools": TOOLS}}
    small, large = (got["text"] for got in ours([job | {"parameters": n} for n in (2_900_000_000, 3_000_000_000)]))
    assert small.count("<|im_start|>user") > 1 and "examples" in small
    assert large.count("<|im_start|>user") == 1 and "examples" not in large and "wordtoolone" in large
