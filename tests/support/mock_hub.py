"""A hub on loopback that answers as huggingface.co does: small files itself, and weights by a
redirect to a second server, which stands for the content network."""

import hashlib
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

NAME = "acme/tiny"
Request = namedtuple("Request", "method path range authorization")


def etag_of(name, contents):
    if name.endswith(".safetensors"):
        return hashlib.sha256(contents).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        headers = self.headers
        self.server.requests.append(
            Request(self.command, self.path, headers["Range"], headers["Authorization"])
        )
        (self.server.faults.pop(0) if self.server.faults else self.server.answer)(self)

    def reply(self, code, headers=None, body=b"", cut_at=None):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_at])
        self.close_connection = cut_at is not None

    def reply_with_range(self, contents, headers=None, cut_at=None):
        if not self.headers["Range"]:
            return self.reply(200, headers, contents, cut_at)
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        content_range = {"Content-Range": f"bytes {start}-{len(contents) - 1}/{len(contents)}"}
        return self.reply(206, {**(headers or {}), **content_range}, contents[start:], cut_at)


class Server(ThreadingHTTPServer):
    """Each of `faults`, a function of the handler, answers one request in place of `answer`."""

    def __init__(self, answer, tls=None, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.answer = answer
        self.requests = []
        self.faults = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class MockHub(Server):
    def __init__(self, tls=None):
        super().__init__(self.resolve, tls)
        self.commits = {}
        self.revisions = {}
        self.blobs = {}
        self.storage = Server(self.send_blob, host="127.0.0.2")

    def stop(self):
        super().stop()
        self.storage.stop()

    def push(self, files, revision="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit] = files
        self.revisions[revision] = commit
        return commit

    def downloads(self):
        return [item.path.split("/", 5)[5] for item in self.requests if item.method == "GET"]

    def send_blob(self, request):
        request.reply_with_range(self.blobs[request.path])

    def resolve(self, request):
        if not request.path.startswith(f"/{NAME}/resolve/"):
            return request.reply(401, {"X-Error-Code": "RepoNotFound"})
        revision, name = map(unquote, request.path.split("/", 5)[4:])
        commit = self.revisions.get(revision, revision)
        if commit not in self.commits:
            return request.reply(404, {"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": commit}
        if name not in self.commits[commit]:
            return request.reply(404, {**headers, "X-Error-Code": "EntryNotFound"})
        contents = self.commits[commit][name]
        etag = etag_of(name, contents)
        if not name.endswith(".safetensors"):
            return request.reply_with_range(contents, {**headers, "ETag": f'W/"{etag}"'})
        self.blobs[f"/{etag}"] = contents
        headers["Location"] = f"{self.storage.url}/{etag}"
        headers |= {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(contents)}
        return request.reply(302, headers, b"Found")
