"""A Hugging Face hub on loopback, with a second port that stands for its content network. Tests script its faults."""

import hashlib
import json
import math
import threading
import time
from collections import Counter, namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE_SIZE = 4
STALE_TOKEN = "hf_stale"
Request = namedtuple("Request", "server method path authorization range time")


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def blob_name(name, data):
    return hashlib.sha256(data).hexdigest() if is_large(name) else git_hash(data)


def tree_entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
    lfs = {"oid": blob_name(name, data), "size": len(data), "pointerSize": 134}
    return entry | ({"lfs": lfs} if is_large(name) else {})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, code, body=b"", headers=None, sent=None):
        self.send_response(code)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body[:sent])

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        parts = [unquote(part) for part in url.path.strip("/").split("/")]
        token, span = self.headers["Authorization"], self.headers["Range"]
        hub.requests.append(Request(self.server.role, self.command, url.path, token, span, time.monotonic()))
        is_api = parts[0] == "api"
        owner, name, *rest = parts[2:] if is_api else parts
        repo, revision = f"{owner}/{name}", rest[1] if rest[1:] else "main"
        locked = hub.token and self.server.role == "hub" and token != f"Bearer {hub.token}"
        if hub.refusals:
            self.reply(429, headers=hub.refusals.pop(0))
        elif token == f"Bearer {STALE_TOKEN}":
            self.reply(401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        elif repo not in hub.repos or locked:
            self.reply(401, headers={"X-Error-Message": "Invalid username or password."})
        elif not (files := hub.find(repo, revision, rest[0] if rest else "revision")):
            self.reply(404, headers={"X-Error-Code": "RevisionNotFound", "X-Error-Message": "Invalid rev id"})
        elif is_api:
            self.send_api(repo, files, rest, url)
        else:
            self.send_file(files, "/".join(rest[2:]), url)

    do_HEAD = do_GET

    def send_api(self, repo, files, rest, url):
        hub = self.server.hub
        if rest[:1] != ["tree"]:
            siblings = [{"rfilename": name} for name in files]
            return self.reply(200, json.dumps({"id": repo, "sha": hub.commit(files), "siblings": siblings}).encode())
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        entries = [hub.edit_entry(tree_entry(*file)) for file in files.items()][start:]
        link = {"Link": f'<{hub.url}{url.path}?recursive=true&cursor={start + PAGE_SIZE}>; rel="next"'}
        return self.reply(200, json.dumps(entries[:PAGE_SIZE]).encode(), link if entries[PAGE_SIZE:] else {})

    def send_file(self, files, name, url):
        hub, data = self.server.hub, files.get(name)
        if data is None:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        etag = f'"{blob_name(name, data)}"'
        headers = {"X-Repo-Commit": hub.commit(files), "ETag": etag}
        if is_large(name) and self.server.role == "hub":
            linked = {"X-Linked-ETag": etag, "X-Linked-Size": len(data), "ETag": '"of the pointer"'}
            return self.reply(302, headers=headers | linked | {"Location": hub.content_url + url.path})
        span = self.headers["Range"] if hub.serves_ranges else None
        first, last = span.removeprefix("bytes=").split("-") if span else (0, "")
        fault = hub.faults[name].pop(0) if hub.faults.get(name) and self.command == "GET" and not last else None
        if isinstance(fault, int):
            return self.reply(fault)
        data = {"corrupt": data[:-1] + bytes([data[-1] ^ 1]), "longer": data + b"more"}.get(fault, data)
        if not span or fault == "no ranges":
            code, body = 200, data
        else:
            code, body = 206, data[int(first) : int(last) + 1 if last else None]
            headers["Content-Range"] = f"bytes {first}-{int(first) + len(body) - 1}/{len(data)}"
        if len(body) > hub.largest_reply:
            return self.reply(400, b"<h1>400</h1>")
        if self.command == "GET":
            hub.sent[name] += len(body)
        return self.reply(code, body, headers, len(data) // 4 if fault == "cut" else None)


class MockHub:
    """`repos` maps a name to the files of its main branch, and `branches` a pair of name and branch to others.

    `faults` maps a file to what its next downloads meet: a status code, "cut" (a quarter of the file is sent),
    "corrupt", "longer" or "no ranges". Requests for a closed range, such as a header, meet none. `refusals` holds the
    headers of the 429s that the next requests get. `sent` counts the bytes of each file.
    """

    def __init__(self):
        self.repos, self.branches, self.faults, self.refusals, self.token = {}, {}, {}, [], None
        self.serves_ranges, self.largest_reply = True, math.inf
        self.requests, self.sent, self.servers = [], Counter(), []
        self.url, self.content_url = self.listen("hub"), self.listen("content")

    def listen(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def commit(self, files):
        return git_hash(b"".join(name.encode() + data for name, data in files.items()))

    def find(self, repo, revision, route):
        """The files that a route (revision, tree or resolve) has for a branch or a commit, if any."""
        known = {branch: files for (name, branch), files in self.branches.items() if name == repo}
        known["main"] = self.repos[repo]
        return known.get(revision) or {self.commit(files): files for files in known.values()}.get(revision)

    def edit_entry(self, entry):
        return entry

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
