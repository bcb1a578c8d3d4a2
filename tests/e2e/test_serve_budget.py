"""What requests and their replies may hold in memory, alone and together."""

import json
import socket

import pytest
from serving import CHAT, COMPLETIONS, HELLO, LONG_CONTEXT, Server, events_of, wait_until, write_long_model

MB = 1 << 20
QUICK = {"prompt": "Hi", "max_tokens": 4, "temperature": 0}
LOGPROBS = {"messages": HELLO, "logprobs": True, "top_logprobs": 100, "ignore_eos": True, "seed": 1}
# Its automaton has 8,192 states, which take a third of a megabyte.
COSTLY = {"type": "string", "pattern": "^[ab]*a[ab]{12}$"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_long_model(tmp_path_factory.mktemp("long"))


@pytest.fixture(scope="module")
def running_server(model):
    with Server(model, "--request-memory-mb", 16) as server:
        yield server


@pytest.fixture
def server(running_server):
    """Each test ends by hanging up, and all that it held must come back."""
    yield running_server
    for connection in running_server.connections:
        connection.close()
    wait_until(lambda: held(running_server) == 0)
    running_server.wait_for_load(0)


def held(server):
    return server.metrics()["request_memory_bytes"]


def unread(server, path, body):
    connection = server.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    return server.begin(path, body, connection=connection)


def test_logprobs_that_cannot_fit_are_refused_before_any_work(server):
    steps = server.metrics()["steps_total"]
    error = server.send(CHAT, LOGPROBS | {"n": 100, "max_tokens": 2000}).refusal(400)
    assert (error["code"], "--request-memory-mb" in error["message"]) == ("request_memory_exceeded", True)
    assert server.metrics()["steps_total"] == steps


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, LOGPROBS | {"n": 8}),
        (COMPLETIONS, {"prompt": [1] * 100000, "n": 200, "max_tokens": 1}),
        (COMPLETIONS, QUICK | {"n": 200, "prediction": {"type": "content", "content": "a b" * 20000}}),
        ("/tokenize", {"content": "zq " * MB}),
    ],
    ids=["logprobs", "prompt", "prediction", "tokens"],
)
def test_whatever_grows_past_the_budget_ends_the_request(server, path, body):
    assert server.send(path, body).refusal(400)["code"] == "request_memory_exceeded"


def test_a_stream_that_is_not_read_ends_at_the_budget(server):
    logged = len(server.log)
    connection = unread(server, CHAT, LOGPROBS | {"n": 16, "stream": True})
    server.wait_for_log("400 .* finish=cancelled .* request_memory_exceeded", logged)
    assert events_of(connection.getresponse().read().decode())[-1]["error"]["code"] == "request_memory_exceeded"


def test_a_stream_that_is_read_may_be_larger_than_the_budget(server):
    text = server.send(CHAT, LOGPROBS | {"n": 4, "max_tokens": 500, "stream": True}).text
    assert len(text) > 8 * MB and text.endswith("data: [DONE]\n\n")


def test_a_whole_reply_that_a_worker_puts_together_equals_its_stream(server):
    fields = LOGPROBS | {"max_tokens": 400}
    whole = server.ask(CHAT, **fields)["choices"][0]["logprobs"]["content"]
    chunks = [event["choices"][0]["logprobs"] for event in server.stream(CHAT, **fields)[:-1]]
    assert len(json.dumps(whole)) > 2 * MB
    assert whole == [entry for chunk in chunks if chunk for entry in chunk["content"]]


def test_unread_replies_count_until_they_are_read_and_leave_room_for_a_small_one(server):
    body = {"content": "zq " * 600000}  # its reply is more than the sockets can hold
    responses = [unread(server, "/tokenize", body).getresponse() for _ in range(2)]
    assert [response.status for response in responses] == [200, 503]
    assert (responses[1].headers["Retry-After"], b"request_memory_full" in responses[1].read()) == ("1", True)
    assert server.ask(COMPLETIONS, **QUICK)["choices"]
    assert held(server) >= len(responses[0].read()) > 6 * MB
    assert server.send("/tokenize", body).status == 200


def test_a_grammar_is_counted_and_many_prompts_compile_it_once(model):
    def cost(prompts, **fields):
        """The requests wait behind the blocker, so that what they hold stands still."""
        before = held(single)
        single.begin(COMPLETIONS, {"prompt": ["a"] * prompts, "stream": True} | fields).getresponse()
        return held(single) - before

    with Server(model, "-np", 1) as single:
        single.begin(COMPLETIONS, {"prompt": [1] * (LONG_CONTEXT - 1), "max_tokens": 1, "stream": True}).getresponse()
        single.wait_for_load(1)
        grammar = cost(1, json_schema=COSTLY) - cost(1, json_schema={"type": "string"})
        assert grammar > MB / 4
        assert cost(100, json_schema=COSTLY) - cost(100, json_schema={"type": "string"}) < 10 * grammar
