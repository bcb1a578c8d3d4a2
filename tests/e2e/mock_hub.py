"""A Hugging Face hub on loopback, with a second port that stands for its content network. Tests script its faults."""

import hashlib
import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE_SIZE = 4
Request = namedtuple("Request", "server path authorization range")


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
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        parts = unquote(url.path).strip("/").split("/")
        hub.requests.append(Request(self.server.role, url.path, self.headers["Authorization"], self.headers["Range"]))
        is_api = parts[0] == "api"
        owner, name, *rest = parts[2:] if is_api else parts
        repo = f"{owner}/{name}"
        locked = hub.token and self.server.role == "hub" and self.headers["Authorization"] != f"Bearer {hub.token}"
        if repo not in hub.repos or locked:
            self.reply(401, headers={"X-Error-Message": "Invalid username or password."})
        elif is_api:
            self.send_api(repo, rest, url)
        else:
            self.send_file(repo, "/".join(rest[2:]))

    do_HEAD = do_GET

    def send_api(self, repo, rest, url):
        hub, files = self.server.hub, self.server.hub.repos[repo]
        if rest[:1] != ["tree"]:
            siblings = [{"rfilename": name} for name in files]
            return self.reply(200, json.dumps({"id": repo, "sha": hub.commit(repo), "siblings": siblings}).encode())
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        entries = [hub.edit_entry(tree_entry(*file)) for file in files.items()][start:]
        link = {"Link": f'<{hub.url}{url.path}?recursive=true&cursor={start + PAGE_SIZE}>; rel="next"'}
        return self.reply(200, json.dumps(entries[:PAGE_SIZE]).encode(), link if entries[PAGE_SIZE:] else {})

    def send_file(self, repo, name):
        hub = self.server.hub
        data = hub.repos[repo].get(name)
        if data is None:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": hub.commit(repo), "ETag": f'"{blob_name(name, data)}"'}
        if is_large(name) and self.server.role == "hub":
            target = f"{hub.content_url}/{repo}/resolve/main/{quote(name)}"
            return self.reply(302, headers=headers | {"Location": target, "X-Linked-Size": len(data)})
        fault = hub.faults[name].pop(0) if hub.faults.get(name) else None
        if isinstance(fault, int):
            return self.reply(fault)
        data = {"corrupt": data[:-1] + bytes([data[-1] ^ 1]), "longer": data + b"more"}.get(fault, data)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return self.reply(206 if start else 200, data[start:], headers, len(data) // 4 if fault == "cut" else None)


class MockHub:
    """`repos` maps a name to its files. `faults` maps a file to what its next downloads meet: a status code, "cut"
    (a quarter of the file is sent), "corrupt", "longer" or "no ranges"."""

    def __init__(self):
        self.repos, self.faults, self.requests, self.token = {}, {}, [], None
        self.servers = []
        self.url, self.content_url = self.listen("hub"), self.listen("content")

    def listen(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def commit(self, repo):
        return git_hash(repr(self.repos[repo]).encode())

    def edit_entry(self, entry):
        return entry

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
