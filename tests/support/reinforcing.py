"""Runs of `assay rl` on a small model, in an environment that pays for small letters."""

import csv
import json
import shlex
import sys

from generating import write_small_model
from harness import AssayTest

LETTERS = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    replies = [item["content"] for item in request["messages"] if item["role"] == "assistant"]
    if len(replies) < 1 + request["task"] % 3 and not request["must_end"]:
        answer = {"messages": [{"role": "user", "content": "x" * (request["task"] % 4)}]}
    else:
        share = sum("a" <= letter <= "z" for letter in "".join(replies)) / (3 * len(replies))
        answer = {"reward": share, "success": share > 0.5}
    print(json.dumps(answer), flush=True)
"""


def rows_of(run):
    with (run.folder / "rl.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [{key: float(value) if value else None for key, value in row.items()} for row in rows]


def episodes_of(run, step):
    paths = sorted((run.folder / "episodes").glob(f"step-{step:08}-rank-*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


class ReinforcingTest(AssayTest):
    device = "cpu"

    def setUp(self):
        super().setUp()
        self.model = write_small_model(self.folder / "model")

    def command_of(self, source):
        return shlex.join([sys.executable, str(self.write("environment.py", source))])

    def rl_words(self, *words, source=LETTERS):
        """`words` are flags and their values, of which the last wins."""
        flags = {"--device": self.device, "--model": self.model, "--max-length": 256}
        flags |= {"--env-command": self.command_of(source), "--max-new-tokens": 3}
        flags |= {"--groups": 5, "--group-size": 6} | dict(
            zip(words[::2], words[1::2], strict=True)
        )
        return ["rl", *(str(word) for pair in flags.items() for word in pair)]

    def rl(self, *words, source=LETTERS, status=0):
        return self.assay(*self.rl_words(*words, source=source), status=status)
