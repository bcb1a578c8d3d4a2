#!/usr/bin/env python3
"""Measures `paceline serve` on loopback. A benchmark: run it on a quiet machine.

    tools/serving_check.py -m MODEL [CHECK...] [-- FLAGS FOR THE ENGINE]

prefix    first-token time of a long prompt, cold and with its prefix cached
overhead  the same generation over HTTP and through the library (`paceline run`), interleaved
gap       the longest pause in a stream while a long prompt arrives beside it
soak      many concurrent clients, and resident memory once a fixed pool is full
mixed     good, bad and abandoned requests for --seconds; fails on a wrong reply, growth or a descriptor left open
masks     what a schema adds to the choice of each token, against a plain decode step
tools     parsing, rendering and compiling 30 tools, against the prefill of their prompt
restart   first-token time of a long prompt, cold and from --cache-dir after a restart
saving    requests with new prompts, with and without --cache-dir, interleaved
"""

import argparse
import http.client
import sys
from collections.abc import Callable

from serving_checks.schemas import check_masks, check_tools
from serving_checks.server import ROOT, CheckError
from serving_checks.soak import check_mixed, check_soak
from serving_checks.timing import check_gap, check_overhead, check_prefix, check_restart, check_saving

CHECKS: dict[str, Callable[[argparse.Namespace], None]] = {
    "prefix": check_prefix,
    "overhead": check_overhead,
    "gap": check_gap,
    "soak": check_soak,
    "mixed": check_mixed,
    "masks": check_masks,
    "tools": check_tools,
    "restart": check_restart,
    "saving": check_saving,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", help="default: all")
    parser.add_argument("-m", "--model", required=True)
    parser.add_argument("--binary", default=ROOT / "build" / "paceline")
    sizes = {"reps": 5, "prefix-tokens": 2000, "suffix-tokens": 16, "decode-tokens": 256, "arriving-tokens": 4000}
    sizes |= {"restart-tokens": 4000, "disk-mb": 1024, "seconds": 600}
    for name, default in (sizes | {"clients": 256, "requests": 10000, "kv-tokens": 4096}).items():
        parser.add_argument(f"--{name}", type=positive, default=default, metavar="N", help=f"default: {default}")
    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_intermixed_args(words[:end])
    args.engine_flags = words[end + 1 :]
    for name in set(args.checks) - set(CHECKS):
        parser.error(f"there is no check '{name}'; choose from {', '.join(CHECKS)}")
    return args


def main() -> None:
    args = parse_arguments(sys.argv[1:])
    for name in args.checks or CHECKS:
        try:
            CHECKS[name](args)
        except (CheckError, OSError, http.client.HTTPException) as error:
            sys.exit(f"{name}: {error}")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
