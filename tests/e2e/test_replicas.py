"""Two replicas that share a cache folder, behind HAProxy with the shipped configuration."""

import getpass
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import ROOT
from serving import CHAT, COMPLETIONS, ENDLESS, MESSAGES, PATIENCE, RESPONSES, Server, wait_until, write_long_model

HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
NAMES = ["replica1", "replica2"]
SHORT = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}

pytestmark = pytest.mark.skipif(not HAPROXY, reason="haproxy is not installed")


class Fleet(Server):
    """Talks to HAProxy as to one server."""

    def __init__(self, model, cache, stack):
        self.connections, self.stack = [], stack
        self.model, self.flags = model, ["--cache-dir", cache, "--drain-timeout", PATIENCE]
        self.replicas = {name: stack.enter_context(Server(model, *self.flags)) for name in NAMES}
        self.admin_path = stack.enter_context(tempfile.TemporaryDirectory()) + "/admin"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            settings = {f"PACELINE_REPLICA_{name[-1]}": f"127.0.0.1:{r.port}" for name, r in self.replicas.items()}
            settings |= {"PACELINE_LISTEN": f"fd@{listener.fileno()}", "PACELINE_ADMIN_SOCKET": self.admin_path}
            command = [HAPROXY, "-db", "-f", ROOT / "deploy" / "haproxy.cfg"]
            proxy = subprocess.Popen(command, env=settings | {"USER": getpass.getuser()}, pass_fds=[listener.fileno()])
        stack.enter_context(proxy)
        stack.callback(proxy.kill)
        assert self.send("/health").status == 200

    def command(self, line):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(self.admin_path)
            admin.sendall(line.encode() + b"\n")
            return admin.makefile().read()

    def wait_for_status(self, name, status):
        wait_until(lambda: self.command("show stat").split(f"replicas,{name},")[1].split(",")[15] == status)

    def stop(self, name):
        self.replicas[name].process.terminate()
        assert self.replicas[name].process.wait(PATIENCE) == 0

    def start(self, name):
        port = self.replicas[name].port
        self.replicas[name] = self.stack.enter_context(Server(self.model, *self.flags, "--port", port))
        self.wait_for_status(name, "UP")

    def route(self, path, body, headers=None):
        """The replica that answered, and its answer."""
        reply = self.send(path, SHORT | body, headers)
        assert reply.status == 200, reply.text
        return reply.headers["X-Replica"], reply.json


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_long_model(tmp_path_factory.mktemp("replicas"))


@pytest.fixture
def fleet(model, tmp_path):
    with ExitStack() as stack:
        yield Fleet(model, tmp_path, stack)


def turns(opening, count, content=lambda text: text):
    texts = [opening, *["So?"] * (2 * count - 2)]
    return [{"role": ("user", "assistant")[i % 2], "content": content(text)} for i, text in enumerate(texts)]


def parts(kind):
    return lambda text: [{"type": kind, "text": text}]


SYSTEM = [{"role": "system", "content": "Be brief."}]
CONVERSATIONS = [
    lambda topic, turn: (CHAT, {"messages": turns(topic, turn)}),
    lambda topic, turn: (CHAT, {"messages": SYSTEM + turns(topic, turn)}),
    lambda topic, turn: (CHAT, {"messages": SYSTEM + turns(topic, turn, parts("text"))}),
    lambda topic, turn: (MESSAGES, {"system": "Be brief.", "messages": turns(topic, turn, parts("text"))}),
    lambda topic, turn: (RESPONSES, {"input": turns(topic, turn) if turn > 1 else topic}),
    lambda topic, turn: (RESPONSES, {"input": turns(topic, turn, parts("input_text"))}),
    lambda topic, turn: (COMPLETIONS, {"prompt": topic.ljust(256) + "and" * turn}),
    lambda topic, turn: (CHAT, {"messages": turns(str(turn), 1), "prompt_cache_key": topic}),
    lambda topic, turn: (CHAT, {"messages": turns(str(turn), 1)}, {"X-Session-Id": topic}),
]


def test_a_conversation_stays_on_one_replica_and_conversations_use_both(fleet):
    for request in CONVERSATIONS:
        used = set()
        for topic in range(8):
            asked = [request(f"Topic {topic}", turn) for turn in [1, 2]]
            (name,) = {fleet.route(path, body | {"max_output_tokens": 1}, *rest)[0] for path, body, *rest in asked}
            used.add(name)
        assert used == set(NAMES)


def test_a_conversation_goes_on_from_disk_when_its_replica_stops(fleet, model):
    def take_turn(messages):
        name, answer = fleet.route(CHAT, {"messages": messages})
        messages += [answer["choices"][0]["message"], {"role": "user", "content": "Go on."}]
        return name, answer

    messages = turns("Tell me of the rain in the north. " * 10, 1)
    home, first = take_turn(messages)
    name, second = take_turn(messages)
    assert (name, second["stats"]["ttft"]["prefix_tier"]) == (home, "ram")
    assert second["stats"]["cached_tokens"] >= first["usage"]["prompt_tokens"]
    with Server(model) as lone:
        wanted = lone.ask(CHAT, messages=messages, logprobs=True, **SHORT)["choices"]

    fleet.stop(home)
    name, third = fleet.route(CHAT, {"messages": messages, "logprobs": True})
    assert name != home and third["stats"]["ttft"]["prefix_tier"] == "disk"
    assert third["stats"]["cached_tokens"] >= second["usage"]["prompt_tokens"]
    assert third["choices"] == wanted


def test_a_stream_flows_while_its_replica_drains_and_ends_when_its_client_leaves(fleet):
    connection = fleet.begin(COMPLETIONS, ENDLESS | {"stream": True})
    response = connection.getresponse()
    home = response.headers["X-Replica"]
    fleet.replicas[home].process.terminate()
    fleet.replicas[home].wait_for_log("draining")
    assert fleet.route(COMPLETIONS, ENDLESS)[0] != home
    fleet.wait_for_status(home, "DOWN")
    assert "choices" in json.loads(response.readline().removeprefix(b"data: "))
    assert fleet.replicas[home].process.poll() is None
    response.close()
    connection.close()
    fleet.replicas[home].wait_for_log(" 499 ")


def test_a_rolling_restart_loses_no_request(fleet):
    def text_of(number, stream):
        body = SHORT | {"prompt": f"Story {number}", "max_tokens": 32}
        events = fleet.stream(COMPLETIONS, **body)[:-1] if stream else [fleet.ask(COMPLETIONS, **body)]
        return "".join(choice["text"] for event in events for choice in event["choices"])

    wanted = [text_of(number, False) for number in range(8)]
    over = threading.Event()

    def client(stream):
        for number in itertools.cycle(range(8)):
            assert text_of(number, stream) == wanted[number]
            if over.is_set():
                return

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, stream) for stream in [False, True] * 2]
        try:
            for name in NAMES:
                fleet.stop(name)
                fleet.start(name)
                wait_until(lambda name=name: " 200 " in fleet.replicas[name].log or any(c.done() for c in clients))
        finally:
            over.set()
        for finished in clients:
            finished.result()
