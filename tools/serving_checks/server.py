"""Starts `paceline serve` and talks to it."""

import argparse
import http.client
import json
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

Json = dict[str, Any]
GREEDY: Json = {"temperature": 0, "ignore_eos": True}
TIMEOUT_S = 3600
ROOT = Path(__file__).resolve().parents[2]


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
