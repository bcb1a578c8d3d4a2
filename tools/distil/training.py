"""Fits a head to the samples."""

import json
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from distil.head import Head
from distil.run import OutOfTime, Run, report
from distil.samples import REPLIES_PER_SHARD, Sample

HELD_OUT_SHARE = 0.03
SAVE_EVERY_SECONDS = 120


@dataclass
class Guesses:
    """For each block and each position after its first: [blocks, block - 1, ...]."""

    hidden: Tensor
    teacher: Tensor  # the target's hidden state that chose the label
    labels: Tensor
    valid: Tensor  # false past the end of the reply


def guess(run: Run, head: Head, samples: Sequence[Sample], rng: random.Random) -> Guesses:
    parts = []
    for sample in samples:
        tokens, final = sample["tokens"].to(run.device), sample["final"].to(run.device)
        choices = range(sample["prompt_count"], len(tokens) - 1)
        anchors = torch.tensor(rng.sample(choices, min(run.options.anchors, len(choices))), device=run.device)
        blocks = torch.full((len(anchors), run.shape.block), run.shape.mask_token, device=run.device)
        blocks[:, 0] = tokens[anchors]
        hidden = head(sample["taps"].to(run.device), anchors, run.target.get_input_embeddings().weight[blocks])
        wanted = anchors[:, None] + torch.arange(1, run.shape.block, device=run.device)
        at = wanted.clamp(max=len(tokens) - 1)
        parts.append((hidden[:, 1:], final[at - 1], tokens[at], wanted == at))
    return Guesses(*(torch.cat(column) for column in zip(*parts, strict=True)))


def loss_of(guesses: Guesses, output: Tensor, common: Tensor) -> Tensor:
    """Cross-entropy with the reply's token and the target's distribution, half each; early positions count most.

    The output head would be most of the work, so it is cut to the common tokens, the labels and some others."""
    others = torch.randint(len(output), (len(common) // 4,), device=output.device)
    ids, places = torch.unique(torch.cat([guesses.labels.flatten(), common, others]), return_inverse=True)
    labels = places[: guesses.labels.numel()].view_as(guesses.labels)
    rows = output[ids]
    scores = functional.linear(guesses.hidden, rows).float().log_softmax(-1)
    wanted = functional.linear(guesses.teacher.to(rows.dtype), rows).float().softmax(-1)
    losses = -((wanted * scores).sum(-1) + scores.gather(-1, labels[..., None])[..., 0]) / 2
    positions = losses.shape[1]
    weights = guesses.valid * torch.exp(-2 * torch.arange(positions, device=output.device) / (positions + 1))
    return (losses * weights).sum() / weights.sum()


def acceptance(run: Run, head: Head, samples: Sequence[Sample]) -> list[float]:
    """Entry p is the share of blocks whose first p + 1 guesses are all right."""
    right = []
    with torch.no_grad():
        for sample in samples:
            guesses = guess(run, head, [sample], random.Random(0))
            best = run.target.get_output_embeddings()(guesses.hidden.to(run.dtype)).argmax(-1)
            right.append(((best == guesses.labels) & guesses.valid).cumprod(1))
    return torch.cat(right).float().mean(0).tolist()


def start_head(run: Run, samples: Sequence[Sample]) -> Head:
    torch.manual_seed(0)
    head = Head(run.shape)
    # Position 0 is left out: it is where attention rests, and its states are unlike any other's.
    head.tap_scale.copy_(1 / (spread([sample["taps"][1:] for sample in samples[:REPLIES_PER_SHARD]]) + 1e-6))
    with torch.no_grad():
        head.norm.weight.copy_(spread([sample["final"][1:] for sample in samples[:REPLIES_PER_SHARD]]) / 2)
        for name, weight in head.named_parameters():
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                weight.zero_()
    return head.to(run.device)


def spread(rows: list[Tensor]) -> Tensor:
    return torch.cat(rows).float().square().mean(0).sqrt()


def train(run: Run, samples: list[Sample]) -> None:
    options = run.options
    if len(samples) < 2:
        sys.exit("training needs at least two replies of two tokens or more")
    run.expect_same("training", asdict(run.shape))
    random.Random(0).shuffle(samples)
    held = max(1, round(HELD_OUT_SHARE * len(samples)))
    held_out, samples = samples[:held], samples[held:]
    output = run.target.get_output_embeddings().weight
    counts = torch.cat([sample["tokens"] for sample in samples]).bincount(minlength=len(output))
    common = counts.topk(min(options.loss_tokens, len(output))).indices.to(run.device)

    head = start_head(run, samples)
    matrices, norms = ([p for p in head.parameters() if p.ndim == ndim] for ndim in (2, 1))
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(matrices, weight_decay=0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(norms, weight_decay=0),
    ]
    parts: list[Any] = [head, *optimizers]
    step = 0
    if (run.work / "training.pt").exists():
        step, states = torch.load(run.work / "training.pt", map_location=run.device)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    saved_at = time.monotonic()
    while step < options.steps:
        # Warm up, hold, and fall to zero over the second half.
        rate = options.learning_rate * min((step + 1) / 20, 1, 2 * (1 - step / options.steps))
        rng = random.Random(step)  # so that a resumed run is the same run
        torch.manual_seed(step)
        with torch.autocast(run.device.type, run.dtype, enabled=run.dtype != torch.float32):
            loss = loss_of(guess(run, head, rng.choices(samples, k=options.batch), rng), output, common)
        head.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        step += 1
        if step % 20 == 0:
            report(f"step {step} of {options.steps}: loss {loss.item():.3f}")
        stops = step < options.steps and run.is_out_of_time()
        if stops or step == options.steps or time.monotonic() > saved_at + SAVE_EVERY_SECONDS:
            run.save("training.pt", (step, [part.state_dict() for part in parts]))
            head.export(options.out)
            saved_at = time.monotonic()
        if stops:
            raise OutOfTime
    print(json.dumps({"steps": step, "held_out_acceptance": [round(a, 3) for a in acceptance(run, head, held_out)]}))
