"""`paceline run` on a terminal."""

import json
import os
import pty
import re
import select
import subprocess
import time

import pytest
from harness import PACELINE
from tiny_models import write_model

CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"


class Chat:
    """A tiny model that says nothing but X, behind a pseudo-terminal."""

    def __init__(self, model, *args):
        self.terminal, inside = pty.openpty()
        command = ["setsid", "--ctty", PACELINE, "run", "-m", model, "-t", 1, "-l", "88+100", *args]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], inside)
        self.process = subprocess.Popen(map(str, command), env=os.environ | {"TERM": "xterm", "LC_ALL": "C"}, **streams)
        os.close(inside)
        self.unread = b""

    def wait_for(self, text):
        """Gives what was shown up to the text."""
        while text.encode() not in self.unread:
            assert select.select([self.terminal], [], [], 60)[0], f"no {text!r} in {self.unread[-500:]}"
            try:
                self.unread += os.read(self.terminal, 65536)
            except OSError:
                pytest.fail(f"exited with {self.process.wait()} before {text!r}: {self.unread[-2000:]}")
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def type(self, keys):
        """Waits until the editor is reading: it sets up the terminal after it draws the prompt."""
        self.wait_for("\x1b[?2004h")
        self.wait_for("> ")
        while self.process.poll() is None and not self.is_asleep():
            time.sleep(0.002)
        self.press(keys)

    def is_asleep(self):
        with open(f"/proc/{self.process.pid}/stat") as stat:
            return stat.read().split()[2] == "S"

    def stats_after(self, keys):
        self.type(keys)
        self.wait_for('"stats":')
        return json.loads(self.wait_for("}\r\n"))

    def leave(self, keys):
        self.type(keys)
        assert self.process.wait(60) == 0


@pytest.fixture
def start(tmp_path):
    chats = []

    def start(*args, **model):
        chats.append(Chat(write_model(tmp_path, max_position_embeddings=2**17, **model), *args))
        return chats[-1]

    yield start
    for chat in chats:
        chat.process.kill()
        chat.process.wait()
        os.close(chat.terminal)


def test_later_turns_reuse_the_prefix_cache_until_cleared(start):
    chat = start("-n", 5, "--json")
    first, second = chat.stats_after("hello\r"), chat.stats_after("more\r")
    assert first["cached_tokens"] == 0
    assert second["cached_tokens"] >= first["prompt_tokens"] + 4
    chat.type("/clear\r")
    assert chat.stats_after("hello\r")["prompt_tokens"] == first["prompt_tokens"]
    chat.leave(CTRL_D)


def test_ctrl_c_stops_the_reply_or_drops_the_line_but_not_the_program(start):
    chat = start()
    for _ in range(2):
        chat.type("go on for ever\r")
        chat.wait_for("XXXX")
        chat.press(CTRL_C)
        chat.wait_for("[stopped]")
    chat.type(CTRL_C)
    chat.wait_for("Ctrl-D leaves")
    chat.leave("/exit\r")


def test_a_full_context_is_said_and_clear_recovers(start):
    chat = start("-c", 48)
    chat.type("hello\r")
    chat.wait_for("context of 48 tokens is full")
    chat.type("more\r")
    chat.wait_for("the context is full, so that message was not sent")
    chat.type("/clear\r")
    chat.type("hello\r")
    chat.wait_for("XXXX")
    chat.leave(CTRL_D)


def test_editing_history_and_pasted_lines(start):
    chat = start(chat_template="{{ raise_exception(messages | map(attribute='content') | list | tojson) }}")

    def sent(keys):
        chat.type(keys)
        chat.wait_for("error: ")
        return json.loads(re.search(r"\[.*\]", chat.wait_for("\n"))[0])

    assert sent(f"grße{LEFT}{LEFT}ö\r") == ["größe"]
    assert sent(f"{UP}!\r") == ["größe!"]
    assert sent("see: \x1b[200~one\r\ttwo\x1b[201~?\r") == ["see: one\n\ttwo?"]
    assert sent("one\\\rtwo\r") == ["one\ntwo"]
    chat.leave(CTRL_D)
