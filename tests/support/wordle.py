"""Wordle's rules and rewards, written again from their description, and a server that plays it."""

import hashlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import BUILD

WORDS = [
    *("alley", "apple", "crane", "slate", "allot", "llama", "eerie", "speed", "erase", "steed"),
    *("abbey", "kebab", "mamma", "sassy", "tight", "might", "light", "night", "fight", "right"),
    *("sight", "pound", "round", "sound", "found", "mound", "wound", "hound", "bound", "grape"),
]
FORMAT = re.compile(r"\s*<think>.*?</think>\s*<guess>\s*\[\w+\]\s*</guess>\s*", re.DOTALL)


def is_test_secret(word):
    return int(hashlib.sha256(word.encode()).hexdigest()[:8], 16) % 5 == 0


def marks_of(guess, secret):
    spare = Counter(theirs for ours, theirs in zip(guess, secret, strict=True) if ours != theirs)
    marks = ""
    for ours, theirs in zip(guess, secret, strict=True):
        marks += "G" if ours == theirs else "Y" if spare[ours] > 0 else "X"
        spare[ours] -= marks[-1] == "Y"
    return marks


def reply_of(word):
    return f"<think>Hm.</think><guess>[{word}]</guess>"


def require_scowl(test):
    """Where SCOWL is installed, a build that has no words of its own must fail, and not skip."""
    if not (BUILD / "wordle-words.txt").exists() and not Path("/usr/share/dict/scowl").exists():
        test.skip_aloud("SCOWL is not installed")


def said_by(role, game):
    return [message["content"] for message in game["messages"] if message["role"] == role]


def games_of(run):
    return list(map(json.loads, (run.folder / "games.jsonl").read_text().splitlines()))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self, code, body, headers=()):
        encoded = json.dumps(body).encode()
        self.send_response(code)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def do_GET(self):
        self.answer(200 if self.path == "/v1/models" else 404, {"data": [{"id": "scripted"}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        message = self.server.play(request)
        if isinstance(message, tuple):
            self.answer(*message)
        elif isinstance(message, int):
            self.answer(message, {"error": {"message": "not now"}})
        else:
            message = {"content": message} if isinstance(message, str) else message
            self.answer(200, {"choices": [{"message": message, "finish_reason": "stop"}]})

    def log_message(self, *_):
        pass


def start_server(test, play):
    """`play` takes a request, and gives a reply, a message, a code, or (code, body, headers)."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.play, server.requests = play, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)
    test.environment["no_proxy"] = "127.0.0.1"
    return server
