"""Fits the lookup drafter's weights to recorded replies, and replays those replies to estimate its speed-up.

    build/tests/lookup_probe record MODEL < CHATS.jsonl > RECORDING.jsonl
    python tools/fit_lookup.py fit RECORDING.jsonl > weights.h     # belongs in src/draft/lookup
    build/tests/lookup_probe wrong MODEL < RECORDING.jsonl > WRONG.jsonl    # after a rebuild
    python tools/fit_lookup.py fit-hunches WRONG.jsonl > hunch_weights.h
    python tools/fit_lookup.py replay WRONG.jsonl                  # after a rebuild

A line of CHATS.jsonl is {"category": ..., "messages": [...]}. Replies that loop are left out of fitting and of figures.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

Transcript = dict[str, Any]

HIDDEN = 16
STEPS, HUNCH_STEPS = 2500, 600
BATCH = 512
MAX_CANDIDATES = 24
HEAT, LUCK = -2, -1  # the last two features
MEAN_NOISE = 0.5772
# What a pass of 1 to 16 rows costs on two cores, in passes of one row.
PASS_COST = np.interp(range(1, 17), [1, 2, 3, 4, 6, 8, 12, 16], [1.0, 1.05, 1.1, 1.2, 1.4, 1.7, 2.3, 3.0])
COPYING = ("edit", "copy")


def reply_tokens(transcript: Transcript) -> list[int]:
    return [step["token"] for step in transcript["reply"]]


def loops(transcript: Transcript) -> bool:
    """Whether over a third of the reply's runs of 8 tokens repeat an earlier one."""
    tokens = reply_tokens(transcript)
    runs = [tuple(tokens[i : i + 8]) for i in range(len(tokens) - 7)]
    return len(set(runs)) < len(runs) * 2 / 3


