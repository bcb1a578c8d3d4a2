#!/usr/bin/env python3
"""Scores a model behind any OpenAI-compatible server on small tasks of the kind that agents give it.

    tools/agent_check.py --url http://127.0.0.1:8080/v1 [--json FILE]

one call   a tool is needed, and the answer needs its result
two steps  the second call needs the first one's result, and the answer needs the second's
no call    tools are offered, and the right reply is a plain answer
schema     values are extracted from a sentence under a JSON schema
no schema  the same under json_object

docs/agent-check.md has the rules.
"""

import argparse
import http.client
import json
import os
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from agent_checks.scoring import Wrong, check_answer, check_call, check_values
from agent_checks.tasks import GROUPS, SETS, Task, load_tasks

Json = dict[str, Any]
Complete = Callable[[Json], Json]
# These statuses are about the address or the key, so every task would get them and no score would mean anything.
WRONG_SETUP = (401, 403, 404, 405)


class SetupError(Exception):
    """The server cannot be scored at all."""


@dataclass
class Outcome:
    id: str
    group: str
    passed: bool = False
    fault: str | None = None
    turns: list[Json] = field(default_factory=list)


def post(args: argparse.Namespace, body: Json) -> Json:
    url = args.url.rstrip("/") + "/chat/completions"
    headers = {"Content-Type": "application/json"}
    if args.api_key:
        headers["Authorization"] = f"Bearer {args.api_key}"
    try:
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=args.timeout) as response:
            reply: Json = json.load(response)
            return reply
    except urllib.error.HTTPError as error:
        refusal = f"status {error.code}: {error.read(500).decode(errors='replace').strip()}"
        raise (SetupError(f"{url}: {refusal}") if error.code in WRONG_SETUP else Wrong(refusal)) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SetupError(f"{url}: {error}") from None


def task_fields(task: Task) -> Json:
    if task.tools:
        return {"tools": [{"type": "function", "function": tool} for tool in task.tools], "tool_choice": "auto"}
    if task.schema:
        described = {"name": "extraction", "strict": True, "schema": task.schema}
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"response_format": {"type": "json_object"}}


def converse(task: Task, ask: Callable[[list[Json]], Json]) -> None:
    """Stops at the first wrong reply, so a task takes at most one turn for each call and one for the answer."""
    messages: list[Json] = [{"role": "system", "content": task.system}] if task.system else []
    messages.append({"role": "user", "content": task.ask})
    for call in task.calls:
        message = ask(messages)
        check_call(message, call)
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": call.result_text}
        messages = [*messages, message, result]
    (check_answer if task.tools else check_values)(ask(messages), task)


def run_task(complete: Complete, settings: Json, task: Task) -> Outcome:
    outcome = Outcome(task.id, task.group)

    def ask(messages: list[Json]) -> Json:
        request = settings | task_fields(task) | {"messages": messages}
        turn: Json = {"request": request}
        outcome.turns.append(turn)
        turn["response"] = complete(request)
        choice = turn["response"]["choices"][0]
        if choice["finish_reason"] == "length":
            raise Wrong("cut at the token limit")
        message: Json = choice["message"]
        return message

    try:
        converse(task, ask)
        outcome.passed = True
    except Wrong as wrong:
        outcome.fault = str(wrong)
    except (LookupError, TypeError, AttributeError) as error:
        outcome.fault = f"the response is not a chat completion: {error!r}"
    return outcome


def run_tasks(args: argparse.Namespace, tasks: list[Task], settings: Json) -> list[Outcome]:
    outcomes = []
    with ThreadPoolExecutor(args.jobs) as pool:
        for outcome in pool.map(partial(run_task, partial(post, args), settings), tasks):
            print(f"{outcome.group}, {outcome.id}: {outcome.fault or 'right'}", file=sys.stderr)
            outcomes.append(outcome)
    return outcomes


def tally(outcomes: list[Outcome]) -> dict[str, dict[str, int]]:
    marks = {group: [outcome.passed for outcome in outcomes if outcome.group == group] for group in GROUPS}
    marks["all"] = [outcome.passed for outcome in outcomes]
    return {group: {"passed": sum(passed), "tasks": len(passed)} for group, passed in marks.items() if passed}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="the API's base address, which usually ends in /v1")
    parser.add_argument("--model", default="local", help="default: %(default)s")
    parser.add_argument("--api-key", help="default: none is sent")
    parser.add_argument("--tasks", choices=SETS, default="reported", help="default: %(default)s")
    parser.add_argument("--group", choices=GROUPS, action="append", help="run only this group; may repeat")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the scores and every transcript here")
    numbers = {"max-tokens": (128, "a reply's limit"), "jobs": (1, "tasks at once"), "timeout": (600, "in seconds")}
    for name, (default, meaning) in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"{meaning}; default: {default}")
    args = parser.parse_args()
    if min(args.max_tokens, args.jobs, args.timeout) < 1:
        parser.error("--max-tokens, --jobs and --timeout must be at least 1")
    if args.json and (args.json.is_dir() or not os.access(args.json.parent, os.W_OK)):
        parser.error(f"cannot write {args.json}")
    return args


def main() -> None:
    args = parse_arguments()
    tasks = [task for task in load_tasks(args.tasks) if task.group in (args.group or GROUPS)]
    try:
        outcomes = run_tasks(args, tasks, {"model": args.model, "temperature": 0, "max_tokens": args.max_tokens})
    except SetupError as error:
        sys.exit(f"agent_check: {error}")
    scores = tally(outcomes)
    print("| Group | Right | Tasks |\n| --- | ---: | ---: |")
    for group, score in scores.items():
        print(f"| {group} | {score['passed']} | {score['tasks']} |")
    if args.json:
        report = {"set": args.tasks, "scores": scores, "tasks": [asdict(outcome) for outcome in outcomes]}
        args.json.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
