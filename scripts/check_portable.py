"""Checks that only src/base/os* uses what is particular to Linux.

The compiler does half of this, since src/ is built without _GNU_SOURCE. This script covers what glibc offers anyway:
Linux's own headers, its paths, and the flags and functions that it adds to standard headers.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The headers under sys/ that every Unix has. sys/mman.h is left out, since memory is mapped through mem_map.
PORTABLE_SYS_HEADERS = "file|ioctl|queue|resource|select|socket|stat|statvfs|time|types|uio|un|utsname|wait"
LINUX_ONLY = re.compile(
    rf"""
      <sys/(?!(?:{PORTABLE_SYS_HEADERS})\.h>)[\w/]+\.h> | <(?:linux|asm)/[\w/]+\.h> | <(?:malloc|link|elf|hwloc)\.h>
    | ["/](?:proc|sys)/[\w%./]* | "/(?:proc|sys)"
    | \b(?:_GNU_SOURCE|O_(?:TMPFILE|DIRECT|PATH|NOATIME)|SOCK_(?:CLOEXEC|NONBLOCK)|POLLRDHUP|MSG_MORE)\b
    | \b(?:CLOCK_(?:BOOTTIME|\w+_COARSE)|_SC_\w*PHYS_PAGES)\b
    | \b(?:TCP_(?:CORK|DEFER_ACCEPT|INFO|KEEPIDLE|QUICKACK|USER_TIMEOUT))\b
    | \b(?:syscall|accept4|pipe2|dup3|ppoll|fallocate|sched_(?:[gs]etaffinity|getcpu)|pthread_\w+_np)(?=\s*\()
    """,
    re.VERBOSE,
)
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""", re.DOTALL)


def without_comments(code: str) -> str:
    """Keeps string literals and line numbers."""
    return COMMENT_OR_LITERAL.sub(lambda match: match[1] or "\n" * match[0].count("\n"), code)


def violations(sources: Path) -> Iterator[str]:
    for path in sorted(sources.rglob("*")):
        if path.suffix not in (".c", ".h", ".cu", ".cuh") or path.match("base/os*"):
            continue
        for number, line in enumerate(without_comments(path.read_text()).splitlines(), 1):
            for found in LINUX_ONLY.findall(line):
                name = found.strip('"')
                yield f"{path}:{number}: {name} is particular to Linux; go through base/os.h"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src"))) or None)
