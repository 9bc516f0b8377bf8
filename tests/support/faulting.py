"""Each command that writes, killed or starved of room at random moments of its writing.

tests/faults/ runs a few moments of each, and bench/faults.py runs many."""

import collections
import json
import os
import random
import re
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from cpu_node import CpuNodeTest
from harness import BRIEF, BUILD, DATA, NO_SPEED_LIMITS
from mock_engine import MockEngine
from mock_hub import NAME, MockHub
from mt_training import MtTrainingTest, random_pairs, small_model
from ranks import OnRanks
from reinforcing import ReinforcingTest
from replaying import NO_TIME_LIMITS, ReplayTest, strangers
from training import TrainingTest, random_samples
from wreckage import corrupt_files, final_files, leftovers, lost_checkpoints

FAULTY_DISK = BUILD / "tests" / "faulty_disk"
UNSUPPORTED = 77
KILLED = 137
XID = "[  812.345678] NVRM: Xid (PCI:0000:18:00): 79, GPU has fallen off the bus.\n"


@dataclass
class Job:
    """Its words write below `FaultTest.disk`, and go on after a fault if given again."""

    words: list
    exact: str  # a pattern for the files that must come out the same, bit for bit
    status: int = 0  # of an unbroken run
    ranks: int = 1
    killing: str = "kill-writer"
    program: Path | None = None
    variables: dict = field(default_factory=dict)
    before: dict = field(default_factory=dict)  # files that are on the disk already
    goes_on: bool = True  # else its folder is evidence, which `report` rebuilds


