"""tools/agent_check.py against a scripted server: right replies score, and each kind of wrong reply does not."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonschema
import pytest
from harness import ROOT, run

sys.path.append(str(ROOT / "tools"))
from agent_checks.scoring import mentions  # noqa: E402
from agent_checks.tasks import GROUPS, SETS, load_tasks  # noqa: E402

KEY = "mock-key"
TASKS = {task.ask: task for name in SETS for task in load_tasks(name)}
# Text for the answers whose patterns are more than a word.
SPELLED = {"cancell?ed": "canceled", "0?7:25": "7:25", "fog(gy)?": "foggy"}


def first_choice(expected):
    if isinstance(expected, dict):
        return expected["$any"][0] if "$any" in expected else {k: first_choice(v) for k, v in expected.items()}
    return [first_choice(item) for item in expected] if isinstance(expected, list) else expected


def choice(message, finish_reason):
    return 200, {"choices": [{"message": {"role": "assistant"} | message, "finish_reason": finish_reason}]}


def says(text, finish_reason="stop"):
    return choice({"content": text}, finish_reason)


def calls(*pairs):
    functions = [{"name": name, "arguments": arguments} for name, arguments in pairs]
    made = [{"id": f"id-{function['name']}", "type": "function", "function": function} for function in functions]
    return choice({"content": None, "tool_calls": made}, "tool_calls")


def right_reply(task, turn):
    if turn < len(task.calls):
        return calls((task.calls[turn].name, json.dumps(first_choice(task.calls[turn].arguments))))
    if task.tools:
        return says(f"It is {' and '.join(SPELLED.get(word, word.split('|')[0]) for word in task.answer)}.")
    return says(json.dumps(first_choice(task.values)))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        task = TASKS[next(message["content"] for message in request["messages"] if message["role"] == "user")]
        turn = sum(message["role"] == "tool" for message in request["messages"])
        status, body = self.server.script.get((task.id, turn)) or right_reply(task, turn)
        if self.path != "/v1/chat/completions":
            status, body = 404, {"error": "no such route"}
        elif self.headers["Authorization"] != f"Bearer {KEY}":
            status, body = 401, {"error": "wrong key"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def server():
    """Replies rightly, except where `script` has a status and a body for a task's id and turn."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.script, mock.requests, mock.url = {}, [], f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        yield mock
        mock.shutdown()


def agent_check(url, *flags, expect=0):
    return run(sys.executable, ROOT / "tools" / "agent_check.py", "--url", url, "--api-key", KEY, *flags, expect=expect)


def report(server, tmp_path, *flags):
    printed = agent_check(server.url, "--json", tmp_path / "report.json", *flags).stdout
    return printed, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("name", SETS)
def test_right_replies_score_every_task(server, tmp_path, name):
    printed, written = report(server, tmp_path, "--tasks", name, "--jobs", 3)
    count = len(load_tasks(name))
    assert [task["fault"] for task in written["tasks"]] == [None] * count
    assert list(written["scores"]) == [*GROUPS, "all"]
    assert f"| all | {count} | {count} |" in printed


def test_what_is_sent_and_recorded(server, tmp_path):
    _, written = report(server, tmp_path, "--model", "named", "--max-tokens", 77)
    assert [turn["request"] for task in written["tasks"] for turn in task["turns"]] == server.requests
    assert {(sent["model"], sent["temperature"], sent["max_tokens"]) for sent in server.requests} == {("named", 0, 77)}
    last = {task["id"]: task["turns"][-1]["request"] for task in written["tasks"]}
    assert last["pet"]["response_format"] == {"type": "json_object"}
    assert last["person"]["response_format"]["json_schema"]["schema"]["required"] == ["name", "age"]
    assert last["email-status"]["tool_choice"] == "auto" and len(last["email-status"]["tools"]) == 3
    messages = last["email-status"]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "tool"]
    assert messages[3] == {"role": "tool", "tool_call_id": "id-find_order", "content": '{"order_id": "B-7194"}'}


