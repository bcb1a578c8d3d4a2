"""Distils a DFlash draft head for a Hugging Face model from that model's own replies (docs/heads.md).

    python tools/train_drafter.py MODEL OUT [--server URL] [--prompts FILE] [--minutes N]
    paceline serve -m MODEL --dflash OUT

It collects replies, records the model's hidden states over them, and trains. Each stage keeps its work in OUT/work, so
the same command carries on where an earlier run stopped.
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from distil.run import OutOfTime, Run, report
from distil.samples import (
    collect_replies,
    record_states,
)
from distil.training import (
    train,
)


def at_least(least: int) -> Any:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, count = parser.add_argument, at_least(1)
    add("model", help="the target: a Hugging Face name or folder")
    add("out", type=Path, help="the folder to write the head to")
    add("--minutes", type=float, default=math.inf, help="stop after about this long; run again to carry on")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="where PyTorch runs")
    add("--dtype", choices=["bfloat16", "float32"], default="bfloat16", help="float32 suits CPUs without bfloat16")
    add("--server", help="the URL of a `paceline serve` of the same model, to write the replies faster")
    add("--prompts", type=Path, help="JSON lines: strings, chats or token ids; otherwise the model writes its own")
    add("--replies", type=count, default=4096, help="replies to learn from")
    add("--reply-tokens", type=count, default=256, help="the longest reply")
    add("--temperature", type=float, default=0.0, help="of the replies")
    add("--layers", type=count, default=2, help="of the head")
    add("--block-size", type=at_least(2), default=8, help="one more than the tokens proposed at once")
    add("--taps", type=int, nargs="+", help="the target's layers to read, from 0; otherwise three spread over it")
    add("--steps", type=count, default=4000, help="of training")
    add("--batch", type=count, default=16, help="replies in a step")
    add("--anchors", type=count, default=48, help="blocks taken from each")
    add("--learning-rate", type=float, default=4e-3, help="at its peak")
    add("--loss-tokens", type=count, default=4096, help="common tokens that every step's loss covers")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    run = Run(parse(arguments))
    try:
        train(run, record_states(run, collect_replies(run)))
    except OutOfTime:
        report("out of time; the same command carries on from here")


if __name__ == "__main__":
    main()
