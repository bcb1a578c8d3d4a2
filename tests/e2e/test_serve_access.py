"""Who may call, what one caller can learn of another, and what reaches the log."""

import json

import pytest
import tiny_models
from harness import paceline
from serving import CHAT, COMPLETIONS, HELLO, MESSAGES, RESPONSES, Server, raw_post, read_reply

QUICK = {"prompt": "Hi", "max_tokens": 4, "temperature": 0}
SECRET = "hunter2"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def server(model):
    with Server(model) as server:
        yield server


@pytest.fixture(scope="module")
def locked(model):
    with Server(model, "--api-key", "a,b", "--allow-origin", "https://app.example", "--draft-depth", 4) as server:
        yield server


def complete(server, key, **fields):
    reply = server.send(COMPLETIONS, QUICK | fields, {"X-Api-Key": key})
    assert reply.status == 200, reply.text
    return reply.json


def test_api_keys(model, tmp_path):
    (tmp_path / "keys").write_text("# staff\nthird\r\n")
    with Server(model, "--api-key", "first,second", "--api-key-file", tmp_path / "keys") as server:
        for header in ({"Authorization": "Bearer first"}, {"Authorization": "bearer second"}, {"X-Api-Key": "third"}):
            assert server.send(COMPLETIONS, QUICK, header).status == 200
        for key in ("", "firs", "first1", "first,second", "staff"):
            error = server.send(COMPLETIONS, QUICK, {"Authorization": f"Bearer {key}"}).refusal(401)
            assert error["code"] == "invalid_api_key"
        statuses = [server.send(path).status for path in ("/health", "/metrics", "/props", "/v1/models")]
        assert statuses == [200, 401, 401, 401]
        assert "first" not in server.log
    with Server(model, env={"LLAMA_API_KEY": "inherited"}) as server:
        assert [server.send("/props", None, {"X-Api-Key": key}).status for key in ("inherited", "no")] == [200, 401]
    assert "empty" in paceline("serve", "-m", model, "--api-key", "", expect=2).stderr


def test_foreign_origins_and_hosts_are_403(server):
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        for method in ("POST", "OPTIONS"):
            reply = server.send(COMPLETIONS, QUICK, {"Origin": origin}, method)
            assert "--allow-origin" in reply.refusal(403)["message"]
            assert "Access-Control-Allow-Origin" not in reply.headers
    for host in ("example.com", f"localhost.example.com:{server.port}", "127.0.0.1.example.com", "192.0.2.1"):
        assert "--allow-host" in server.send("/health", None, {"Host": host}).refusal(403)["message"]
    for host in (f"localhost:{server.port}", f"[::1]:{server.port}", "127.0.0.1"):
        assert server.send("/health", None, {"Host": host, "Origin": f"http://{host}"}).status == 200


