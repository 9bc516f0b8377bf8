"""Runs of `assay trace replay` on small traces."""

import csv
import json
import socket

from harness import AssayTest

# Whether requests leave on time, and how fast they are served, depends on the machine.
NO_TIME_LIMITS = """\
thresholds:
  replay.send_lag.p99: {max: none}
  serve.queue_growth: {max: none}
"""


def turn(number, time_s, blocks, output, parent=-1):
    """A row in Bailian's form, whose blocks have 16 tokens."""
    return {
        "chat_id": number,
        "parent_chat_id": parent,
        "timestamp": time_s,
        "input_length": 16 * len(blocks),
        "output_length": output,
        "type": "text",
        "turn": 1 if parent < 0 else 2,
        "hash_ids": list(blocks),
    }


def strangers(count, gap_s=0.01):
    """Requests that share nothing. The one numbered n asks for n + 2 tokens."""
    return [turn(n, n * gap_s, range(10 * n, 10 * n + 3), n + 2) for n in range(count)]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def logged_requests(folder):
    with (folder / "requests.csv").open() as file:
        return sorted(csv.DictReader(file), key=lambda row: int(row["id"]))


class ReplayTest(AssayTest):
    def setUp(self):
        super().setUp()
        self.environment.pop("OPENAI_API_KEY", None)
        self.environment["no_proxy"] = "127.0.0.1"

    def write_trace(self, rows):
        return self.write("trace.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def replay_words(self, trace, url, spec=NO_TIME_LIMITS):
        path = self.write_trace(trace) if isinstance(trace, list) else trace
        limits = ["--spec", self.write("limits.yaml", spec)]
        return ["trace", "replay", path, "--url", url, "--allow-synthetic-prompts", *limits]

    def replay(self, trace, url, *words, status=0, spec=NO_TIME_LIMITS):
        """The run, with its logged `requests`. `trace` is rows, or a path."""
        run = self.assay(*self.replay_words(trace, url, spec), *words, status=status)
        run.requests = logged_requests(run.folder) if run.result else None
        return run

    def pair(self, rows, *words):
        run = self.assay("trace", "pair", self.write_trace(rows), "--rho", 1, *words, status=0)
        return run.folder / "rho-1"

    def assert_nowhere(self, secret, run):
        self.assertNotIn(secret, run.stdout + run.stderr)
        for path in run.folder.rglob("*"):
            if path.is_file():
                self.assertNotIn(secret.encode(), path.read_bytes(), path)
