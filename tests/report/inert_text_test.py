"""Text from outside stays text, in every file and on the terminal."""

import csv
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import unittest

from generating import write_small_model
from harness import DATA
from stored import Page, StoredTest, gate, record

HOSTILE = "=1+1 \x1b]0;x\x07\x9b2J\u202e<img src=x>'\"`$(touch ran)`;|[a](b)\n# ![c](d)\r"
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
FIXED = {"verdict", "status", "origin", "why", "kind", "path", "log", "sha256", "started"}


def poisoned(value, key=None):
    """Every free text of a result gets a hostile start."""
    if isinstance(value, dict):
        return {name: poisoned(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [poisoned(item, key) for item in value]
    return HOSTILE + value if isinstance(value, str) and key not in FIXED else value


class InertTextTest(StoredTest):
    def assert_inert_markdown(self, text):
        prose = re.sub(r"(?ms)^(```+)\n.*?^\1\n", "", text).replace("- [ ] ", "")
        self.assertNotRegex(re.sub(r"\\.", "", prose), r"[<`\[$]")

    def assert_inert_csv(self, path):
        with path.open(newline="") as file:
            for cell in (cell for row in csv.reader(file) for cell in row):
                self.assertNotRegex(cell, r"^\s*([=+@]|-(?![\d.]+(e.\d+)?$))", path)

    def assert_inert(self, run, folder):
        self.assertNotRegex(run.stdout + run.stderr, STEERING)
        pages = [path for path in folder.rglob("*") if path.suffix in (".html", ".md", ".csv")]
        self.assertTrue(pages)
        for path in pages:
            text = path.read_bytes().decode()
            self.assertNotRegex(text, STEERING, path)
            if path.suffix == ".html":
                self.assertEqual(Page(path).named("img"), [], path)
            elif path.suffix == ".md":
                self.assert_inert_markdown(text)
            else:
                self.assert_inert_csv(path)

    def test_every_text_of_a_stored_run_through_every_command(self):
        published = shutil.ignore_patterns("report.*", "SHA256SUMS")
        stored = shutil.copytree(DATA / "format_1_run", self.folder / HOSTILE, ignore=published)
        result = poisoned(json.loads((stored / "result.json").read_text()))
        (stored / "result.json").write_text(json.dumps(result))
        for words in ["report"], ["judge"], ["diff", DATA / "format_1_run"], ["verify"]:
            run = self.assay(*words, stored)
            self.assert_inert(run, run.folder)
            self.assertIn("<img src=x>", Page(run.folder / "report.html").text)
        self.assert_inert(run, self.bundle(stored))

    def test_hostile_paths_and_lines_of_logs_traces_and_specs(self):
        line = f"[1.5] NVRM: Xid (PCI:0000:3b:00): 79, pid=1, {HOSTILE}\n"
        waiver = {"waivers": [{"gate": "xid.*", "reason": HOSTILE}]}
        spec = self.write(f"{HOSTILE}.yaml", json.dumps(waiver))
        trace = (DATA / "format_1_campaign/plan/trace.jsonl").read_text()
        trace = trace.replace('"output_length": 3', '"output_length": 0', 1)
        for words in (
            ["import", self.write(f"{HOSTILE}.log", line).name, "--spec", spec],
            ["trace", "audit", self.write(f"{HOSTILE}.jsonl", trace)],
        ):
            run = self.assay(*words)
            self.assert_inert(run, run.folder)
        for words in [HOSTILE], ["report", HOSTILE + "x"], ["sft", "--model", HOSTILE]:
            self.assertNotRegex(self.call(*words, status=2).stderr, STEERING)

    def test_a_note_cannot_start_a_list_or_a_block_of_code(self):
        run = self.report(record(notes=["- item", "1. item", "    code", "---", "1.5 is a figure"]))
        quotes = re.findall("(?m)^> (.*)", (run.folder / "report.md").read_text())
        self.assertEqual(quotes, [r"\- item", r"1\. item", "code", r"\---", "1.5 is a figure"])

    def test_a_rerun_command_runs_assay_alone_and_passes_its_words_whole(self):
        words = ["import", "$(touch ran)", "a'b\"; touch ran #", "`touch ran`", "*"]
        result = record(command=["touch", *words], gates=[gate("count.gpus", "node1", "fail")])
        top = self.bundle(self.store("a; touch ran", result))
        command = json.loads((top / "manifest.json").read_text())["runs"][0]["rerun"]
        script = 'assay() { printf "%s\\n" "$@"; }\n' + command
        shell = subprocess.run(["sh", "-c", script], cwd=top, capture_output=True, check=True)
        self.assertEqual(
            shell.stdout.decode().splitlines(), [*words, "--out", "a; touch ran-again"]
        )
        self.assertIn(command, (top / "handover.md").read_text())
        self.assertEqual(shlex.split(command)[0], "assay")

    def test_a_label_cannot_add_to_the_waiver_that_is_offered(self):
        failed = gate("count.gpus", "node1", "fail", labels={"a: 1}\n  - {gate": "*"})
        top = self.bundle(self.store("run", record(gates=[failed])))
        self.assertIn('labels: {"a: 1}   - {gate": "*"}', (top / "handover.md").read_text())

    def test_what_a_model_writes_cannot_steer_a_terminal(self):
        words = [self.program, "generate", "--model", write_small_model(self.folder / "model")]
        words += ["--device", "cpu", "--prompt", "a", "--max-new-tokens", "200", "--ignore-eos"]
        words += ["--temperature", "5"]
        piped = subprocess.run(words, cwd=self.folder, capture_output=True, check=True).stdout
        self.assertRegex(piped, rb"[\x01-\x08\x1b]")
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        subprocess.run(words, cwd=self.folder, stdout=terminal, stderr=subprocess.PIPE, check=True)
        os.write(terminal, b"\0")
        os.close(terminal)
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(screen, 4096)
        self.assertGreater(len(shown), 100)
        self.assertNotRegex(re.sub("\r\n|\t", "", shown[:-1].decode()), STEERING)


if __name__ == "__main__":
    unittest.main()
