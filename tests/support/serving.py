"""`assay serve` on a port of its own choosing, on loopback."""

import http.client
import json
import re
import subprocess
import time

from generating import GenerateTest, write_small_model

# With this a request runs for far longer than any test waits.
ENDLESS = {"prompt": "a", "max_tokens": 100000, "ignore_eos": True}


class ServeTest(GenerateTest):
    def setUp(self):
        super().setUp()
        self.model = write_small_model(self.folder / "model")

    def serve(self, *words, status=0, model=("--model", "model")):
        """When the test ends, SIGTERM must end the server with that status."""
        command = [self.program, "serve", *model, "--device", self.device, "--port", 0, *words]
        self.server = subprocess.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.stop, self.server, status)
        for line in self.server.stderr:
            if found := re.search(r"serving .* at (http://127\.0\.0\.1:(\d+))$", line):
                self.url, self.port = found[1], int(found[2])
                return
        self.fail("the server did not start")

    def stop(self, server, status):
        with server:
            server.terminate()
            try:
                self.assertEqual(server.wait(timeout=60), status, server.stderr.read())
            finally:
                server.kill()

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.addCleanup(connection.close)
        return connection

    def send(self, body, path="/v1/completions", **headers):
        """Returns the connection, without waiting for the reply."""
        connection = self.connect()
        encoded = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", path, encoded, headers)
        return connection

    def post(self, body, path="/v1/completions", **headers):
        response = self.send(body, path, **headers).getresponse()
        return response.status, json.loads(response.read())

    def get(self, path):
        connection = self.connect()
        connection.request("GET", path)
        response = connection.getresponse()
        page = response.read().decode()
        connection.close()
        return response.status, page

    def metrics(self):
        lines = [line for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        pairs = (line.removeprefix("assay:").rsplit(" ", 1) for line in lines)
        return {name: float(value) for name, value in pairs}

    def await_metrics(self, **expected):
        deadline = time.monotonic() + 60
        while not expected.items() <= self.metrics().items():
            self.assertLess(time.monotonic(), deadline, self.metrics())
            time.sleep(0.01)


def events_of(stream):
    """The events of a whole stream, which must end as OpenAI's do."""
    *events, done, rest = stream.split(b"\n\n")
    assert (done, rest) == (b"data: [DONE]", b""), stream[-200:]
    return [json.loads(event.removeprefix(b"data: ")) for event in events]
