"""Distils a DFlash draft head for a Hugging Face model from that model's own replies (docs/heads.md).

    python tools/train_drafter.py MODEL OUT [--server URL] [--prompts FILE] [--minutes N]
    paceline serve -m MODEL --dflash OUT

It collects replies, records the model's hidden states over them, and trains. Each stage keeps its work in OUT/work, so
the same command carries on where an earlier run stopped.
"""

import argparse
import json
import math
import random
import sys
import time
import urllib.request
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

REPLIES_PER_SHARD = 64
REPLIES_PER_PASS = 4
MAX_PROMPT_TOKENS = 96  # of a prompt that the model writes itself
HELD_OUT_SHARE = 0.03
SAVE_EVERY_SECONDS = 120
NORM_EPS = 1e-6
ROPE_THETA = 10000.0


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn_width: int
    block: int
    taps: list[int]
    mask_token: int
    target_layers: int
    vocab: int


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_dim = shape.head_dim
        self.q_proj = nn.Linear(shape.width, shape.heads * shape.head_dim, bias=False)
        self.k_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_dim, bias=False)
        self.v_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_dim, bias=False)
        self.o_proj = nn.Linear(shape.heads * shape.head_dim, shape.width, bias=False)
        self.q_norm = nn.RMSNorm(shape.head_dim, NORM_EPS)
        self.k_norm = nn.RMSNorm(shape.head_dim, NORM_EPS)

    def split(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), -1, self.head_dim).transpose(0, 1).float()

    def forward(self, blocks: Tensor, context: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        """Keys are the context's rows, then the blocks'. `turns` has the rotary angles of each."""
        both = torch.cat([context, blocks])
        q = rotate(self.q_norm(self.split(self.q_proj(blocks))), turns[len(context) :])
        k = rotate(self.k_norm(self.split(self.k_proj(both))), turns)
        v = self.split(self.v_proj(both))
        mixed = functional.scaled_dot_product_attention(q[None], k[None], v[None], visible, enable_gqa=True)
        out: Tensor = self.o_proj(mixed[0].transpose(0, 1).flatten(1))
        return out


def rotate(heads: Tensor, turns: Tensor) -> Tensor:
    low, high = heads.chunk(2, -1)
    cos, sin = turns.cos(), turns.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(shape.width, shape.ffn_width, bias=False)
        self.up_proj = nn.Linear(shape.width, shape.ffn_width, bias=False)
        self.down_proj = nn.Linear(shape.ffn_width, shape.width, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        out: Tensor = self.down_proj(functional.silu(self.gate_proj(rows)) * self.up_proj(rows))
        return out


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(shape.width, NORM_EPS)
        self.self_attn = Attention(shape)
        self.post_attention_layernorm = nn.RMSNorm(shape.width, NORM_EPS)
        self.mlp = FeedForward(shape)

    def forward(self, rows: Tensor, context: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        rows = rows + self.self_attn(self.input_layernorm(rows), context, turns, visible)
        out: Tensor = rows + self.mlp(self.post_attention_layernorm(rows))
        return out


class Head(nn.Module):
    """Parameters have the names of the published checkpoints."""

    tap_scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.fc = nn.Linear(len(shape.taps) * shape.width, shape.width, bias=False)
        self.hidden_norm = nn.RMSNorm(shape.width, NORM_EPS)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, NORM_EPS)
        # A few channels of a residual stream are hundreds of times the rest. This evens them out, and ends up in `fc`.
        self.register_buffer("tap_scale", torch.ones(len(shape.taps) * shape.width))

    def forward(self, taps: Tensor, anchors: Tensor, embedded: Tensor) -> Tensor:
        """Runs many blocks of one sequence at once: [anchors, block, width] in and out.

        The block at an anchor sees itself, and the taps of the positions before the anchor."""
        count, block = embedded.shape[:2]
        known = torch.arange(len(taps), device=taps.device)
        positions = (anchors[:, None] + torch.arange(block, device=taps.device)).flatten()
        owner = torch.arange(count, device=taps.device).repeat_interleave(block)
        visible = torch.cat([known < anchors[owner, None], owner == owner[:, None]], 1)
        rates = ROPE_THETA ** -(torch.arange(0, self.shape.head_dim, 2, device=taps.device) / self.shape.head_dim)
        turns = torch.cat([known, positions])[:, None] * rates

        context = self.hidden_norm(self.fc(taps * self.tap_scale).float())
        rows = embedded.flatten(0, 1).float()
        for layer in self.layers:
            rows = layer(rows, context, turns, visible)
        out: Tensor = self.norm(rows)
        return out.view_as(embedded)

    def export(self, folder: Path) -> None:
        shape, weights = self.shape, self.state_dict()
        weights["fc.weight"] = weights["fc.weight"] * weights.pop("tap_scale")
        save_file({name: w.to("cpu", torch.bfloat16) for name, w in weights.items()}, folder / "model.safetensors")
        config = {
            "architectures": ["DFlashDraftModel"],
            "model_type": "qwen3",
            "dtype": "bfloat16",
            "block_size": shape.block,
            "dflash_config": {"mask_token_id": shape.mask_token, "target_layer_ids": shape.taps},
            "num_target_layers": shape.target_layers,
            "vocab_size": shape.vocab,
            "hidden_size": shape.width,
            "intermediate_size": shape.ffn_width,
            "num_hidden_layers": shape.layers,
            "layer_types": ["full_attention"] * shape.layers,
            "num_attention_heads": shape.heads,
            "num_key_value_heads": shape.kv_heads,
            "head_dim": shape.head_dim,
            "hidden_act": "silu",
            "attention_bias": False,
            "rms_norm_eps": NORM_EPS,
            "rope_theta": ROPE_THETA,
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


class OutOfTime(Exception):
    pass


class Run:
    """The options, the target, and the folder that holds the work so far."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline: float = time.monotonic() + 60 * options.minutes
        self.device = torch.device(options.device)
        self.dtype = getattr(torch, options.dtype)
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
        self.target: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=self.dtype)
        self.target.to(self.device).requires_grad_(False)
        ends = self.target.generation_config.eos_token_id
        self.end_tokens: list[int] = ends if isinstance(ends, list) else [] if ends is None else [ends]
        self.shape = self.choose_shape()
        self.work: Path = options.out / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.expect_same("states", {"model": options.model, "taps": self.shape.taps})

    def choose_shape(self) -> Shape:
        options, config = self.options, self.target.config.get_text_config()
        layers, width, heads = config.num_hidden_layers, config.hidden_size, config.num_attention_heads
        taps = options.taps or sorted({layers // 3, 2 * layers // 3, layers - 2} - {layers - 1})
        # transformers reports the last layer's output only after the final norm.
        if not all(0 <= tap < layers - 1 for tap in taps):
            sys.exit(
                f"--taps must be from 0 to {layers - 2}: the model has {layers} layers, and the last is not usable"
            )
        vocab = self.target.get_output_embeddings().out_features
        return Shape(
            width=width,
            layers=options.layers,
            heads=heads,
            kv_heads=getattr(config, "num_key_value_heads", heads),
            head_dim=getattr(config, "head_dim", None) or width // heads,
            ffn_width=getattr(config, "intermediate_size", None) or 3 * width,
            block=options.block_size,
            taps=taps,
            mask_token=vocab - 1,  # the rarest token of a merged vocabulary, or padding
            target_layers=layers,
            vocab=vocab,
        )

    def expect_same(self, stage: str, settings: dict[str, Any]) -> None:
        """Refuses to carry on work that was begun with other settings."""
        path = self.work / f"{stage}.json"
        if not path.exists():
            path.write_text(json.dumps(settings))
        for name, value in json.loads(path.read_text()).items():
            if settings[name] != value:
                sys.exit(f"{self.work} was begun with {name} {value}, not {settings[name]}; name another folder")

    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def check_time(self) -> None:
        if self.is_out_of_time():
            raise OutOfTime

    def save(self, name: str, value: Any) -> None:
        torch.save(value, self.work / "partial")
        (self.work / "partial").replace(self.work / name)


def report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def complete_on_server(url: str, prompt: list[int], count: int, temperature: float, seed: int) -> list[int]:
    body = {"prompt": prompt, "n_predict": count, "temperature": temperature, "seed": seed, "return_tokens": True}
    request = urllib.request.Request(
        url.rstrip("/") + "/completion", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request) as reply:
            return list(json.load(reply)["tokens"])
    except OSError as error:
        sys.exit(f"{request.full_url}: {error}")


def complete(run: Run, prompts: list[list[int]], count: int, temperature: float, seed: int) -> list[list[int]]:
    """Continues each prompt up to and including an end token."""
    if run.options.server:

        def ask(index: int) -> list[int]:
            return complete_on_server(run.options.server, prompts[index], count, temperature, seed + index)

        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(ask, range(len(prompts))))

    torch.manual_seed(seed)
    longest = max(map(len, prompts))
    ids = torch.tensor([[0] * (longest - len(prompt)) + prompt for prompt in prompts], device=run.device)
    mask = torch.tensor([[i >= longest - len(prompt) for i in range(longest)] for prompt in prompts], device=run.device)
    sampling = {"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}
    rows = run.target.generate(ids, attention_mask=mask.long(), max_new_tokens=count, pad_token_id=0, **sampling)
    replies = rows[:, longest:].tolist()
    return [row[: next((i + 1 for i, token in enumerate(row) if token in run.end_tokens), count)] for row in replies]


def render(run: Run, prompt: str | list[dict[str, str]]) -> str:
    if isinstance(prompt, str) and not run.tokenizer.chat_template:
        return prompt
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return str(run.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def encode(run: Run, text: str) -> list[int]:
    return list(run.tokenizer.encode(text, add_special_tokens=not run.tokenizer.chat_template))


def invent_prompts(run: Run, count: int, seed: int) -> list[list[int]]:
    """A chat model that is given the opening of a user's turn writes a plausible request."""
    if not run.tokenizer.chat_template:
        sys.exit("the model has no chat template, so it cannot write its own prompts; give --prompts")
    opening = encode(run, render(run, "\0").split("\0")[0])
    written = complete(run, [opening] * count, MAX_PROMPT_TOKENS, 1.0, seed)
    return [encode(run, render(run, run.tokenizer.decode(ids, skip_special_tokens=True))) for ids in written]


def read_prompts(run: Run, path: Path) -> list[list[int]]:
    prompts = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            prompt = json.loads(line)
            prompts.append(prompt if isinstance(prompt[0], int) else encode(run, render(run, prompt)))
            if not all(token in range(run.shape.vocab) for token in prompts[-1]):
                raise ValueError
        except (ValueError, LookupError, TypeError):
            sys.exit(f"{path}:{number}: expected a JSON string, a list of messages or a list of the model's token ids")
    return prompts


def collect_replies(run: Run) -> list[Path]:
    options = run.options
    given = read_prompts(run, options.prompts)[: options.replies] if options.prompts else None
    total = options.replies if given is None else len(given)
    paths = []
    for first in range(0, total, REPLIES_PER_SHARD):
        paths.append(run.work / f"replies-{first:07}.pt")
        if paths[-1].exists():
            continue
        run.check_time()
        count = min(REPLIES_PER_SHARD, total - first)
        prompts = invent_prompts(run, count, first) if given is None else given[first : first + count]
        replies = complete(run, prompts, options.reply_tokens, options.temperature, first)
        run.save(paths[-1].name, list(zip(prompts, replies, strict=True)))
        report(f"replies: {first + count} of {total}")
    return paths


Sample = dict[str, Any]  # tokens, prompt_count, and by position: taps, and final (the input of the output head)


def record_states(run: Run, replies: list[Path]) -> list[Sample]:
    samples: list[Sample] = []
    for index, source in enumerate(replies):
        path = source.with_name(source.name.replace("replies", "states"))
        if not path.exists():
            run.check_time()
            pairs = sorted(torch.load(source), key=lambda pair: len(pair[0] + pair[1]))
            groups = [pairs[first : first + REPLIES_PER_PASS] for first in range(0, len(pairs), REPLIES_PER_PASS)]
            run.save(path.name, [sample for group in groups for sample in states_of(run, group)])
            report(f"hidden states: {index + 1} of {len(replies)} shards")
        samples += torch.load(path, mmap=True)
    return [sample for sample in samples if len(sample["tokens"]) > sample["prompt_count"] + 1]


def states_of(run: Run, pairs: list[tuple[list[int], list[int]]]) -> list[Sample]:
    texts = [torch.tensor(prompt + reply) for prompt, reply in pairs]
    padded = nn.utils.rnn.pad_sequence(texts, batch_first=True).to(run.device)  # at the end, where nothing sees it
    layers = run.target(padded, output_hidden_states=True, use_cache=False, logits_to_keep=1).hidden_states
    states = {"taps": torch.cat([layers[tap + 1] for tap in run.shape.taps], -1), "final": layers[-1]}
    return [
        {"tokens": text, "prompt_count": len(pairs[row][0])}
        | {name: state[row, : len(text)].to("cpu", torch.bfloat16, copy=True) for name, state in states.items()}
        for row, text in enumerate(texts)
    ]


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