class Jobs(OnRanks, CpuNodeTest, ReinforcingTest, MtTrainingTest, TrainingTest, ReplayTest):
    def setUp(self):
        super().setUp()
        self.disk = self.folder.resolve() / "disk"
        self.out = self.disk / "run"
        self.disk.mkdir()

    def job_sft(self, ranks=1):
        data = self.data_file(random_samples([12] * 12, 100))
        words = ["sft", "--device", "cpu", "--model", self.model, "--data", data, "--steps", 4]
        words += ["--max-length", 16, "--batch-tokens", 48, "--save-every", 1]
        return Job([*words, "--resume", "--out", self.out], r"^run/(model|checkpoints)/", 0, ranks)

    def job_sft_on_two_ranks(self):
        job = self.job_sft(ranks=2)
        job.words += ["--fsdp", 2]
        return job

    def job_mt_train(self, ranks=1):
        data = self.data_folder(train=random_pairs(12, 5), valid=random_pairs(4, 5, seed=1))
        words = ["mt", "train", data, "--cpu", *small_model(16), "--max-tokens", 48, "--lr", 0.003]
        words += ["--max-epoch", 4, "--keep-last-epochs", 2, "--average-last", 2]
        return Job([*words, "--out", self.out], r"^run/models/", 0, ranks)

    def job_mt_train_on_two_ranks(self):
        return self.job_mt_train(ranks=2)

    def job_rl(self):
        words = self.rl_words("--steps", 3, "--save-every", 1, "--groups", 2, "--group-size", 3)
        return Job([*words, "--resume", "--out", self.out], r"^run/(model|checkpoints|episodes)/")

    def job_campaign(self, **server):
        """`server` is the deployment's `url`, `start` and `stop`, in place of a mock's."""
        self.write_trace(strangers(40, gap_s=0.02))
        self.write("limits.yaml", NO_TIME_LIMITS)
        times = ("ttft.p50.", "ttft.mean.", "ttft.request_", "tpot.mean.")
        times += ("e2e.p50.", "e2e.mean.", "e2e.request_")
        limits = {f"compare.{name}error": {"min": "none", "max": "none"} for name in times}
        self.write("criteria.yaml", json.dumps({"thresholds": limits}))
        simulate = {"model-config": "qwen3-1.7b", "gpu": "h100-sxm"}
        server = server or {"url": MockEngine(self).url}
        plan = {
            "trace": "trace.jsonl",
            "criteria": "criteria.yaml",
            "canary": {"length": 0.1, "rho": 1},
            "replay": {"allow-synthetic-prompts": True, "spec": "limits.yaml", "warm-up": 1},
            "deployments": [{"name": "one", "rho": [1], "simulate": simulate} | server],
        }
        words = ["trace", "campaign", self.write("campaign.yaml", json.dumps(plan)), "--resume"]
        exact = r"\.jsonl$|frontier\.csv$|simulate/requests\.csv$"
        return Job([*words, "--out", self.out], exact, killing="kill-first")

    def job_accept(self):
        words = ["accept", *BRIEF, "--device", "cpu", "--sysroot", self.sysroot]
        words += ["--only", "inventory,health", "--spec", self.write("spec.yaml", NO_SPEED_LIMITS)]
        return Job([*words, "--out", self.out], "spec.yaml", killing="kill-first", goes_on=False)

    def job_import(self):
        for host in ("a", "b"):
            self.write(f"logs/{host}/dmesg.txt", XID)
        return Job(["import", "logs", "--out", self.out], r"\.(csv|txt)$", 1)

    def job_judge(self):
        return Job(["judge", DATA / "format_1_run", "--out", self.out], r"\.(csv|jsonl)$", 1)

    def job_report(self):
        twin = shutil.copytree(DATA / "format_1_run", self.folder / "twin")
        return Job(["report", DATA / "format_1_run", twin, "--out", self.out], r"/runs/|\.csv$", 1)

    def job_bundle(self):
        return Job(["bundle", DATA / "format_1_run", "--out", self.disk / "all.tar.gz"], "^$")

    def job_mt_prepare(self):
        """Into a folder that exists, which its files join one by one."""
        for language in ("en", "de"):
            self.write(f"text.{language}", f"a b {language}\nb c\n")
        words = ["mt", "prepare", "-s", "en", "-t", "de", "--trainpref", "text"]
        words += ["--validpref", "text", "--destdir", self.disk / "data"]
        return Job(words, "^data/", before={"data/README": "ours\n"})

    def job_trace_pair(self):
        words = ["trace", "pair", self.write_trace(strangers(20)), "--rho", "0.5,1"]
        return Job([*words, "--out", self.out], "/rho-")

    def job_trace_window(self):
        words = ["trace", "window", self.write_trace(strangers(40))]
        return Job([*words, "--out", self.out], r"\.jsonl$")

    def job_trace_simulate(self):
        words = ["trace", "simulate", self.write_trace(strangers(20)), "--gpu", "h100-sxm"]
        return Job([*words, "--model-config", "qwen3-1.7b", "--out", self.out], "requests.csv")

    def job_trace_replay(self):
        words = self.replay_words(strangers(4), MockEngine(self).url)
        return Job([*words, "--out", self.out], "^$", goes_on=False)

    def job_generate(self):
        words = ["generate", "--device", "cpu", "--model", self.model, "--prompt", "a"]
        return Job([*words, "--max-new-tokens", 4, "--out", self.out], "^$", goes_on=False)

    def job_mt_translate(self):
        stored = DATA / "format_1_translation"
        words = ["mt", "translate", stored / "data", "--path", stored / "models/checkpoint_last"]
        words += [
            "--device",
            "cpu",
            "--input",
            stored / "valid.en",
            "--output",
            self.disk / "valid.de",
        ]
        return Job(words, "valid.de")

    def job_wordle_data(self):
        return Job(["wordle", "data", "--games", 4, "--out", self.out], "^$", goes_on=False)

    def job_download(self):
        hub = MockHub()
        self.addCleanup(hub.stop)
        for server in (hub, hub.storage):
            server.handle_error = lambda *_: None  # the client is killed in mid-stream
        header = b'{"w": {"data_offsets": [0, 200000]}}'
        weights = len(header).to_bytes(8, "little") + header + random.Random(1).randbytes(200_000)
        hub.push({"config.json": b"{}", "tokenizer.json": b"[1]", "model.safetensors": weights})
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(self.disk), "no_proxy": "*"}
        variables |= {"HOME": str(self.folder), "HF_HUB_OFFLINE": "0"}
        return Job([NAME, "weights"], ".", program=BUILD / "tests/hub_fetch", variables=variables)


JOB_NAMES = [name.removeprefix("job_") for name in vars(Jobs) if name.startswith("job_")]


