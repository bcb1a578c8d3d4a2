"""Reads the task files beside this one. docs/agent-check.md describes their fields."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

GROUPS = ("one call", "two steps", "no call", "schema", "no schema")
SETS = ("reported", "tuning")


@dataclass(frozen=True)
class Call:
    """A call that a task expects, and what the tool then returns."""

    name: str
    arguments: dict[str, Any]
    result: Any

    @property
    def result_text(self) -> str:
        return self.result if isinstance(self.result, str) else json.dumps(self.result)


@dataclass(frozen=True)
class Task:
    """A task with tools expects `calls` and then `answer`. One without them expects JSON that holds `values`."""

    id: str
    group: str
    ask: str
    system: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)
    schema: dict[str, Any] | None = None
    values: Any = None


def load_tasks(name: str) -> list[Task]:
    """Tasks that share their tools come one after another, so that a server's prefix cache holds the tools."""
    file = json.loads(Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8"))
    tasks = []
    for entry in sorted(file["tasks"], key=lambda entry: entry.get("toolset", "")):
        toolset = file["toolsets"][entry.pop("toolset")] if "toolset" in entry else {}
        calls = [Call(**call) for call in entry.pop("calls", [])]
        tasks.append(Task(**entry, **toolset, calls=calls))
    return tasks
