"""Limits, access, clients that leave or lag, starting and stopping."""

import itertools
import json
import os
import re
import select
import signal
import socket
import struct
import time
from pathlib import Path

import pytest
import tiny_models
from harness import paceline
from serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    LONG_CONTEXT,
    MESSAGES,
    Reply,
    Server,
    at_once,
    events_of,
    raw_post,
    read_reply,
    wait_until,
    write_long_model,
)

MB = 1 << 20
MARKS = itertools.count(20)  # prompt lengths, which tell requests apart in the log
QUICK = {"prompt": "Hi", "max_tokens": 4, "temperature": 0}
LONG_PROMPT = [index * 7 % 256 for index in range(LONG_CONTEXT - 1000)]
# Some 10 MB of events: more than the sockets between server and client can hold.
BULKY = {"prompt": "Hi", "n_predict": 3000, "n_probs": 50, "ignore_eos": True, "temperature": 0, "stream": True}
RUNAWAY_TEMPLATE = """
{%- set task = messages[0].content -%}
{%- macro descend() %}{{ descend() }}{% endmacro -%}
{%- if task == 'steps' %}
  {%- set many = range(9999) %}{% for a in many %}{% for b in many %}{% for c in many %}
  {%- endfor %}{% endfor %}{% endfor %}
{%- elif task == 'depth' %}{{ descend() }}
{%- elif task == 'output' %}{% for a in range(300) %}{{ 'x' * 10000 }}{% endfor %}
{%- elif task == 'raise' %}{{ raise_exception('Roles must alternate') }}
{%- endif %}{{ task }}"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_long_model(tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def running_server(model):
    with Server(model, "-np", 2, "--max-queue", 2, "-ub", 64, "--sse-keep-alive", 0.05) as server:
        yield server


@pytest.fixture
def server(running_server):
    """Each test finds the server idle, and leaves it so by hanging up."""
    yield running_server
    for connection in running_server.connections:
        connection.close()
    running_server.wait_for_load(0)


def occupy(server, count):
    connections = [server.begin(COMPLETIONS, ENDLESS) for _ in range(count)]
    server.wait_for_load(count)
    return connections


def has_reply(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


def lagging_client(server, body):
    connection = server.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    return server.begin("/completion", body, connection=connection).getresponse()


# ---- Clients that leave ----


@pytest.mark.parametrize("reset", [False, True], ids=["closed", "reset"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("state", ["queued", "prefill", "decode"])
def test_work_stops_when_the_client_leaves(server, state, stream, reset):
    others = len(occupy(server, 2 if state == "queued" else 0))
    mark = next(MARKS)
    prompt = (LONG_PROMPT if state == "prefill" else []) + [0] * mark
    steps = server.metrics()["steps_total"]
    connection = server.begin(COMPLETIONS, ENDLESS | {"prompt": prompt, "stream": stream, "cache_salt": str(mark)})
    server.wait_for_load(*((2, 1) if state == "queued" else (1, 0)))
    wait_until(lambda: server.metrics()["steps_total"] > steps + 3)
    if reset:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()

    generated = int(server.wait_for_log(rf" 499 .* prompt={len(prompt)} .* generated=(\d+) finish=cancelled")[1])
    assert (generated > 0) == (state == "decode")
    server.wait_for_load(others)
    if state == "prefill":
        again = server.ask(COMPLETIONS, prompt=prompt[:100], max_tokens=1, cache_salt=str(mark))
        assert again["stats"]["cached_tokens"] == 99


def test_a_client_may_leave_at_any_byte(server):
    request = raw_post(COMPLETIONS, ENDLESS | {"stream": True})
    for length in [*range(0, len(request), 7), *[len(request)] * 20]:
        with server.socket() as sock:
            sock.sendall(request[:length])
    wait_until(lambda: server.metrics()["http_connections"] == 1)
    server.wait_for_load(0)
    assert server.ask(COMPLETIONS, **QUICK)["choices"]


def test_a_pipelined_request_is_not_taken_for_leaving(server):
    blockers = occupy(server, 2)
    sock = server.socket()
    sock.sendall(raw_post(COMPLETIONS, QUICK))
    server.wait_for_load(2, 1)
    sock.sendall(b"HEAD /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
    blockers[0].close()
    replies = sock.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200 OK") == 3
    assert replies.count(b'{"status":"ok"}') == 1


# ---- Long waits ----


def test_a_stream_keeps_moving_beside_a_long_prompt(server):
    stream = server.begin("/completion", ENDLESS | {"stream": True}).getresponse()
    long = server.begin(COMPLETIONS, {"prompt": LONG_PROMPT, "max_tokens": 1, "cache_prompt": False})
    server.wait_for_load(2)
    tokens = server.metrics()["inter_token_seconds_count"]
    wait_until(lambda: stream.read1(MB) and server.metrics()["inter_token_seconds_count"] > tokens + 10)
    assert server.send("/health").status == 200
    assert not has_reply(long)


def test_a_silent_stream_gets_comments_and_outlives_the_idle_timeout(model):
    with Server(model, "-np", 1, "--timeout", 1, "--sse-keep-alive", 0.05) as server:
        (blocker,) = occupy(server, 1)
        stream = server.begin(COMPLETIONS, QUICK | {"stream": True}).getresponse()
        whole = server.begin(COMPLETIONS, QUICK)
        assert stream.read(28) == b": keep-alive\n\n" * 2
        assert server.socket().recv(1) == b"", "an idle connection is closed"
        blocker.close()
        assert events_of(stream.read().decode())[-1] == "[DONE]"
        assert whole.getresponse().status == 200

        logged = len(server.log)
        lagging_client(server, BULKY)
        server.wait_for_log("/completion 499 .* stopped reading", logged)


def test_a_slow_reader_loses_nothing_and_holds_up_no_one(server):
    logged = len(server.log)
    response = lagging_client(server, BULKY)
    server.wait_for_load(0)
    assert server.ask(COMPLETIONS, **QUICK)["choices"]
    assert "/completion 200" not in server.log[logged:], "the reply waits for its reader"
    tokens = [int(token) for token in re.findall(rb'"tokens":\[(\d+)\]', response.read())]
    assert (
        tokens == server.ask("/completion", **BULKY | {"stream": False, "n_probs": 0, "return_tokens": True})["tokens"]
    )


def test_an_idle_server_never_wakes(model):
    def switches():
        tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
        return sum(int(n) for task in tasks for n in re.findall(r"switches:\s+(\d+)", (task / "status").read_text()))

    def is_still():
        before = switches(), server.cpu_seconds()
        time.sleep(0.4)
        return (switches(), server.cpu_seconds()) == before

    with Server(model, "-t", 2, "--sse-keep-alive", 0.05) as server:
        server.stream(COMPLETIONS, **QUICK)
        server.connect()
        wait_until(is_still)


# ---- Limits ----


def test_a_full_queue_is_429(server):
    occupy(server, 2)
    for _ in range(2):
        server.begin(COMPLETIONS, QUICK)
    server.wait_for_load(2, 2)
    reply = server.send(COMPLETIONS, QUICK | {"stream": True})
    assert "--max-queue" in reply.refusal(429)["message"]
    assert int(reply.headers["Retry-After"]) > 0


@pytest.mark.parametrize("many", [{"n": 3}, {"prompt": ["a", "b", "c"]}], ids=["choices", "prompts"])
def test_a_small_request_gets_the_next_free_place(server, many):
    (blocker,) = occupy(server, 1)
    large = server.begin(COMPLETIONS, ENDLESS | many)
    server.wait_for_load(2, 2)
    small = server.begin(COMPLETIONS, QUICK)
    server.wait_for_load(2, 3)
    blocker.close()
    assert small.getresponse().status == 200
    assert not has_reply(large)


def test_the_largest_request_leaves_room_for_one_with_several_choices(server):
    server.begin(COMPLETIONS, ENDLESS | {"n": 4})
    server.wait_for_load(2, 2)
    server.begin(COMPLETIONS, QUICK | {"n": 2})
    server.wait_for_load(2, 4)


def test_a_prompt_past_the_context_is_refused_and_max_tokens_is_clamped(model):
    with Server(model, "-c", 64) as server:
        for prompt in ([1] * 65, "x" * 65):
            error = server.send(COMPLETIONS, {"prompt": prompt}).refusal(400)
            assert error["code"] == "context_length_exceeded"
            assert {"64", "65"} <= set(re.findall(r"\d+", error["message"]))
        reply = server.ask(COMPLETIONS, prompt=[1] * 60, max_tokens=10**12, ignore_eos=True)
        assert (reply["usage"]["total_tokens"], reply["choices"][0]["finish_reason"]) == (64, "length")


def test_huge_bodies_are_refused_with_little_memory(model):
    def chat(content):
        return json.dumps({"messages": [{"role": "user", "content": content}]}).encode()

    with Server(model, "-c", 4096) as server:
        resting = server.memory_mb("VmRSS")
        assert "32 MiB (--max-body-mb)" in server.send(CHAT, chat("a" * 50 * MB)).refusal(413)["message"]
        assert "128 (--max-json-depth)" in server.send(CHAT, b"[" * 1000000).refusal(400)["message"]
        schema = b'{"response_format":{"json_schema":' + b'{"items":' * 10000 + b"{}" + b"}" * 10002
        assert "--max-json-depth" in server.send(CHAT, schema).refusal(400)["message"]
        growth = [server.memory_mb("VmHWM") - resting]

        zeros = b'{"prompt":[' + b"0," * 15 * MB + b"0]}"
        assert "--max-json-values" in server.send(COMPLETIONS, zeros).refusal(400)["message"]
        for path, body in ((CHAT, chat("ab " * 10 * MB)), (COMPLETIONS, {"prompt": ["ab " * 10 * MB]})):
            error = server.send(path, body).refusal(400)
            assert (error["code"], "4096" in error["message"]) == ("context_length_exceeded", True)
        growth.append(server.memory_mb("VmHWM") - resting)

        assert server.ask(CHAT, messages=HELLO, max_tokens=1, metadata={"content": "ab " * 4 * MB})
        growth.append(server.memory_mb("VmRSS") - resting)
        if not re.search("lib[at]san", Path(f"/proc/{server.process.pid}/maps").read_text()):
            assert all(grown < limit for grown, limit in zip(growth, [10, 50, 20], strict=True)), growth


def test_a_word_too_long_to_merge_is_refused(server):
    for path, body in (
        ("/tokenize", {"content": "a" * 5 * MB}),
        (MESSAGES + "/count_tokens", {"messages": [{"role": "user", "content": "a" * 5 * MB}]}),
    ):
        reply = server.send(path, body)
        assert (reply.status, "single word over the limit of 4 MiB" in reply.text) == (400, True)


def test_other_requests_pass_while_large_bodies_are_being_prepared(model, tmp_path):
    (tmp_path / "template").write_text(RUNAWAY_TEMPLATE)
    flags = ["--chat-template-file", tmp_path / "template", "--max-template-steps", 10**15, "--threads-http", 2]
    with Server(model, *flags) as server:
        request = {"messages": [{"role": "user", "content": "steps"}]}  # takes its worker until it leaves
        large = [server.begin(CHAT, request | {"padding": "a" * size * MB}) for size in (30, 2, 2)]
        wait_until(lambda: server.cpu_seconds() > 1)
        assert server.send("/health").status == server.send(COMPLETIONS, QUICK).status == 200
        assert not any(map(has_reply, large))


def test_a_worker_stops_when_its_client_leaves(model, tmp_path):
    (tmp_path / "template").write_text(RUNAWAY_TEMPLATE)
    flags = ["--chat-template-file", tmp_path / "template", "--max-template-steps", 10**15, "--threads-http", 1]
    with Server(model, *flags) as server:
        resting = server.cpu_seconds()
        endless = server.begin(CHAT, {"messages": [{"role": "user", "content": "steps"}]})
        wait_until(lambda: server.cpu_seconds() > resting + 0.2)
        endless.close()
        assert server.ask(COMPLETIONS, **QUICK)["choices"]
        assert f"{CHAT} 499" in server.log


def test_the_limits_on_a_body_follow_their_flags(model):
    with Server(model, "--max-body-mb", 2, "--max-json-depth", 3, "--max-json-values", 20) as server:
        exact = json.dumps(QUICK).encode().ljust(2 * MB)
        assert server.send(COMPLETIONS, exact).status == server.send(COMPLETIONS, iter([exact])).status == 200
        for body in (exact + b" ", iter([exact, b" "])):
            assert "2 MiB" in server.send(COMPLETIONS, body).refusal(413)["message"]
        sock = server.socket()
        sock.sendall(b"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9999999999\r\n\r\n")
        read_reply(sock).refusal(413)

        assert server.ask(COMPLETIONS, **QUICK, extra=[["[[[,,,,,,,,,,,,,,,,,,,,"]])
        assert "of 3 " in server.send(COMPLETIONS, QUICK | {"extra": [[[]]]}).refusal(400)["message"]
        assert "of 20 " in server.send(COMPLETIONS, QUICK | {"extra": [0] * 20}).refusal(400)["message"]

        unfinished = [server.socket() for _ in range(5)]
        for sock in unfinished:
            sock.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(exact) + exact[:-1])
        refused = select.select(unfinished, [], [], 60)[0][0]
        assert "bodies in memory" in read_reply(refused).refusal(503)["message"]


@pytest.mark.parametrize(
    "request_bytes",
    [b"not HTTP\r\n\r\n", b"BREW / HTTP/1.1\r\n\r\n", b"GET /health HTTP/1.1\r\nLong: " + b"a" * 70000 + b"\r\n\r\n"],
    ids=["garbage", "method", "headers"],
)
def test_bad_http_is_refused_in_the_envelope(server, request_bytes):
    sock = server.socket()
    sock.sendall(request_bytes)
    assert "HTTP" in read_reply(sock).refusal(400)["message"]


def test_expect_continue_and_http_1_0(server):
    head, body = raw_post(COMPLETIONS, QUICK | {"stream": True}).split(b"\r\n\r\n")
    sock = server.socket()
    sock.sendall(head + b"\r\nExpect: 100-continue\r\n\r\n")
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(body)
    assert events_of(read_reply(sock).text)[-1] == "[DONE]"
    sock.sendall(head.replace(b"HTTP/1.1", b"HTTP/1.0") + b"\r\nConnection: keep-alive\r\n\r\n" + body)
    assert events_of(read_reply(sock).text)[-1] == "[DONE]"


def test_connections_are_capped_and_none_is_left_open(model):
    def descriptors():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    with Server(model, "--max-connections", 3) as server:
        resting = descriptors()
        held = [server.connect() for _ in range(3)]
        for reply in at_once(server.send, ["/health"] * 100):
            assert "3 connections (--max-connections)" in reply.refusal(503)["message"]
        assert server.begin("/health", connection=held[0]).getresponse().status == 200
        for connection in held:
            connection.close()
        wait_until(lambda: descriptors() == resting)
        assert server.send("/health").status == 200


def test_a_runaway_template_is_400(model, tmp_path):
    (tmp_path / "template").write_text(RUNAWAY_TEMPLATE)
    limits = ["--max-template-steps", 1234567, "--max-template-depth", 77, "--max-template-mb", 2]
    with Server(model, "--chat-template-file", tmp_path / "template", *limits) as server:
        for task, words in {"steps": "1234567", "depth": "77", "output": "2", "raise": "Roles must alternate"}.items():
            reply = server.send(CHAT, {"messages": [{"role": "user", "content": task}]})
            assert words in reply.refusal(400)["message"]
        assert server.ask("/apply-template", messages=HELLO) == {"prompt": "Hello"}


# ---- Starting and stopping ----


@pytest.mark.parametrize("stopped", [False, True])
def test_it_listens_while_the_model_loads(model, tmp_path, stopped):
    os.mkfifo(tmp_path / "template")  # the load waits until this is written
    with Server(model, "--chat-template-file", tmp_path / "template", wait=False) as server:
        assert server.send("/health").refusal(503)["code"] == "loading"
        assert server.send(COMPLETIONS, QUICK).refusal(503)["code"] == "loading"
        if stopped:
            server.process.terminate()
        (tmp_path / "template").write_text(tiny_models.CHAT_TEMPLATE)
        if stopped:
            assert server.process.wait(60) == 0
        else:
            wait_until(lambda: server.send("/health").status == 200)


def test_signals_up_to_the_last_moment_leave_the_exit_code_0(model):
    with Server(model) as server:
        while server.process.poll() is None:
            server.process.terminate()
        assert server.process.returncode == 0


def test_a_flag_beats_a_recipe_s_other_flag_for_the_same_setting(model, tmp_path):
    (tmp_path / "template").write_text("{{ 'theirs' }}")
    args = ["--kv-type", "q8_0", "--chat-template-file", str(tmp_path / "template")]
    recipe = {"id": "r", "match": {}, "args": args, "why": "a test", "measured": "never"}
    (tmp_path / "recipes").write_text(json.dumps({"version": 1, "recipes": [recipe]}))
    with Server(model, "--recipes", tmp_path / "recipes", "-ctk", "f16", "--chat-template", "{{ 'ours' }}") as server:
        props = server.send("/props").json
        assert "applied recipe r" in server.log
    assert (props["engine"]["kv_type"], props["chat_template"]) == ("f16", "{{ 'ours' }}")


def test_a_bad_model_or_a_taken_port_is_exit_1(server, model, tmp_path):
    assert "--port" in paceline("serve", "-m", model, "--port", server.port, expect=1).stderr
    broken = tiny_models.write_model(tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut")
    assert "model.safetensors" in paceline("serve", "-m", broken, "--port", 0, expect=1).stderr.splitlines()[-1]


def test_sigterm_stops_admitting_and_lets_replies_finish(model):
    with Server(model, "-np", 1, "--drain-timeout", 600) as server:
        (blocker,) = occupy(server, 1)
        queued = server.begin(COMPLETIONS, QUICK)
        server.wait_for_load(1, 1)
        server.process.terminate()
        server.wait_for_log("draining")
        for reply in (server.send("/health"), server.send(COMPLETIONS, QUICK)):
            assert reply.refusal(503)["code"] == "shutting_down"
        blocker.close()
        assert Reply.read(queued.getresponse()).json["usage"]["completion_tokens"] > 0
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("timeout", [0.1, 600])
def test_the_drain_timeout_or_a_second_signal_ends_each_reply_with_an_error(model, timeout):
    with Server(model, "--drain-timeout", timeout) as server:
        whole, streamed = (server.begin(COMPLETIONS, ENDLESS | {"stream": stream}) for stream in (False, True))
        server.wait_for_load(2)
        server.process.terminate()
        if timeout > 1:
            server.wait_for_log("draining")
            server.process.send_signal(signal.SIGINT)
        assert events_of(streamed.getresponse().read().decode())[-1]["error"]["code"] == "shutting_down"
        assert Reply.read(whole.getresponse()).refusal(503)["code"] == "shutting_down"
        assert server.process.wait(60) == 0


def test_flags_set_the_defaults_of_requests(model, server):
    with Server(model, "-n", 9, "--temp", 1.5, "--seed", 4, "--jinja", "-ngl", 99) as other:
        by_flags = other.ask(COMPLETIONS, prompt="Hi")["choices"]
    assert by_flags == server.ask(COMPLETIONS, prompt="Hi", max_tokens=9, temperature=1.5, seed=4)["choices"]


def test_llama_servers_variables_are_not_passed_over_in_silence(model):
    with Server(model, env={"LLAMA_ARG_CTX_SIZE": "64"}) as other:
        assert "not read, so give them as flags: LLAMA_ARG_CTX_SIZE\n" in other.log


def test_no_cache_prompt_is_a_default_that_a_request_may_change(model):
    with Server(model, "--no-cache-prompt") as other:
        fields = [{}, {}, {"cache_prompt": True}, {"cache_prompt": True}]
        replies = [other.ask(COMPLETIONS, prompt=[7] * 40, max_tokens=1, **field) for field in fields]
    assert [reply["stats"]["cached_tokens"] for reply in replies] == [0, 0, 0, 39]


def test_only_the_engine_s_threads_are_kept_off_a_slow_core(model, tmp_path):
    allowed = os.sched_getaffinity(0)
    if not {0, 1} <= allowed:
        pytest.skip("needs CPUs 0 and 1")

    def place(mask):
        return f'cpuset="{mask:#x}" complete_cpuset="{mask:#x}" nodeset="0x1" complete_nodeset="0x1"'

    def kind(mask, megahertz):
        return f'<cpukind cpuset="{mask:#x}"><info name="FrequencyMaxMHz" value="{megahertz}"/></cpukind>'

    cpus = "".join(f'<object type="PU" os_index="{cpu}" {place(1 << cpu)}/>' for cpu in range(3))
    (tmp_path / "machine.xml").write_text(
        f'<topology version="2.0"><object type="Machine" {place(7)}><object type="NUMANode" os_index="0" {place(7)}/>'
        f"{cpus}</object>{kind(1, 1000)}{kind(6, 3000)}</topology>"
    )
    with Server(model, "-t", 2, env={"HWLOC_XMLFILE": str(tmp_path / "machine.xml")}) as server:
        assert server.send("/props").json["engine"]["placement"] == "1 slow core left out"
        assert ", 1 slow core left out, " in server.log
        masks = [os.sched_getaffinity(int(task)) for task in os.listdir(f"/proc/{server.process.pid}/task")]
    confined = [mask for mask in masks if mask != allowed]
    assert len(confined) == 2 and all(1 in mask and mask <= {1, 2} for mask in confined)
