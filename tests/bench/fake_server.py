"""Enough of llama-server for the benchmark, with scripted timings. Every start and request goes into a journal."""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--journal", type=Path, required=True)
parser.add_argument("-m", dest="model", required=True)
parser.add_argument("-md", dest="decode", type=lambda _: "200", default=argparse.SUPPRESS, help="doubles the speed")
parser.add_argument("--host", choices=["127.0.0.1"], required=True)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--tag", default="", help="names this configuration in the journal")
parser.add_argument("--decode", default="100", help="tokens a second, by repetition and round, as in 10,12/11,13")
parser.add_argument("--prefill", type=float, default=1000)
parser.add_argument("--text", default="word ")
parser.add_argument("--accept", type=float, help="the share of drafted tokens accepted")
parser.add_argument("--loop-after", type=int, help="only prompts of this many tokens get --text, at 4 times the speed")
parser.add_argument("--ctx", type=int, default=8192)
parser.add_argument("--loading-polls", type=int, default=0, help="so many replies of /props say that weights are left")
parser.add_argument("--no-template", action="store_true")
parser.add_argument("--ballast-mib", type=int, default=0)
parser.add_argument("--child", action="store_true", help="start a process that outlives SIGTERM")
parser.add_argument("--fault", default="")
parser.add_argument("--fault-round", type=int, default=1)
args = parser.parse_args()


def record(event, **details):
    with args.journal.open("a") as journal:
        journal.write(json.dumps({"event": event, "tag": args.tag, "pid": os.getpid(), **details}) + "\n")


earlier = [json.loads(line) for line in args.journal.read_text().splitlines()] if args.journal.exists() else []
round_index = sum(entry["event"] == "start" and entry["tag"] == args.tag for entry in earlier)
rounds = args.decode.split("/")
decode_rates = [float(rate) for rate in rounds[round_index % len(rounds)].split(",")]
fault = args.fault if round_index + 1 >= args.fault_round else ""
ballast = b"x" * (args.ballast_mib << 20)
remembered = []
decodes = 0


def loops(body):
    return args.loop_after is None or len(body["prompt"]) == args.loop_after


def complete(body):
    global decodes, remembered
    measured = isinstance(body["prompt"], list)  # the warm-up sends text
    prompt, tokens = body["prompt"] if measured else [0], body["n_predict"]
    if measured and fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if measured and fault == "hang":
        record("hang")
        threading.Event().wait()
    if measured and fault == "stop-early":
        tokens = 1
    cached = 0
    if measured and (body["cache_prompt"] or fault == "always-cache"):
        cached = min(len(os.path.commonprefix([remembered, prompt])), len(prompt) - 1)
        remembered = prompt
    rate = decode_rates[decodes % len(decode_rates)]
    rate *= 4 if args.loop_after and loops(body) else 1
    decodes += measured and tokens > 1
    timings = {
        "prompt_n": len(prompt) - cached,
        "prompt_ms": (len(prompt) - cached) * 1000 / args.prefill,
        "predicted_n": tokens,
        "predicted_ms": (tokens - 1) * 1000 / rate,
        "predicted_per_second": 12345,  # servers disagree on what this means, so it must not be used
    }
    if args.accept:
        timings |= {"draft_n": tokens, "draft_n_accepted": round(tokens * args.accept)}
    truncated = measured and fault == "truncate"
    return {"content": "", "stop": True, "truncated": truncated, "timings": timings}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, *chunks, status=200):
        self.send_response(status)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk.encode())

    def do_GET(self):
        template = "" if args.no_template else "a template"
        props = {"default_generation_settings": {"n_ctx": args.ctx}, "chat_template": template}
        if self.path == "/props" and args.loading_polls:
            props["engine"] = {"weight_bytes_left": args.loading_polls}
            args.loading_polls -= 1
        self.reply(json.dumps(props if self.path == "/props" else {}), status=503 if fault == "never-ready" else 200)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        record(self.path, body=body, loading=args.loading_polls > 0)
        if self.path == "/tokenize":  # one token a word
            self.reply(json.dumps({"tokens": [sum(word.encode()) for word in body["content"].split()]}))
        elif self.path == "/apply-template":
            self.reply(json.dumps({"prompt": " ".join(f"<{m['role']}> {m['content']}" for m in body["messages"])}))
        elif fault == "refuse":
            self.reply(json.dumps({"error": {"message": "no slot for you"}}), status=500)
        else:
            last = complete(body)
            texts = [args.text if loops(body) else f"{i} " for i in range(last["timings"]["predicted_n"])]
            events = [{"content": text, "stop": False} for text in texts] + [last]
            self.reply(*(f"data: {json.dumps(event)}\n\n" for event in events))


record("start", model=args.model, time=time.time())
print("fake server log", flush=True)
if fault == "exit":
    sys.exit(3)
if args.child:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record("child", pid=subprocess.Popen(["sleep", "600"]).pid)
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer((args.host, args.port), Handler).serve_forever()
