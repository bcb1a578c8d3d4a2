"""A model's control characters are shown on a terminal, never obeyed, and a pipe gets them as they are."""

import contextlib
import json
import os
import pty
import subprocess
import tty

import pytest
from harness import PACELINE, paceline
from model_tools import convert, rewrite_gguf
from serving import write_scripted_model
from tiny_models import END_THINK, IM_END, THINK, edit_json, write_model

# A window title, a CR that would overwrite the line, a backspace, DEL, C1's CSI, and then what is harmless.
SAID = "\x1b]0;name\x07\rx\b\x7f\x9b\té"
SHOWN = "\\u001b]0;name\\u0007\\u000dx\\u0008\\u007f\\u009b\té"
ASK = ("run", "-t", 1, "--temp", 0, "-n", 40, "hi", "-m")


def on_terminal(*args, expect=0):
    """What a command writes to a terminal that is both its stdout and its stderr."""
    outside, inside = pty.openpty()
    tty.setraw(inside)
    command = [str(word) for word in (PACELINE, *args)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=inside, stderr=inside) as process:
        os.close(inside)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(outside, 65536):
                shown += piece
    os.close(outside)
    assert process.returncode == expect, shown
    text = shown.decode()
    for own in ("\x1b[2m", "\x1b[0m", "\x1b[K"):
        text = text.replace(own, "")
    assert not set(text) & set("\x1b\x07\b\x7f\x9b"), text
    return text


def saying(folder, *tokens):
    return write_scripted_model(folder, [ord("?"), *tokens, IM_END], "{{ messages[0].content }}?")


def test_a_reply(tmp_path):
    model = saying(tmp_path, *SAID.encode())
    assert on_terminal(*ASK, model).endswith(SHOWN + "\n")
    assert paceline(*ASK, model).stdout == SAID + "\n"
    shown = on_terminal(*ASK, model, "--json")
    assert json.loads(shown[shown.index("{") :])["text"] == SAID


def test_reasoning(tmp_path):
    template = "{{ messages[0].content }}<think>"
    model = write_scripted_model(tmp_path, [THINK, *SAID.encode(), END_THINK, ord("!"), IM_END], template)
    assert on_terminal(*ASK, model).endswith(SHOWN + "\n!\n")
    assert paceline(*ASK, model).stderr == SAID + "\n"


@pytest.mark.parametrize(("said", "shown"), [("a\r\nb", "a\r\nb\n"), ("a\r", "a\\u000d\n")])
def test_only_a_cr_that_ends_a_line_is_kept(tmp_path, said, shown):
    assert on_terminal(*ASK, saying(tmp_path, *said.encode())).endswith(shown)


def test_text_from_a_model_s_files(tmp_path):
    folder = write_model(tmp_path / "model")
    file = rewrite_gguf(convert(folder, tmp_path / "a.gguf"), tmp_path / "b.gguf", {"general.name": SAID})
    for flags in ((), ("--json",)):
        assert "\\u009b" in on_terminal("inspect", "-m", file, *flags)
    (folder / "chat_template.jinja").write_text("{{ raise_exception('" + SAID + "') }}")
    assert "]0;name" in on_terminal(*ASK, folder, expect=1)
    assert "\\u009b" in on_terminal("inspect", "-m", folder, "--json")
    edit_json(folder / "config.json", model_type=SAID)
    assert "\\u009b" in on_terminal(*ASK, folder, expect=1)
