"""Judges one reply of a model. Each `check_` function returns if the reply is right, and raises `Wrong` if not."""

import json
import re
from typing import Any

from agent_checks.tasks import Call, Task

# A call or a result that leaked into the text: a tag that names tools, or the start of a JSON object.
MARKUP = re.compile(r'[<\[]/?tool|\{\s*"', re.IGNORECASE)
# An answer must stand alone: 23 is found in "23°C" and "23km", but not in "123", "1.23" or "23.5".
STARTS = r"(?<![^\W_])(?<!\d[.,])"
ENDS = r"(?:(?<=\d)(?![.,]?\d)|(?<!\d)(?![^\W_]))"


class Wrong(Exception):
    """The reply does not do the task. The message says how."""


def means(value: Any, expected: Any, typed: bool) -> bool:
    """Ignores case, spaces around a string and order. Unless `typed`, a number may come as a string."""
    if isinstance(expected, dict):
        if "$any" in expected:
            return any(means(value, option, typed) for option in expected["$any"])
        same_keys = isinstance(value, dict) and value.keys() == expected.keys()
        return same_keys and all(means(value[key], expected[key], typed) for key in expected)
    if isinstance(expected, list):
        same_length = isinstance(value, list) and len(value) == len(expected)
        return same_length and all(any(means(item, wanted, typed) for item in value) for wanted in expected)
    if isinstance(expected, str):
        return isinstance(value, str) and value.strip().casefold() == expected.casefold()
    if isinstance(value, bool) or isinstance(expected, bool):
        return value is expected
    return bool(value == expected or (not typed and value == str(expected)))


def mentions(text: str, pattern: str) -> bool:
    return re.search(f"{STARTS}(?:{pattern}){ENDS}", text, re.IGNORECASE) is not None


def parse(text: Any, what: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        raise Wrong(f"{what} not JSON: {text!r}") from None


def called(message: dict[str, Any]) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or []]


def check_call(message: dict[str, Any], expected: Call) -> None:
    names = called(message)
    if names != [expected.name]:
        raise Wrong(f"called {', '.join(names) or 'nothing'} instead of {expected.name}")
    arguments = message["tool_calls"][0]["function"]["arguments"]
    if not means(parse(arguments, "the arguments are"), expected.arguments, typed=True):
        raise Wrong(f"wrong arguments for {expected.name}: {arguments}")


def check_answer(message: dict[str, Any], task: Task) -> None:
    if names := called(message):
        raise Wrong(f"called {', '.join(names)} instead of answering")
    text = message.get("content") or ""
    if MARKUP.search(text):
        raise Wrong(f"the answer is not in plain words: {text!r}")
    for pattern in task.answer:
        if not mentions(text, pattern):
            raise Wrong(f"the answer lacks {pattern}: {text!r}")


def check_values(message: dict[str, Any], task: Task) -> None:
    value = parse(message.get("content"), "the reply is")
    if not means(value, task.values, typed=task.schema is not None):
        raise Wrong(f"wrong values: {json.dumps(value)}")