class FaultTest(Jobs):
    def prepare(self, name):
        job = getattr(self, f"job_{name}")()
        self.on_ranks(job.ranks, *filter(None, [job.program]))
        self.environment |= job.variables
        return job

    def start(self, words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen(
            [self.program, *map(str, words)],
            cwd=self.folder,
            env=self.environment,
            text=True,
            **options,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def wait_for(self, path, process):
        while not path.exists():
            self.assertIsNone(process.poll())
            time.sleep(0.01)

    def clear_disk(self, job):
        for path in self.disk.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, contents in job.before.items():
            self.write(self.disk / name, contents)

    def run_on_faulty_disk(self, job, fault, moment):
        """The finished run, the calls up to the fault, and those from it on."""
        log = self.folder / "calls.log"
        program, self.program = self.program, FAULTY_DISK
        finished = self.call(log, self.disk, fault, moment, program, *job.words)
        self.program = program
        if finished.status == UNSUPPORTED:
            self.skip_aloud("this kernel or container allows no seccomp listener")
        parts = log.read_text().partition("FAULT\n")[::2]
        calls = [[line.split(" ", 1) for line in part.splitlines()] for part in parts]
        return finished, *([(call, Path(path)) for call, path in part] for part in calls)

    def outcome(self, job):
        """What must not depend on whether the run was broken."""
        files = final_files(self.disk)
        files = {name: path for name, path in files.items() if ".superseded-" not in name}
        found = {
            name: path.read_bytes() if re.search(job.exact, name) else None
            for name, path in files.items()
        }
        if "run/metrics.jsonl" in files:
            rows = map(json.loads, files["run/metrics.jsonl"].read_text().splitlines())
            found["curve"] = [(row["step"], row.get("loss"), row.get("eval_loss")) for row in rows]
        if "run/result.json" in files:
            found["verdict"] = json.loads(files["run/result.json"].read_text())["verdict"]
        return found

    def assert_goes_on_to(self, job, expected):
        """A job that got as far as its commit is finished by the next, which then refuses."""
        again = self.call(*job.words)
        if again.status != job.status:
            self.assertRegex(again.stderr, "overwrites nothing|never overwritten")
        found = self.outcome(job)
        self.assertEqual(sorted(found), sorted(expected), again.stderr)
        self.assertEqual([name for name in found if found[name] != expected[name]], [])
        self.assertEqual(leftovers(self.disk) + corrupt_files(self.disk), [])
        if (self.out / "SHA256SUMS").exists():
            listed = [line[66:] for line in (self.out / "SHA256SUMS").read_text().splitlines()]
            self.assertEqual({*listed, "SHA256SUMS"}, set(final_files(self.out)))

    def assert_is_rebuilt_honestly(self):
        """It may pass only if every check had ended."""
        run = self.assay("report", self.out)
        if run.result is None:
            self.assertRegex(run.stderr, "killed as it began|not a run folder|cannot open the run")
        elif run.status == 0:
            self.assertLessEqual(set(run.check_statuses().values()), {"completed", "skipped"})

    def assert_complains(self, job, finished):
        """A failed gate outranks the disk."""
        if job.program and finished.status == 0:
            return  # all that the hub's cache lacks is a note for next time
        said = " ".join((finished.stdout + finished.stderr).split())
        self.assertIn("No space left on device", said)
        self.assertIn(finished.status, {3, job.status} - {0}, said)

    def try_moment(self, job, fault, moment, expected):
        """Returns the call that the fault fell on, or None if the run made fewer this time."""
        self.clear_disk(job)
        finished, before, after = self.run_on_faulty_disk(job, fault, moment)
        if not after:
            return None
        with self.subTest(fault=fault, moment=moment, call=after[0]):
            if fault == "full" and any(call in ("create", "write") for call, _ in after):
                self.assert_complains(job, finished)
            elif fault != "full" and job.ranks == 1:
                self.assertEqual(finished.status, KILLED, finished.stderr)
                self.assertEqual(after[1:], [], "a child went on writing")
            self.assertEqual(corrupt_files(self.disk), [])
            self.assertEqual(lost_checkpoints(before), [])
            if job.goes_on:
                self.assert_goes_on_to(job, expected)
            else:
                self.assert_is_rebuilt_honestly()
        return after[0][0]

    def try_job(self, name, kill_count, full_count, seed=0, aim="."):
        """Counts the moments that it has, and the faults by the kind of call that they fell on.
        `aim` is a pattern that "CALL PATH" must match for a moment to be drawn."""
        job = self.prepare(name)
        self.clear_disk(job)
        finished, calls, _ = self.run_on_faulty_disk(job, "full", 0)
        self.assertEqual(finished.status, job.status, finished.stdout + finished.stderr)
        expected = self.outcome(job)
        lines = [f"{call} {os.path.relpath(path, self.disk)}" for call, path in calls]
        moments = [number for number, line in enumerate(lines, 1) if re.search(aim, line)]
        self.assertTrue(moments, "it wrote nothing there")
        draw = random.Random(seed)
        tally = collections.Counter(moments=len(calls))
        for fault, count in ((job.killing, kill_count), ("full", full_count)):
            for moment in draw.sample(moments, min(count, len(moments))):
                tally[fault[:4], self.try_moment(job, fault, moment, expected)] += 1
        return tally
