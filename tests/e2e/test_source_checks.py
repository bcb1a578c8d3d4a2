"""The checks that `make lint` runs on the layout of src/, each shown failing on a small tree."""

import itertools
import re
import subprocess
import sys

import pytest
from harness import ROOT

SCRIPTS = ROOT / "scripts"


def complaints(script, root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    result = subprocess.run([sys.executable, SCRIPTS / script, "."], cwd=root, capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr.splitlines()


def test_an_upward_include_is_refused(tmp_path):
    files = {"kv/a.c": '#include "base/mem.h"\n#include "kv/a.h"\n#include "engine/engine.h"\n'}
    assert complaints("check_includes.py", tmp_path, files) == ["kv/a.c:3: kv may not include engine/"]


def includes_of(*targets):
    return "".join(f'#include "{target}"\n' for target in targets)


def test_includes_that_run_one_way_are_accepted(tmp_path):
    files = {"kv/a.c": includes_of("kv/a.h", "kv/b.h", "kv/c.h"), "kv/a.h": "", "kv/b.h": includes_of("kv/c.h")}
    assert complaints("check_includes.py", tmp_path, files | {"kv/c.h": "#include <string.h>\n"}) == []


def test_every_circle_of_includes_is_refused(tmp_path):
    """The first circle passes through a source file and its header, and the second has a relative include."""
    files = {"kv/a.c": includes_of("kv/a.h", "kv/b.h"), "kv/a.h": ""}
    files |= {"kv/b.h": includes_of("kv/c.h"), "kv/c.h": includes_of("kv/a.h")}
    files |= {"store/x.h": includes_of("y.h"), "store/y.h": includes_of("store/x.h")}
    edges = set()
    for line in complaints("check_includes.py", tmp_path, files):
        edges |= set(itertools.pairwise(line.removeprefix("a circle of includes: ").split(" -> ")))
    first, second = (
        {("kv/a", "kv/b"), ("kv/b", "kv/c"), ("kv/c", "kv/a")},
        {("store/x", "store/y"), ("store/y", "store/x")},
    )
    assert edges == first | second


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("#include <sys/eventfd.h>", "<sys/eventfd.h>"),
        ("#include <linux/futex.h>", "<linux/futex.h>"),
        ("#define _GNU_SOURCE", "_GNU_SOURCE"),
        ('FILE *f = fopen("/proc/self/status", "r");', "/proc/self/status"),
        ('DIR *d = opendir("/sys");', "/sys"),
        ("int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);", "SOCK_CLOEXEC"),
        ('long id = puts("/*") + syscall(186); /* */', "syscall"),
    ],
)
def test_linux_is_refused_outside_the_os_module(tmp_path, line, named):
    allowed = "#include <sys/stat.h>\n/* Comments may name\n * /proc/self and O_TMPFILE. */\n"
    files = {"base/os_linux.c": line, "kv/a.c": allowed + line}
    expected = f"kv/a.c:4: {named} is particular to Linux; go through base/os.h"
    assert complaints("check_portable.py", tmp_path, files) == [expected]


def test_the_functions_that_the_architecture_names_exist():
    named = set(re.findall(r"`(\w+)\(\)`", (ROOT / "docs/architecture.md").read_text()))
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    assert named and named - set(re.findall(r"^\w.*?(\w+)\(", source, re.M)) == set()


def test_the_manual_lists_every_architecture():
    """The refusal of an unknown architecture sends people there."""
    source = "".join(path.read_text() for path in (ROOT / "src/models").glob("*.c"))
    names = set(re.findall(r'\.(?:model_type|multimodal_type|gguf_name) = "([^"]+)"', source))
    assert names and names - set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/models.md").read_text())) == set()
