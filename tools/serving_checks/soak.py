"""Long runs that look for wrong replies and leaks."""

import argparse
import itertools
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from serving_checks.server import GREEDY, CheckError, Json, Server, post, serve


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
