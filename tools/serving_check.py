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
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

Json = dict[str, Any]
GREEDY: Json = {"temperature": 0, "ignore_eos": True}
TIMEOUT_S = 3600
ROOT = Path(__file__).resolve().parents[1]


class CheckError(Exception):
    pass


@dataclass
class Server:
    pid: int
    port: int

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_S)

    def get(self, path: str) -> str:
        with closing(self.connect()) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metric(self, name: str) -> float:
        return float(self.get("/metrics").split(f"\npaceline_{name} ")[1].split()[0])

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    def random_prompt(self, seed: int, length: int) -> list[int]:
        chance = random.Random(seed)
        vocabulary = json.loads(self.get("/v1/models"))["data"][0]["meta"]["n_vocab"]
        return [chance.randrange(vocabulary) for _ in range(length)]

    def stats(self, request: Json, path: str = "/completion") -> Any:
        with closing(self.connect()) as connection:
            return json.load(post(connection, request, path))["stats"]

    def stream(self, request: Json) -> Iterator[tuple[float, Json]]:
        """Each event of a streamed /completion, with the time at which it arrived."""
        with closing(self.connect()) as connection:
            for line in post(connection, request | {"stream": True}):
                if line.startswith(b"data: "):
                    now, event = time.perf_counter(), json.loads(line[6:])
                    if "error" in event:
                        raise CheckError(event["error"]["message"])
                    yield now, event


def post(connection: http.client.HTTPConnection, request: Json, path: str = "/completion") -> http.client.HTTPResponse:
    connection.request("POST", path, json.dumps(request).encode())
    response = connection.getresponse()
    if response.status != 200:
        raise CheckError(f"HTTP {response.status}: {response.read().decode()}")
    return response


def command(args: argparse.Namespace, name: str, *flags: object) -> list[str]:
    return [str(part) for part in (args.binary, name, "-m", args.model, *flags, *args.engine_flags)]


