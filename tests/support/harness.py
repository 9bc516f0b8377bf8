"""What the end-to-end tests share. They run the program as a user does, and read what it wrote with
Python's own JSON, CSV, hash and archive libraries."""

import gc
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import result_schema

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ASSAY_BUILD", ROOT / "build"))
ASSAY = Path(os.environ.get("ASSAY", BUILD / "assay"))
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared" / "data"
HAS_PEERS = all(map(importlib.util.find_spec, ("torch", "transformers", "peft")))

# The peers' modules are a million objects that last, and searching those for cycles as they come
# would be a quarter of the time that they take to import.
gc.set_threshold(200_000)

# Tests never depend on how fast the machine is, or on any accelerator that it has.
NO_SPEED_LIMITS = """\
thresholds:
  gemm.*.[bs]*: {min: none}
  memory.bandwidth.*: {min: none}
  training.tflops: {min: none}
  accelerators.*: {max: none}
  xid.*: {max: none}
"""
BRIEF = ["--level", "quick", "--gemm-time", "0.1", "--stress-time", "0.3"]


def write_files(folder, files):
    for name, contents in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return Path(folder)


class Run:
    """A finished command, and the result in its folder if it wrote one."""

    def __init__(self, finished, folder):
        self.status = finished.returncode
        self.stdout = finished.stdout
        self.stderr = finished.stderr
        self.folder = folder
        path = folder / "result.json" if folder else None
        self.result = json.loads(path.read_text()) if path and path.exists() else None
        if self.result:
            result_schema.check(self.result)

    def select(self, section, name, subject=None):
        return [
            item
            for item in self.result[section]
            if item["name"] == name
            and subject in (None, item["subject"], item["subject"].split("/")[-1])
        ]

    def one(self, section, name, subject=None):
        items = self.select(section, name, subject)
        assert len(items) == 1, f"{len(items)} {section} are called {name}"
        return items[0]

    def gate(self, name, subject=None):
        return self.one("gates", name, subject)

    def value(self, name, subject=None):
        return self.one("measurements", name, subject)["value"]

    def gates_with(self, *verdicts):
        """A set of (name, the subject's last part)."""
        return {
            (gate["name"], gate["subject"].split("/")[-1])
            for gate in self.result["gates"]
            if gate["verdict"] in verdicts
        }

    def check_statuses(self):
        return {check["name"]: check["status"] for check in self.result["checks"]}


class AssayTest(unittest.TestCase):
    """Each test works in an empty folder of its own."""

    maxDiff = None

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.program = ASSAY
        self.environment = dict(os.environ)
        self.run_count = 0

    def skip_aloud(self, reason):
        print(f"SKIPPED: {type(self).__name__}: {reason}")
        self.skipTest(reason)

    def require_peers(self):
        """Call it before importing any of tests/requirements.txt."""
        if not HAS_PEERS:
            self.skip_aloud("PyTorch and transformers are not installed; scripts/test gets them")

    def require_peer_tokenizers(self):
        """The same, in a file that needs no model. transformers then starts without PyTorch, in a
        fifth of the time."""
        self.require_peers()
        sys.modules.setdefault("torch", None)

    def require_gpu(self):
        if not Path("/dev/nvidiactl").exists():
            self.skip_aloud("there is no NVIDIA GPU here")

    def require_hopper(self, run):
        if not any(card in run.stdout for card in ("H100", "H200")):
            self.skip_aloud("the GPU is not a Hopper")

    def shared(self, name):
        if not (SHARED / name).exists():
            self.skip_aloud("the captures in ../shared/data are not here")
        return SHARED / name

    def write(self, name, contents):
        return write_files(self.folder, {name: contents}) / name

    def new_folder(self):
        self.run_count += 1
        return self.folder / f"run{self.run_count}"

    def call(self, *words, status=None, folder=None):
        """Runs assay with these words alone, and asserts its exit status if one is given."""
        finished = subprocess.run(
            [self.program, *map(str, words)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        if status is not None:
            self.assertEqual(finished.returncode, status, finished.stdout + finished.stderr)
        return Run(finished, folder)

    def assay(self, *words, status=None):
        """The same, into a new run folder."""
        folder = self.new_folder()
        return self.call(*words, "--out", folder, status=status, folder=folder)

    def accept_on_cpu(self, *words, device="cpu", spec=NO_SPEED_LIMITS, status=None):
        spec_path = self.write(f"spec{self.run_count}.yaml", spec)
        return self.assay(
            "accept", *BRIEF, "--device", device, "--spec", spec_path, *words, status=status
        )

    def assert_refused(self, run, *parts):
        self.assertEqual(run.status, 2, run.stdout + run.stderr)
        for part in parts:
            self.assertIn(part, run.stderr)