def run_probe(probe: Path, what: str, memory: str, transcripts: list[Transcript]) -> Iterator[tuple[Transcript, Any]]:
    lines = "\n".join(map(json.dumps, transcripts))
    output = subprocess.run([probe, what, memory], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    return zip(transcripts, map(json.loads, output.splitlines()), strict=True)


@dataclass
class Example:
    features: Any  # by candidate
    right: int  # the index of the right candidate, or MAX_CANDIDATES for none


def greedy_example(candidates: Any, token: int) -> Example:
    ids = candidates[:, 0].tolist()
    return Example(candidates[:, 1:].copy(), ids.index(token) if token in ids else MAX_CANDIDATES)


def sampled_example(candidates: Any, top: list[tuple[int, float]], rng: Any) -> Example:
    """The same position, had its token been sampled at some temperature with noise that the drafter knows."""
    heat = rng.uniform(0.3, 1.2)
    noise: dict[int, float] = defaultdict(rng.gumbel)
    scores = {token: logprob / heat + noise[token] for token, logprob in top}
    # The tokens that were not recorded stand in as several that are a little less likely than the last that was.
    unlisted, each = max(1 - sum(np.exp(logprob) for _, logprob in top), 1e-9), top[-1][1] - 1
    scores[-1] = np.log(unlisted) - each + each / heat + noise[-1]
    example = greedy_example(candidates, max(scores, key=lambda token: scores[token]))
    example.features[:, HEAT] = heat
    example.features[:, LUCK] = [heat * (noise[int(token)] - MEAN_NOISE) for token in candidates[:, 0]]
    return example


def with_candidates(transcript: Transcript, share: float, rng: Any) -> Transcript:
    reply = [step if rng.random() < share else step | {"top": []} for step in transcript["reply"]]
    return transcript | {"reply": reply}


def collect(probe: Path, transcripts: list[Transcript]) -> Iterator[tuple[Transcript, Example]]:
    rng = np.random.default_rng(0)
    # In service some prompts come again, and the engine may hold the target's candidates back.
    for memory, order, share in (
        ("cold", transcripts, 1.0),
        ("warm", transcripts + transcripts[::16], 1.0),
        ("warm", transcripts[::-1], 1.0),
        ("warm", transcripts[1::2] + transcripts[::2] + transcripts[1::16], 0.2),
    ):
        shown = [with_candidates(transcript, share, rng) for transcript in order]
        for transcript, (_, positions) in zip(order, run_probe(probe, "evidence", memory, shown), strict=True):
            for step, found in zip(transcript["reply"][1:], positions, strict=True):
                if not found:
                    continue
                candidates = np.array(found, dtype=np.float32)
                yield transcript, greedy_example(candidates, step["token"])
                if rng.random() < 0.4:
                    yield transcript, sampled_example(candidates, step["top"], rng)


def collect_hunches(probe: Path, transcripts: list[Transcript]) -> Iterator[tuple[Transcript, Example]]:
    for memory in "cold", "warm":
        for transcript, positions in run_probe(probe, "hunches", memory, transcripts):
            for token, found in positions:
                yield transcript, greedy_example(np.array(found, dtype=np.float32), token)


class Examples:
    def __init__(self, examples: list[Example]) -> None:
        self.features = torch.from_numpy(np.concatenate([example.features for example in examples]))
        self.counts = torch.tensor([len(example.features) for example in examples])
        self.starts = self.counts.cumsum(0) - self.counts
        self.right = torch.tensor([example.right for example in examples])

    def loss(self, network: torch.nn.Module, chosen: torch.Tensor) -> torch.Tensor:
        slots = torch.arange(MAX_CANDIDATES + 1)
        present = slots < self.counts[chosen, None]
        scores = torch.full(present.shape, -torch.inf)
        scores[:, MAX_CANDIDATES] = 0
        scores[present] = network(self.features[(self.starts[chosen, None] + slots)[present]])[:, 0]
        return torch.nn.functional.cross_entropy(scores, self.right[chosen])


def c_floats(values: torch.Tensor) -> str:
    return "{" + ", ".join(f"{value:.3f}f" for value in values.tolist()) + "}"


def fit(probe: Path, transcripts: list[Transcript], held_out: int, hunches: bool) -> None:
    prefix, steps = ("hunch_", HUNCH_STEPS) if hunches else ("", STEPS)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    unseen = {id(transcript) for transcript in random.Random(0).sample(transcripts, held_out)}
    pairs = list((collect_hunches if hunches else collect)(probe, transcripts))
    examples = Examples([example for _, example in pairs])
    is_unseen = torch.tensor([id(transcript) in unseen for transcript, _ in pairs])
    training, checking = torch.where(~is_unseen)[0], torch.where(is_unseen)[0]

    first, last = torch.nn.Linear(examples.features.shape[1], HIDDEN), torch.nn.Linear(HIDDEN, 1)
    network = torch.nn.Sequential(first, torch.nn.ReLU(), last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=steps)
    for _ in range(steps):
        optimizer.zero_grad()
        torch.autograd.backward(examples.loss(network, training[torch.randint(len(training), (BATCH,))]))
        optimizer.step()
        schedule.step()
    for name, chosen in ("fitted", training), ("held out", checking):
        if len(chosen):
            print(f"{name}: {len(chosen)} examples, loss {examples.loss(network, chosen).item():.4f}", file=sys.stderr)

    print("/* Written by tools/fit_lookup.py; docs/lookup.md says from what. Only ranker.c includes it. */")
    print("#pragma once\n")
    print(f"static const float {prefix}input_weights[][{HIDDEN}] = {{")
    print("".join(f"    {c_floats(row)},\n" for row in first.weight.T) + "};")
    print(f"static const float {prefix}hidden_bias[] = {c_floats(first.bias)};")
    print(f"static const float {prefix}output_weights[] = {c_floats(last.weight[0])};")
    print(f"static const float {prefix}output_bias = {last.bias.item():.3f}f;")


def decode(tokens: list[int], chains: list[list[tuple[int, float]]]) -> Any:
    """Tokens, passes, cost, proposals and acceptances, when each pass has the depth that promises the most."""
    totals, at = np.zeros(5), 0
    while at < len(chains):
        chain = chains[at][: len(chains) - at - 1]
        expected = np.cumsum(np.cumprod([1] + [confidence for _, confidence in chain]))
        depth = int(np.argmax(expected / PASS_COST[: len(expected)]))
        accepted = next((i for i in range(depth) if chain[i][0] != tokens[at + 1 + i]), depth)
        totals += accepted + 1, 1, PASS_COST[depth], depth, accepted
        at += accepted + 1
    return totals


def replay(probe: Path, transcripts: list[Transcript]) -> None:
    for memory in "cold", "warm":
        totals: dict[str, Any] = defaultdict(lambda: np.zeros(5))
        outcomes: dict[int, list[tuple[float, bool]]] = defaultdict(list)
        for transcript, chains in run_probe(probe, "chains", memory, transcripts):
            tokens, category = reply_tokens(transcript), transcript["category"]
            for name in [category] if category in COPYING else [category, f"(all but {' and '.join(COPYING)})"]:
                totals[name] += decode(tokens, chains)
            for token, chain in zip(tokens[1:], chains, strict=True):
                for proposal, confidence in chain[:1]:
                    outcomes[min(int(confidence * 10), 9)].append((confidence, proposal == token))
        print(f"{memory:24} tokens  a pass  speed-up  accepted")
        for name, (count, passes, cost, drafted, accepted) in sorted(totals.items()):
            print(f"{name:24} {count:6.0f} {count / passes:7.2f} {count / cost:9.2f} {accepted / max(drafted, 1):9.0%}")
        means = (np.mean(outcomes[tenth], axis=0) for tenth in sorted(outcomes))
        print("confidence/right:", *(f"{confidence:.2f}/{right:.2f}" for confidence, right in means), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["fit", "fit-hunches", "replay"])
    parser.add_argument("recording", type=Path)
    parser.add_argument("--probe", type=Path, default=Path("build/tests/lookup_probe"))
    parser.add_argument("--held-out", type=int, default=0, help="replies to check the fit on, and not to fit")
    args = parser.parse_args()
    recorded = [json.loads(line) for line in args.recording.read_text().splitlines()]
    transcripts = [transcript for transcript in recorded if not loops(transcript)]
    print(f"{len(recorded) - len(transcripts)} of {len(recorded)} replies loop", file=sys.stderr)
    if args.action != "replay":
        fit(args.probe, transcripts, args.held_out, args.action == "fit-hunches")
    else:
        replay(args.probe, transcripts)


if __name__ == "__main__":
    main()
