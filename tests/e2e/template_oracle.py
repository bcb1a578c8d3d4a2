"""Renders the same job with the probe and with transformers."""

import json
import os
import re
import sys
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
from harness import ROOT, probe
from transformers.utils import chat_template_utils as reference

NOW = 1_709_640_429
MIDNIGHT = datetime(2024, 3, 5)  # of NOW's day in UTC, which is all that a template sees of it
BOS, EOS = "<s>", "</s>"


def ours(jobs):
    stdin = json.dumps([{"now": NOW, "bos": BOS, "eos": EOS} | job for job in jobs])
    results = [json.loads(line) for line in probe("template", stdin=stdin).stdout.split("\n")[:-1]]
    assert len(results) == len(jobs)
    return results


def attempt(render):
    with mock.patch.object(reference, "datetime", mock.Mock(now=lambda: MIDNIGHT)):
        try:
            return {"text": render()}
        except Exception as error:
            return {"error": repr(error)}


def theirs(template, variables):
    return attempt(lambda: reference._compile_jinja_template(template).render(**variables))


def parsed_messages(chat):
    """A request's messages as transformers wants them: with each call's arguments as an object."""
    messages = json.loads(json.dumps(chat["messages"]))
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return reference._normalize_chat_messages(messages)


def their_chat(template, chat, **options):
    """What apply_chat_template gives for a request in OpenAI's form."""
    options |= {"bos_token": BOS, "eos_token": EOS} | chat.get("chat_template_kwargs", {})
    return attempt(
        lambda: reference.render_jinja_template(
            [parsed_messages(chat)],
            tools=chat.get("tools"),
            chat_template=template,
            add_generation_prompt=chat.get("add_generation_prompt", True),
            **options,
        )[0][0]
    )


def call_form(template):
    """None if the template fails on a chat with a tool."""
    function = {"name": "f", "description": "Does", "parameters": {"type": "object", "properties": {}}}
    chat = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": "function", "function": function}]}
    [result] = ours([{"template": template, "chat": chat}])
    return result.get("form")


def in_generic_form(chat):
    """The chat in plain messages, as docs/tools.md describes it. The description and examples are read from there."""

    def dump(value):
        return json.dumps(value, ensure_ascii=False)

    messages, names, gathering = [], {}, False
    for message in parsed_messages(chat):
        names |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls", [])}
        calls = [call["function"] for call in message.pop("tool_calls", [])]
        if calls:
            spelled = [f"<tool_call>{dump({key: c[key] for key in ('name', 'arguments')})}</tool_call>" for c in calls]
            message["content"] = message.get("content", "") + "\n".join(spelled)
        is_result = message["role"] == "tool"
        if is_result:
            message = {"role": "user", "content": f"Result of {names[message['tool_call_id']]}: {message['content']}"}
        if gathering and message["role"] == "user":
            messages[-1]["content"] += ("\n" if is_result else "\n\n") + message["content"]
        else:
            messages.append(message)
            gathering = is_result
    if chat.get("tools"):
        section = (ROOT / "docs/tools.md").read_text().partition("## The generic format")[2]
        wording, remark, examples = re.findall(r"```text\n(.*?)\n```", section, re.S)[:3]
        description = f"{wording}\n\n{remark}".replace(
            "TOOLS", "\n".join(dump(tool["function"]) for tool in chat["tools"])
        )
        if messages[0]["role"] == "system":
            messages[0]["content"] += "\n\n" + description
        else:
            messages.insert(0, {"role": "system", "content": description})
        turns = [line.split(maxsplit=1) for line in examples.splitlines()]
        messages[1:1] = [{"role": role, "content": content} for role, content in turns]
    return chat | {"messages": messages, "tools": None}


def templates_in(folder, leave_out=()):
    paths = sorted(Path(folder).glob("*.jinja"))
    assert paths, f"{folder} holds no .jinja file"
    return [pytest.param(path, id=path.stem) for path in paths if not path.stem.endswith(leave_out)]


def corpus_folders():
    if folders := os.environ.get("PACELINE_TEMPLATE_CORPUS"):
        return [Path(folder) for folder in folders.split(os.pathsep)]
    trl = find_spec("trl")
    folders = [
        Path(sys.prefix) / "llama-cpp/models/templates",
        *([Path(trl.origin).parent / "chat_templates"] if trl else []),
    ]
    return [folder for folder in folders if folder.is_dir()]


def corpus():
    # trl ships the templates of many models, and its own variant of each for training.
    cases = [case for folder in corpus_folders() for case in templates_in(folder, leave_out="_training")]
    return cases or [pytest.param(None, marks=pytest.mark.skip(reason="set PACELINE_TEMPLATE_CORPUS or install trl"))]


def own_text(result):
    """The output with a NUL in place of each range of the user's text."""
    text, pieces, at = result["text"].encode(), [], 0
    for start, end in result["user"]:
        pieces.append(text[at:start])
        at = end
    return b"\0".join([*pieces, text[at:]]).decode()
