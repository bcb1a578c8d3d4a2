"""Checks that includes run one way.

A folder of src/ may include itself and the folders before it in LAYERS. No modules may include each other in a circle,
where a module is a source file together with the header of the same name.
"""

import os
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

LAYERS = [
    *("base", "options", "quant", "format", "tokenizer", "jinja", "markup", "grammar", "kernels", "backend"),
    *("layers", "config", "models", "loader", "runner"),
    *("kv", "store", "sched", "sample", "draft", "engine", "chat", "api", "hub", "server", "bench", "cli"),
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def includes(path: Path) -> Iterator[tuple[int, str]]:
    """The line number and the target of each #include in a file."""
    for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
        if include := INCLUDE.match(line):
            yield number, include[1]


def source_files(sources: Path) -> list[Path]:
    return sorted(path for path in sources.glob("*/**/*") if path.is_file())


def upward_includes(sources: Path) -> Iterator[str]:
    for path in source_files(sources):
        layer = path.relative_to(sources).parts[0]
        if layer not in LAYERS:
            yield f"{path}: add {layer} to LAYERS in {Path(__file__).name}"
            continue
        forbidden = ["..", *LAYERS[LAYERS.index(layer) + 1 :]]
        for number, target in includes(path):
            folder, slash, _ = target.partition("/")
            if slash and folder in forbidden:
                yield f"{path}:{number}: {layer} may not include {folder}/"


def circles(sources: Path) -> Iterator[str]:
    def module(path: Path) -> str:
        return os.path.relpath(path.with_suffix(""), sources)

    included_by: dict[str, list[str]] = {}
    for path in source_files(sources):
        for _, target in includes(path):
            # The compiler looks beside the file first. A header that is in neither place is not one of ours.
            header = next((place for place in (path.parent / target, sources / target) if place.is_file()), None)
            if header and module(header) != module(path):
                included_by.setdefault(module(header), []).append(module(path))
    while True:
        try:
            TopologicalSorter(included_by).prepare()
            return
        except CycleError as error:
            circle = error.args[1]
            yield f"a circle of includes: {' -> '.join(circle)}"
            # graphlib finds one circle at a time, so cut this one and look again.
            included_by[circle[1]] = [name for name in included_by[circle[1]] if name != circle[0]]


if __name__ == "__main__":
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "src")
    sys.exit("\n".join([*upward_includes(root), *circles(root)]) or None)
