"""Checks that includes run one way: a folder of src/ may include itself and the folders before it in LAYERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    *("base", "options", "quant", "format", "tokenizer", "jinja", "markup", "grammar", "kernels", "backend"),
    *("layers", "config", "models", "loader", "runner"),
    *("kv", "store", "sched", "sample", "draft", "engine", "chat", "api", "hub", "server", "bench", "cli"),
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^"/>]+)/')


def violations(sources: Path) -> Iterator[str]:
    for path in sorted(sources.glob("*/**/*")):
        if not path.is_file():
            continue
        layer = path.relative_to(sources).parts[0]
        if layer not in LAYERS:
            yield f"{path}: add {layer} to LAYERS in {Path(__file__).name}"
            continue
        forbidden = ["..", *LAYERS[LAYERS.index(layer) + 1 :]]
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if (include := INCLUDE.match(line)) and include[1] in forbidden:
                yield f"{path}:{number}: {layer} may not include {include[1]}/"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
    sys.exit("\n".join(found) or None)
