"""Starts `paceline serve` on loopback and talks to it."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tiny_models
from harness import PACELINE

PATIENCE = 120
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
HELLO = [{"role": "user", "content": "Hello"}]

# With this context, a request that ignores end tokens runs for minutes: tests end it, and never race with it.
LONG_CONTEXT = 131072
ENDLESS = {"prompt": "on and on", "ignore_eos": True}


def write_long_model(folder):
    return tiny_models.write_model(folder, max_position_embeddings=LONG_CONTEXT)


def write_scripted_model(folder, script, chat_template):
    """A model whose layers add nothing, and whose head follows each token of `script` with the next."""
    assert len(set(script)) == len(script)
    tiny_models.write_model(folder, chat_template=chat_template)
    weights = tiny_models.make_weights(tiny_models.make_config("llama"))
    for name, tensor in weights.items():
        if name.endswith(("o_proj.weight", "down_proj.weight", "lm_head.weight")):
            tensor[:] = 0
    directions = np.eye(weights["lm_head.weight"].shape[1], dtype=np.float32)
    for direction, token, following in zip(directions, script, script[1:], strict=False):
        weights["model.embed_tokens.weight"][token] = direction
        weights["lm_head.weight"][following] = 10 * direction
    tiny_models.write_weights(folder, weights)
    return folder


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def at_once(function, items):
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def events_of(text):
    """The data of a stream's events: parsed JSON, or "[DONE]"."""
    assert text.endswith("\n\n")
    blocks = [block for block in text.split("\n\n")[:-1] if not block.startswith(":")]
    events = []
    for block in blocks:
        name, data = re.fullmatch(r"(?:event: (.*)\n)?data: (.*)", block).groups()
        events.append(data if data == "[DONE]" else json.loads(data))
        assert not name or name == events[-1]["type"]
    return events


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @classmethod
    def read(cls, response):
        return cls(response.status, response.headers, response.read().decode())

    @property
    def json(self):
        return json.loads(self.text)

    def refusal(self, status):
        """Checks the status and OpenAI's envelope, and returns what that holds."""
        assert self.status == status, self.text
        assert self.headers["Content-Type"].startswith("application/json")
        error = self.json["error"]
        assert set(error) == {"message", "type", "param", "code"}
        return error


class Server:
    """Use in a `with`, which ends by checking that the server exits with 0 on SIGTERM."""

    def __init__(self, model, *flags, wait=True, env=None):
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name) / "log"
        self.connections = []
        self.expected_exit = 0
        command = [PACELINE, "serve", "-m", model, "--port", 0, "-t", 1, "--drain-timeout", 0, *flags]
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen([str(part) for part in command], stderr=log, env=os.environ | (env or {}))
        try:
            self.port = int(self.wait_for_log(r"listening on http://127\.0\.0\.1:(\d+)")[1])
            if wait:
                self.wait_for_log("ready: ")
        except BaseException:
            self.process.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for connection in self.connections:
            connection.close()
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == self.expected_exit, self.log
        finally:
            self.process.kill()
            self.folder.cleanup()

    def kill(self):
        self.process.kill()
        self.expected_exit = -signal.SIGKILL

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern, start=0):
        def search():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log[start:])
            assert found or not ended, self.log
            return found

        return wait_until(search)

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.connect()
        self.connections.append(connection)
        return connection

    def socket(self):
        return self.connect().sock

    def begin(self, path, body=None, headers=None, method=None, connection=None):
        """Sends a request and returns its connection. `body` is an object to encode, or bytes, or their chunks."""
        connection = connection or self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def send(self, path, body=None, headers=None, method=None):
        connection = self.begin(path, body, headers, method)
        reply = Reply.read(connection.getresponse())
        connection.close()
        return reply

    def ask(self, path, **body):
        reply = self.send(path, body)
        assert reply.status == 200, reply.text
        return reply.json

    def stream(self, path, **body):
        reply = self.send(path, body | {"stream": True})
        assert (reply.status, reply.headers["Content-Type"]) == (200, "text/event-stream"), reply.text
        return events_of(reply.text)

    def metrics(self):
        lines = [line.rsplit(" ", 1) for line in self.send("/metrics").text.splitlines() if line[0] != "#"]
        return {name.removeprefix("paceline_"): float(value) for name, value in lines}

    def wait_for_load(self, running, waiting=0):
        def reached():
            metrics = self.metrics()
            return (metrics["requests_running"], metrics["requests_waiting"]) == (running, waiting)

        wait_until(reached)

    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self, field):
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


@contextmanager
def llama_server(llama_cpp, file):
    """llama.cpp's server on loopback, as a function that sends the fields of a /completion request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--host", "127.0.0.1", "--port", port, "-t", 1, "-c", 256, "-np", 1, "-fa", "off"]
    command = [str(part) for part in (llama_cpp / "llama-server", "-m", file, *flags)]

    def send(path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body))
            return Reply.read(connection.getresponse())

    def is_ready():
        assert process.poll() is None, "llama-server has ended"
        with suppress(ConnectionError):
            return send("/health").status == 200

    def complete(**body):
        reply = send("/completion", body)
        assert reply.status == 200, reply.text
        return reply.json

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
            yield complete
        finally:
            process.kill()


def raw_post(path, body):
    data = json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def read_reply(sock: socket.socket):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return Reply.read(response)
