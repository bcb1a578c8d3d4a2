"""The target's replies, and its hidden states over them."""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

from distil.run import Run, report

REPLIES_PER_SHARD = 64
REPLIES_PER_PASS = 4
MAX_PROMPT_TOKENS = 96  # of a prompt that the model writes itself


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