FIND_TOM = ("find_order", '{"email": "tom@example.com"}')
CONVERT = '{"amount": %s, "source": "USD", "target": "EUR"}'
# A task's id, the turn, the reply in that turn, and the fault that must be named.
WRONG = [
    ("order-status", 0, says("It is packed."), "called nothing"),
    ("stock", 0, calls(("find_order", '{"product": "umbrellas"}')), "called find_order instead"),
    ("order-id", 0, calls(("find_order", '{"email": "ann@example.com"}')), "wrong arguments"),
    ("destination", 0, calls(("get_booking", "{}")), "wrong arguments"),
    ("team-lead", 0, calls(("get_team_lead", '{"team": "marketing", "floor": 2}')), "wrong arguments"),
    ("currency", 0, calls(("convert_currency", CONVERT % '"250"')), "wrong arguments"),
    ("gate", 0, calls(("get_flight", '{"flight_number": "LH')), "not JSON"),
    ("weather", 1, says("It is 23.5 or 123 or 1.23 degrees."), "lacks 23"),
    ("extension", 1, says('<tool_response>{"extension": "4417"}</tool_response>'), "not in plain words"),
    ("ticket", 1, says('{"ticket_number": 9052}'), "not in plain words"),
    ("email-status", 0, calls(FIND_TOM, ("get_order_status", '{"order_id": "B-7194"}')), "instead of find_order"),
    ("email-delivery", 1, says("It comes on Thursday."), "called nothing"),
    ("booking-weather", 1, calls(("get_weather", '{"city": "Paris"}')), "wrong arguments"),
    ("booking-gate", 2, calls(("get_flight", '{"flight_number": "OS212"}')), "instead of answering"),
    ("lead-room", 2, says("Marco Silva leads it."), "lacks E31"),
    ("capital", 0, calls(("get_weather", '{"city": "Rome"}')), "instead of answering"),
    ("opposite", 0, says("The opposite is later, or plate."), "lacks late"),
    ("language", 0, says(None), "lacks Portuguese"),
    ("japan", 0, says("The yen, the yen, the", "length"), "token limit"),
    ("dozen", 0, (400, {"error": "tools are not supported"}), "status 400"),
    ("minutes", 0, (200, {"choices": []}), "not a chat completion"),
    ("person", 0, says('{"name": "Nora Lind", "age": "41"}'), "wrong values"),
    ("groceries", 0, says("[]"), "wrong values"),
    ("cities", 0, says('{"cities": ["Lyon", "Lyon", "Genoa"]}'), "wrong values"),
    ("rsvp", 0, says('{"name": "Oliver", "attending": 0}'), "wrong values"),
    ("scores", 0, says('{"players": [{"name": "Mia", "points": 11}, {"name": "Jonas", "points": 18}]}'), "wrong"),
    ("pet", 0, says('{": ": 1, "name": "Biscuit", "species": "hamster"}'), "wrong values"),
    ("trip", 0, says('```json\n{"origin": "Basel", "destination": "Hamburg"}\n```'), "not JSON"),
    ("film", 0, says('{"title": "Night Ferry"}'), "wrong values"),
]


def test_each_kind_of_wrong_reply_loses_its_task_and_no_other(server, tmp_path):
    server.script = {(name, turn): reply for name, turn, reply, _ in WRONG}
    printed, written = report(server, tmp_path)
    lost = {task["id"]: task for task in written["tasks"] if not task["passed"]}
    assert sorted(lost) == sorted(name for name, *_ in WRONG)
    for name, turn, _, fault in WRONG:
        assert fault in lost[name]["fault"] and len(lost[name]["turns"]) == turn + 1, name
    assert [written["scores"][group]["passed"] for group in GROUPS] == [0, 5, 4, 5, 7]
    assert "| no call | 4 | 10 |" in printed


def test_other_spellings_of_a_right_reply_score(server):
    server.script = {
        ("stock", 0): calls(("get_stock", '{\n "product": " Umbrellas"\n}')),
        ("currency", 0): calls(("convert_currency", CONVERT % "250.0")),
        ("weather", 1): says("Clear, and 23°C"),
        ("car", 0): says('{"year": "2018", "color": "Red", "make": "Toyota"}'),
        ("languages", 0): says('{"languages": ["English", "Danish", "German"]}'),
    }
    assert "| all | 20 | 20 |" in agent_check(server.url, "--group", "one call", "--group", "no schema").stdout


def test_a_wrong_address_or_key_is_an_error_and_not_a_score(server):
    for url, flags, cause in ((server.url + "/x", (), "status 404"), (server.url, ("--api-key", "x"), "status 401")):
        result = agent_check(url, *flags, expect=1)
        assert result.stdout == "" and cause in result.stderr


@pytest.mark.parametrize("name", SETS)
def test_tasks_are_what_their_groups_say(name):
    tasks = load_tasks(name)
    assert len({task.id for task in tasks}) == len(tasks)
    for task in tasks:
        shape = {"one call": 1, "two steps": 2}.get(task.group, 0), task.group in GROUPS[:3], task.group == "schema"
        assert (len(task.calls), bool(task.answer), bool(task.schema)) == shape, task.id
        if task.schema:
            jsonschema.validate(first_choice(task.values), task.schema)
        schemas = {tool["name"]: tool["parameters"] for tool in task.tools}
        for call in task.calls:
            jsonschema.validate(first_choice(call.arguments), schemas[call.name])
        # What a later step needs must come from the result before it, and from nowhere earlier.
        known = f"{task.ask} {json.dumps(task.tools)}"
        needs = [first_choice(call.arguments).values() for call in task.calls[1:]] + [task.answer]
        for call, words in zip(task.calls, needs, strict=False):
            assert all(mentions(call.result_text, word) and not mentions(known, word) for word in words), task.id
            known += call.result_text


def test_the_sets_share_no_tool_and_no_question():
    reported, tuning = ({tool["name"] for task in load_tasks(name) for tool in task.tools} for name in SETS)
    assert not reported & tuning
    assert len(TASKS) == sum(len(load_tasks(name)) for name in SETS)
