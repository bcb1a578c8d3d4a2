"""Renders the same job with the probe and with transformers."""

import json
from datetime import datetime
from unittest import mock

from harness import probe
from transformers.utils import chat_template_utils as reference

NOW = 1_709_640_429
BOS, EOS = "<s>", "</s>"


def ours(jobs):
    stdin = json.dumps([{"now": NOW, "bos": BOS, "eos": EOS} | job for job in jobs])
    results = [json.loads(line) for line in probe("template", stdin=stdin).stdout.split("\n")[:-1]]
    assert len(results) == len(jobs)
    return results


def attempt(render):
    with mock.patch.object(reference, "datetime", mock.Mock(now=lambda: datetime.fromtimestamp(NOW))):
        try:
            return {"text": render()}
        except Exception as error:
            return {"error": repr(error)}


def theirs(template, variables):
    return attempt(lambda: reference._compile_jinja_template(template).render(**variables))


def their_chat(template, chat):
    """What apply_chat_template gives for a request in OpenAI's form, once its arguments are parsed."""
    messages = json.loads(json.dumps(chat["messages"]))
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    options = {"bos_token": BOS, "eos_token": EOS} | chat.get("chat_template_kwargs", {})
    return attempt(
        lambda: reference.render_jinja_template(
            [reference._normalize_chat_messages(messages)],
            tools=chat.get("tools"),
            chat_template=template,
            add_generation_prompt=chat.get("add_generation_prompt", True),
            **options,
        )[0][0]
    )


def own_text(result):
    """The output with a NUL in place of each range of the user's text."""
    text, pieces, at = result["text"].encode(), [], 0
    for start, end in result["user"]:
        pieces.append(text[at:start])
        at = end
    return b"\0".join([*pieces, text[at:]]).decode()
