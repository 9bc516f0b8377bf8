"""A server on loopback with the routes of vLLM or SGLang, whose replies a test can script."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = 16


def event(body):
    return f"data: {body if isinstance(body, str) else json.dumps(body)}\n\n"


def token(finish_reason=None):
    return event({"choices": [{"index": 0, "text": "a", "finish_reason": finish_reason}]})


def usage(body, cached=0, **changes):
    counts = {"prompt_tokens": len(body["prompt"]), "completion_tokens": body["max_tokens"]}
    counts["prompt_tokens_details"] = {"cached_tokens": cached} if cached else None
    return event({"choices": [], "usage": counts | changes})


def whole_reply(body, cached=0):
    tokens = [token()] * (body["max_tokens"] - 1) + [token("length")]
    return [*tokens, usage(body, cached), event("[DONE]")]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, code, body=""):
        encoded = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def do_GET(self):
        page = self.server.pages().get(self.path)
        self.answer(404 if page is None else 200, page or "")

    def do_POST(self):
        engine = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == engine.reset_route:
            success = engine.resets.pop(0) if engine.resets else True
            if success and engine.really_resets:
                engine.prompts.clear()
            self.answer(200, {"success": success} if engine.owner == "vllm" else "Cache flushed.")
        elif self.path != "/v1/completions":
            self.answer(404, {"detail": "Not Found"})
        else:
            body |= {"came": time.monotonic(), "authorization": self.headers["Authorization"]}
            reply = engine.script(body, engine.take(body))
            self.answer(*reply) if isinstance(reply, tuple) else self.stream(reply)

    def stream(self, pieces):
        """A number is a pause, and None cuts the connection."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            if piece is None:
                self.close_connection = True
                return
            if isinstance(piece, float):
                time.sleep(piece)
            else:
                self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())
        self.wfile.write(b"0\r\n\r\n")


class MockEngine(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, test, owner="vllm", script=whole_reply, **changes):
        """`script` gets a request's body and its cached tokens, and gives the pieces of a stream,
        or a status and a body."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.owner, self.script = owner, script
        self.reset_route = {"vllm": "/reset_prefix_cache", "sglang": "/flush_cache"}.get(owner)
        self.really_resets = self.has_metrics = True
        self.resets = []  # whether each of the first succeeds
        self.context, self.most_prompts, self.details = 4096, 1000, {}
        self.lock = threading.Lock()
        self.bodies, self.prompts, self.hits = [], [], 1000
        vars(self).update(changes)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)

    def handle_error(self, request, client_address):
        """A client may leave in mid-stream."""

    def take(self, body):
        prompt = body["prompt"]
        with self.lock:
            shared = [len(os.path.commonprefix([prompt, other])) for other in self.prompts]
            cached = min(max(shared, default=0), len(prompt) - 1) // BLOCK * BLOCK
            self.prompts = [*self.prompts, prompt][-self.most_prompts :]
            self.bodies.append(body)
            self.hits += cached
        return cached

    def pages(self):
        model = {"id": "mock", "owned_by": self.owner, "max_model_len": self.context}
        adapter = {"id": "lora", "owned_by": self.owner, "parent": "mock"}
        pages = {"/v1/models": {"data": [model, adapter]}, "/health": "ok"}
        if self.owner == "sglang":
            pages["/get_server_info"] = self.details
        if self.owner == "vllm" and self.has_metrics:
            pages["/metrics"] = (
                "# HELP vllm:num_requests_waiting Requests that wait.\n"
                'vllm:num_requests_waiting{engine="0",model_name="a \\"} 9"} 2.0\n'
                'vllm:num_requests_waiting{engine="1",model_name="b"} 3.0\n'
                'vllm:num_requests_waiting_by_reason{engine="1"} 70.0\n'
                f'vllm:prefix_cache_hits_total{{engine="0"}} {self.hits:e}\n'
                'vllm:cache_config_info{_block_size="1",block_size="16",num_gpu_blocks="2588"} 1\n'
            )
        return pages
