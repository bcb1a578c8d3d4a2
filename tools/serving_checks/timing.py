"""What the caches gain, and what HTTP and a long prompt cost a stream."""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median, stdev

from serving_checks.server import GREEDY, CheckError, Server, command, serve, spread


def first_token(server: Server, prompt: list[int]) -> tuple[float, int]:
    """Milliseconds as the client sees them, and the tokens that came from the cache."""
    started = time.perf_counter()
    events = list(server.stream(GREEDY | {"prompt": prompt, "n_predict": 1}))
    return (events[0][0] - started) * 1000, events[-1][1]["stats"]["cached_tokens"]


def check_prefix(args: argparse.Namespace) -> None:
    cold, warm = [], []
    with serve(args) as server:
        first_token(server, server.random_prompt(-1, 32))
        for repetition in range(args.reps):
            prefix = server.random_prompt(2 + repetition, args.prefix_tokens)
            cold.append(first_token(server, prefix + [1] * args.suffix_tokens)[0])
            milliseconds, cached = first_token(server, prefix + [2] * args.suffix_tokens)
            if cached != len(prefix):
                raise CheckError(f"{cached} tokens came from the cache, not {len(prefix)}")
            warm.append(milliseconds)
    print(f"prefix: {args.prefix_tokens} shared tokens, then {args.suffix_tokens} new ones; time to the first token")
    print(f"  cold  {spread(cold, 'ms')}")
    print(f"  warm  {spread(warm, 'ms')}")
    print(f"  warm is {median(cold) / median(warm):.1f} times sooner")


def check_restart(args: argparse.Namespace) -> None:
    cold: list[float] = []
    restored: list[float] = []
    for repetition in range(args.reps):
        with tempfile.TemporaryDirectory() as folder:
            for samples, expected in (cold, 0), (restored, args.restart_tokens - 1):
                with serve(args, "--cache-dir", folder) as server:
                    server.stats(GREEDY | {"prompt": [0], "n_predict": 2, "cache_prompt": False})
                    milliseconds, cached = first_token(server, server.random_prompt(repetition, args.restart_tokens))
                if cached != expected:
                    raise CheckError(f"{cached} tokens came from the cache, not {expected}")
                samples.append(milliseconds)
    print(f"restart: time to the first token after {args.restart_tokens}, each time in a new server")
    print(f"  cold      {spread(cold, 'ms')}")
    print(f"  restored  {spread(restored, 'ms')}")
    print(f"  restored is {median(cold) / median(restored):.1f} times sooner")


def check_saving(args: argparse.Namespace) -> None:
    """A prompt is saved while its reply is decoded, so that a request bears its own cost."""
    ratios = []
    pool = "--kv-tokens", args.kv_tokens
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(args, *pool) as plain,
        serve(args, *pool, "--cache-dir", folder, "--cache-disk-mb", args.disk_mb) as saving,
    ):
        for pair in range(args.reps):
            request = GREEDY | {
                "prompt": plain.random_prompt(pair, args.prefix_tokens),
                "n_predict": args.decode_tokens,
            }
            took = {}
            for server in (plain, saving) if pair % 2 else (saving, plain):
                stats = server.stats(request)
                took[server.pid] = stats["ttft"]["ttft_ms"] + stats["decode_ms"]
            ratios.append(100 * (took[saving.pid] / took[plain.pid] - 1))
    print(f"saving: {args.prefix_tokens} new prompt tokens, then {args.decode_tokens} decoded")
    print(f"  saving adds  {spread(ratios, '%')}")
    if len(ratios) > 1:
        print(f"  mean {mean(ratios):.1f} %, with a standard error of {stdev(ratios) / len(ratios) ** 0.5:.1f}")


def check_overhead(args: argparse.Namespace) -> None:
    """The library's time is the engine's own, from the call to the finish. HTTP's is the client's, from connecting to
    the last event. `run --json` computes logprobs, so the HTTP request asks for them too."""
    prompt = "The history of the printing press begins"
    run = command(args, "run", "--raw", "--json", "--temp", 0, "--ignore-eos", "-n", args.decode_tokens, prompt)
    request = GREEDY | {"prompt": prompt, "n_predict": args.decode_tokens, "n_probs": 1, "cache_prompt": False}
    library, served = [], []
    with serve(args) as server:
        list(server.stream(request))
        for _ in range(args.reps):
            ran = subprocess.run(run, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if ran.returncode:
                raise CheckError(f"paceline run failed:\n{ran.stderr}")
            result = json.loads(ran.stdout)
            library.append(result["stats"]["ttft"]["ttft_ms"] + result["stats"]["decode_ms"])

            started = time.perf_counter()
            events = list(server.stream(request))
            served.append((events[-1][0] - started) * 1000)
            if [token for _, event in events for token in event["tokens"]] != result["tokens"]:
                raise CheckError("the library and the server gave different tokens")
    print(f"overhead: {args.decode_tokens} greedy tokens, the same from both")
    print(f"  library         {spread(library, 'ms')}")
    print(f"  HTTP, streamed  {spread(served, 'ms')}")
    by_median, by_best = median(served) / median(library) - 1, min(served) / min(library) - 1
    print(f"  HTTP costs {by_median:+.2%} by the medians, {by_best:+.2%} by the best of each")


def check_gap(args: argparse.Namespace) -> None:
    tokens_before = 32
    with serve(args) as server, ThreadPoolExecutor(1) as pool:
        prompt = server.random_prompt(0, args.arriving_tokens)
        times, arrival = [], None
        for now, event in server.stream(GREEDY | {"prompt": "Once upon a time"}):
            if event["stop"]:
                raise CheckError("the stream filled its context before the prompt was done")
            times.append(now)
            if len(times) == tokens_before:
                arrival = pool.submit(first_token, server, prompt)
            elif arrival and arrival.done():
                break
        assert arrival
        prompt_ms = arrival.result()[0]
    gaps = [(later - earlier) * 1000 for earlier, later in itertools.pairwise(times)]
    print(f"gap: one stream, while a prompt of {args.arriving_tokens} tokens arrives and takes {prompt_ms:.0f} ms")
    print(f"  between tokens before  {spread(gaps[: tokens_before - 1], 'ms')}")
    print(f"  between tokens beside  {spread(gaps[tokens_before - 1 :], 'ms')}")
    print(f"  longest gap {max(gaps[tokens_before - 1 :]):.1f} ms")