@contextmanager
def serve(args: argparse.Namespace, *flags: object) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        with subprocess.Popen(command(args, "serve", "--port", 0, *flags), stderr=file) as process:
            try:
                while "ready: " not in log.read_text():
                    if process.poll() is not None:
                        raise CheckError(f"the server did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield Server(process.pid, int(re.findall(r"listening on http://\S+:(\d+)", log.read_text())[0]))
            finally:
                process.terminate()


def spread(values: list[float], unit: str) -> str:
    return f"median {median(values):.1f} {unit} (from {min(values):.1f} to {max(values):.1f}, n = {len(values)})"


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


def check_soak(args: argparse.Namespace) -> None:
    numbers = itertools.count(1)
    every = max(args.requests // 10, 1)

    def client(server: Server, words: list[int]) -> tuple[int, list[tuple[int, float, float]]]:
        """Returns how many requests it finished, and the samples that fell to it."""
        finished, samples = 0, []
        with closing(server.connect()) as connection:
            while (number := next(numbers)) <= args.requests:
                prompt = words[: number % 3 * 8] + random.Random(number).choices(words, k=4)
                request = GREEDY | {"prompt": prompt, "n_predict": 2, "stream": number % 2 == 0}
                finished += b'"stop":true' in post(connection, request).read()
                if number % every == 0:
                    in_use = server.metric("kv_tokens_live") + server.metric("kv_tokens_cached")
                    samples.append((number, server.resident_mb(), in_use))
        return finished, samples

    with serve(args, "--kv-tokens", args.kv_tokens) as server, ThreadPoolExecutor(args.clients) as pool:
        words, started = server.random_prompt(0, 200), time.perf_counter()
        results = list(pool.map(lambda _: client(server, words), range(args.clients)))
        seconds = time.perf_counter() - started
    finished = sum(count for count, _ in results)
    samples = sorted(sample for _, samples in results for sample in samples)
    print(f"soak: {args.clients} clients finished {finished} of {args.requests} requests in {seconds:.0f} s")
    for number, resident, in_use in samples:
        print(f"  request {number:>6}  resident {resident:8.2f} MiB  pool {in_use:.0f} of {args.kv_tokens} tokens")
    settled = samples[min(1, len(samples) - 1)]
    print(f"  resident memory changed by {samples[-1][1] - settled[1]:+.2f} MiB after request {settled[0]}")
    if finished != args.requests:
        raise CheckError("not every request finished")


def good_request(number: int, words: list[int]) -> Json:
    """Many share a prefix, and together they are several times the pool."""
    chance = random.Random(number)
    prompt = words[: chance.randrange(100)] + chance.choices(words, k=chance.randrange(1, 100))
    request = {"prompt": prompt, "n_predict": 24, "seed": number, "temperature": chance.choice([0, 1])}
    schema = {"type": "array", "items": {"type": "integer", "maximum": number}}
    extras: list[Json] = [{}, {"json_schema": schema}, {"stop": ["e"]}, {"cache_salt": str(number % 3)}]
    return request | chance.choice(extras)


def content_of(server: Server, request: Json, stream: bool) -> str:
    if stream:
        return "".join(event["content"] for _, event in server.stream(request))
    with closing(server.connect()) as connection:
        return str(json.load(post(connection, request))["content"])


def send_bad_request(server: Server, request: Json, chance: random.Random) -> None:
    faults: list[Json] = [{"prompt": [-5]}, {"top_p": "x"}, {"json_schema": {"$ref": "#/no"}}, {"prompt": [1] * 50000}]
    bodies = [json.dumps(request)[:-1], "[" * 1000, *(json.dumps(request | fault) for fault in faults)]
    with closing(server.connect()) as connection:
        connection.request("POST", "/completion", chance.choice(bodies).encode())
        if (status := connection.getresponse().status) != 400:
            raise CheckError(f"a bad request got HTTP {status}")


def abandon_request(server: Server, request: Json, chance: random.Random) -> None:
    """Leaves in the middle of the body, right after it, or after the first bytes of the reply."""
    body = json.dumps(request | {"n_predict": -1, "stream": True}).encode()
    moment = chance.randrange(3)
    with closing(server.connect()) as connection:
        connection.request("POST", "/completion", body if moment else body[:20], {"Content-Length": str(len(body))})
        if moment == 2:
            with connection.getresponse() as response:
                response.read(1)


def check_mixed(args: argparse.Namespace) -> None:
    variety, clients, periods, most_growth_mb = 200, 8, 10, 2

    def client(seed: int, until: float) -> Counter[str]:
        chance, sent = random.Random(seed), Counter[str]()
        while time.monotonic() < until:
            number, kind = chance.randrange(variety), chance.choice(["good", "good", "bad", "abandoned"])
            if kind != "good":
                (send_bad_request if kind == "bad" else abandon_request)(server, requests[number], chance)
            elif content_of(server, requests[number], chance.random() < 0.5) != alone[number]:
                raise CheckError(f"this differs from its lone run: {json.dumps(requests[number])}")
            sent[kind] += 1
        return sent

    with serve(args, "--kv-tokens", args.kv_tokens) as server, ThreadPoolExecutor(clients) as pool:
        descriptors, words = server.descriptors(), server.random_prompt(0, 200)
        requests = [good_request(number, words) for number in range(variety)]
        alone = [content_of(server, request | {"cache_prompt": False}, False) for request in requests]
        total, resident = Counter[str](), []
        for period in range(periods):
            until = time.monotonic() + args.seconds / periods
            total = sum(pool.map(client, range(period * clients, (period + 1) * clients), [until] * clients), total)
            resident.append(server.resident_mb())
        patience = time.monotonic() + 10
        while (left := server.descriptors() - descriptors) and time.monotonic() < patience:
            time.sleep(0.05)
        live = server.metric("kv_tokens_live")
    growth = resident[-1] - resident[periods // 2 - 1]
    print(f"mixed: {clients} clients for {args.seconds} s sent " + ", ".join(f"{n} {k}" for k, n in total.items()))
    print("  every good reply equalled its lone run")
    print(f"  resident MiB after each tenth  {' '.join(f'{mb:.1f}' for mb in resident)}")
    print(f"  {growth:+.2f} MiB in the second half; {left} descriptors and {live:.0f} live tokens left over")
    if growth > most_growth_mb or left or live:
        raise CheckError("the server did not give back all that it took")


def order_schema() -> Json:
    """The `json` workload's, with an end to its strings, so that random weights visit all of it."""
    text = (ROOT / "src" / "bench" / "data" / "order.json").read_text()
    return dict(json.loads(text.replace('"type": "string"', '"type": "string", "maxLength": 40')))


def check_masks(args: argparse.Namespace) -> None:
    """Only a request with a drafter has phases, so those come from one server and the plain step from another."""
    request = {"prompt": "The order: ", "temperature": 1, "n_predict": args.decode_tokens, "cache_prompt": False}

    def choosing_us(stats: Json) -> float:
        phases = stats["spec"]["phase_ms"]
        return float(1000 * (phases["draft"] + phases["sample"]) / (stats["generated_tokens"] - 1))

    lengths, added, steps = [], [], []
    with serve(args, "--draft", "lookup", "--fill", "off", "--phase-timing") as server:
        for seed in range(args.reps):
            masked = server.stats(request | {"seed": seed, "json_schema": order_schema()})
            lengths.append(masked["generated_tokens"])
            free = server.stats(request | {"seed": seed, "ignore_eos": True, "n_predict": lengths[-1]})
            added.append(choosing_us(masked) - choosing_us(free))
    with serve(args, "--draft", "off") as server:
        for seed, length in enumerate(lengths):
            plain = server.stats(request | {"seed": seed, "ignore_eos": True, "n_predict": length})
            steps.append(1000 * plain["decode_ms"] / (length - 1))
    print(f"masks: replies of {min(lengths)} to {max(lengths)} tokens under a schema, against free ones")
    print(f"  a plain step     {spread(steps, 'us')}")
    print(f"  the schema adds  {spread(added, 'us')} a token")
    print(f"  that is {median(added) / median(steps):.2%}")


def made_up_tool(number: int) -> Json:
    """No two have the same keys, choices or bounds."""
    parameters = {
        f"path_{number}": {"type": "string", "description": "The file to work on", "maxLength": 200 + number},
        "mode": {"enum": [f"{word}_{number}" for word in ("read", "write", "append")]},
        "limit": {"type": "integer", "minimum": 1, "maximum": 1000 + number},
        "since": {"type": "string", "format": ("date-time", "date", "uuid", "email", "uri")[number % 5]},
        "tags": {"type": "array", "items": {"type": "string", "pattern": f"^[a-z_]{{1,{number + 8}}}$"}},
    }
    schema = {"type": "object", "properties": parameters, "required": list(parameters)[:2]}
    function = {"name": f"tool_{number}", "description": "Works on a file of the project.", "parameters": schema}
    return {"type": "function", "function": function | {"strict": True}}


def check_tools(args: argparse.Namespace) -> None:
    request = {"messages": [{"role": "user", "content": "Read the notes."}], "max_tokens": 1}
    request |= {"tools": [made_up_tool(number) for number in range(30)]}
    with serve(args) as server:
        times = [server.stats(request, "/v1/chat/completions")["ttft"] for _ in range(1 + args.reps)]
    first, *later = (each["tokenize_ms"] for each in times)
    prefill = times[0]["prefill_wall_ms"]
    print(f"tools: 30 of them, in a prompt of {times[0]['num_prompt_tokens']} tokens whose prefill is {prefill:.0f} ms")
    print(f"  parse, render, encode, compile  {spread(later, 'ms')}: {median(later) / prefill:.2%}")
    print(f"  the same in the first request   {first:.1f} ms: {first / prefill:.2%}")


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