def test_flags_allow_an_origin_and_a_host(model):
    page = {"Origin": "https://app.example"}
    with Server(model, "--allow-origin", page["Origin"], "--allow-host", "llm.example", "--api-key", "k") as server:
        preflight = server.send(CHAT, None, page | {"Access-Control-Request-Headers": "authorization"}, "OPTIONS")
        assert (preflight.status, preflight.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
        reply = server.send(COMPLETIONS, QUICK | {"stream": True}, page | {"Host": "LLM.example:80", "X-Api-Key": "k"})
        assert reply.status == 200
        assert {r.headers["Access-Control-Allow-Origin"] for r in (preflight, reply)} == {page["Origin"]}
        assert server.send("/health", None, {"Origin": "https://app.example.net"}).status == 403


def test_a_key_file_has_one_key_a_line_and_comments(model, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfabc123 # laptop\r\n  # old: xyz\r\n\r\n\tdef456#phone")
    with Server(model, "--api-key-file", tmp_path / "keys") as server:
        words = ["abc123", "def456", "#", "laptop", "old:", "xyz", "phone", "abc123 # laptop", ""]
        assert [word for word in words if server.send("/props", None, {"X-Api-Key": word}).status == 200] == words[:2]


@pytest.mark.parametrize("line", [f"{SECRET} laptop", f"{SECRET},laptop", f"{SECRET}\u200b"])
def test_a_line_that_is_not_one_key_is_refused_by_its_number(model, tmp_path, line):
    (tmp_path / "keys").write_text(f"abc123\n{line}\n")
    message = paceline("serve", "-m", model, "--api-key-file", tmp_path / "keys", expect=2).stderr
    assert "line 2 is not one key" in message and SECRET not in message


@pytest.mark.parametrize("line", [f"p#{SECRET}", "Staff:", "---"])
def test_a_line_that_would_give_a_weak_key_is_refused(model, tmp_path, line):
    (tmp_path / "keys").write_text(f"abc123\n{line}\n")
    message = paceline("serve", "-m", model, "--api-key-file", tmp_path / "keys", expect=2).stderr
    assert "line 2 looks like" in message and SECRET not in message


def test_comments_alone_or_words_in_a_flag_are_no_keys(model, tmp_path):
    (tmp_path / "keys").write_text("  # none yet\n")
    assert "no key" in paceline("serve", "-m", model, "--api-key-file", tmp_path / "keys", expect=2).stderr
    assert "item 2 is not one key" in paceline("serve", "-m", model, "--api-key", "a, my key", expect=2).stderr


@pytest.mark.parametrize("framing", ["Content-Length: 30000000", "Transfer-Encoding: chunked"])
@pytest.mark.parametrize("start", [f"POST {CHAT}", f"POST {MESSAGES}", "POST /health", "OPTIONS /", "POST /nowhere"])
@pytest.mark.parametrize("before", [b"", b"GET /health HTTP/1.1\r\n\r\n"], ids=["first", "pipelined"])
def test_a_stranger_is_refused_before_sending_any_of_the_body(locked, before, start, framing):
    sock = locked.socket()
    headers = f"Origin: https://app.example\r\nX-Api-Key: c\r\nExpect: 100-continue\r\n{framing}"
    sock.sendall(before + f"{start} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    received = b""
    while not received.endswith(b"}}"):
        received += sock.recv(1000) or pytest.fail(received.decode())
    sock.close()
    head, body = received.decode().split("HTTP/1.1 401 ")[1].split("\r\n\r\n")
    assert b"100 Continue" not in received
    assert "Access-Control-Allow-Origin: https://app.example" in head and "WWW-Authenticate: Bearer" in head
    assert json.loads(body)["error"]["type"] == "authentication_error"
    assert ("type" in json.loads(body)) == (MESSAGES in start)


def test_a_key_is_found_however_the_headers_arrive_and_admits_one_request(locked):
    head, body = raw_post(COMPLETIONS, QUICK).split(b"\r\n\r\n")
    sock = locked.socket()
    for byte in head + b"\r\nauthorization:   Bearer a \r\nExpect: 100-continue\r\n\r\n":
        sock.sendall(bytes([byte]))
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(body)
    assert read_reply(sock).status == 200
    sock.sendall(head + b"\r\n\r\n")
    read_reply(sock).refusal(401)


def test_each_key_has_its_own_prefix_cache_which_a_salt_divides(locked):
    prompt = list(range(100))
    complete(locked, "a", prompt=prompt)
    callers = [("b", {}), ("b", {"cache_salt": "a"}), ("a", {"cache_salt": "x"}), ("b", {"cache_salt": "x"}), ("a", {})]
    stats = [complete(locked, key, prompt=prompt[:50], **salt)["stats"] for key, salt in callers]
    assert [each["cached_tokens"] for each in stats] == [0, 0, 0, 0, 49]
    assert [each["ttft"]["prefix_prev_cached_tokens"] for each in stats[:-1]] == [0] * 4


def test_each_key_has_its_own_drafting_memory(locked):
    fields = {"prompt": "Once", "max_tokens": 40, "ignore_eos": True, "temperature": 2, "seed": 1, "cache_salt": "d"}
    replies = [complete(locked, key, **fields, return_origins=True) for key in "aab"]
    first, again, other = (reply["choices"][0]["origins"].count("drafted") for reply in replies)
    assert other == first < again


def test_each_key_has_its_own_prefixes_on_disk(model, tmp_path):
    def cached(keys, *flags):
        with Server(model, "--cache-dir", tmp_path, *flags) as server:
            return [complete(server, key, prompt=list(range(200)))["stats"]["cached_tokens"] for key in keys]

    assert cached("a", "--api-key", "a") == [0]
    assert cached("a") == [0]
    assert cached("ba", "--api-key", "b,a") == [0, 199]


def test_what_a_client_sends_stays_out_of_the_log(server):
    tool = {"type": "function", "function": {"name": SECRET, "strict": True, "parameters": {"type": SECRET}}}
    chats = [
        {"messages": [{"role": [SECRET], "content": SECRET}]},
        {"messages": [{"role": "user", "content": [{"type": SECRET}]}]},
        {"json_schema": {"properties": {SECRET: {"pattern": "(" + SECRET}}}},
        {"json_schema": {"$ref": "#/" + SECRET}},
        {"grammar": f"root ::= {SECRET}"},
        {"tools": [tool]},
        {"tools": [tool, tool], "tool_choice": {"type": "function", "function": {"name": SECRET + "x"}}},
        {"response_format": {"type": SECRET}},
        {"temperature": SECRET},
    ]
    replies = [server.send(CHAT, {"messages": HELLO} | fields) for fields in chats]
    replies += [
        server.send(RESPONSES, {"input": [{"type": SECRET}]}),
        server.send(MESSAGES, {"messages": [{"role": "user", "content": [{"type": SECRET}]}]}),
        server.send(CHAT, b'{"messages": %s}' % SECRET.encode()),
        server.send(CHAT, b'{"messages": "%s\n"}' % SECRET.encode()),
        server.send("/" + SECRET),
        server.send("/props", None, {"Host": SECRET}),
        server.send("/props", None, {"Origin": SECRET}),
        server.send("/props", None, None, SECRET),
    ]
    assert [index for index, reply in enumerate(replies) if not 400 <= reply.status < 500] == []
    assert sum(SECRET in reply.text for reply in replies) >= 6, "the client is still told"
    server.ask(CHAT, messages=HELLO, max_tokens=1, tools=[{"type": SECRET}], model=SECRET)
    assert server.send(f"/v1/models/{SECRET}?{SECRET}").status == 200
    assert SECRET[:-1] not in server.log
    assert "400 invalid JSON at line 1, column 21" in server.log and "400 'temperature' must be" in server.log
