"""Jobs in which a rank dies, freezes, hangs, fails alone or is told to stop."""

import json
import os
import signal
import unittest

from cluster import ClusterTest
from harness import ASSAY
from ranks import OnRanks
from training import TrainingTest, random_samples

SMALL = ["--preset", "tiny", "--max-length", 16, "--batch-tokens", 64]
ENDLESS = [*SMALL, "--synthetic", "--steps", 10**6, "--save-every", 2]
TIMEOUT = ["--rank-timeout", 3]


class LostRanksTest(OnRanks, ClusterTest, TrainingTest):
    def start_training(self, *words):
        self.on_ranks(2)
        self.out = self.new_folder()
        self.spawn([self.program, "sft", "--device", "cpu", *words, "--out", self.out])

    def signal_once_saved(self, rank, number, *words):
        self.start_training(*ENDLESS, *words)
        # A rank notes a checkpoint a moment after it is there, so the second makes the first sure.
        self.wait_for(lambda: max(self.saved_steps(), default=0) >= 4)
        self.signal_rank(rank, 0, number)

    def saved_steps(self):
        return [int(path.name[len("step-") :]) for path in self.out.glob("checkpoints/step-*")]

    def assert_resumes(self):
        last = max(self.saved_steps())
        self.on_ranks(1)
        run = self.call("sft", "--resume", self.out, "--steps", last + 1, status=0, folder=self.out)
        self.assertIn(f"Resumed after step {last}.", run.result["notes"])

    def with_data_by_rank(self):
        """Rank N reads dataN.jsonl, as if the nodes did not share it."""
        self.data_file(random_samples([12] * 8, 256), "data0.jsonl")
        line = f'exec "{ASSAY}" "$@" --data data$OMPI_COMM_WORLD_RANK.jsonl'
        program = self.write("by-rank", f"#!/bin/sh\n{line}\n")
        program.chmod(0o755)
        self.on_ranks(2, program)

    def test_a_rank_that_dies_is_named_before_mpirun_kills_the_rest(self):
        # Time enough on a busy machine. The timeout stays at ten minutes, so it is not what acts.
        self.environment["OMPI_MCA_odls_base_sigkill_timeout"] = "3"
        self.signal_once_saved(1, signal.SIGKILL)
        run = self.finish()
        self.assertNotEqual(run.status, 0)
        self.assertEqual(run.check_statuses(), {"train": "crashed"})
        self.assertRegex(run.gate("check.train")["reason"], r"^rank 1 on \S+: died")
        self.assert_resumes()

    def test_a_frozen_rank_ends_the_job_with_a_sealed_result(self):
        self.signal_once_saved(1, signal.SIGSTOP, *TIMEOUT)
        run = self.finish(status=3)
        self.assertRegex(run.gate("check.train")["reason"], r"^rank 1 on \S+: died, froze")
        self.assertRegex(" ".join(run.result["notes"]), r"checkpoints/step-\d+ is whole")
        self.assert_resumes()

    def test_the_last_rank_names_a_frozen_rank_0(self):
        self.signal_once_saved(0, signal.SIGSTOP, *TIMEOUT)
        _, complaints = self.process.communicate(timeout=300)
        self.assertEqual(self.process.returncode, 3, complaints)
        self.assertRegex(complaints, r"assay: rank 0 on \S+: died, froze")

    def test_a_signal_to_one_rank_stops_all_at_the_same_step(self):
        self.signal_once_saved(1, signal.SIGUSR1)
        run = self.finish(status=3)
        steps = int(run.value("train.steps"))
        self.assertEqual(
            run.gate("check.train")["reason"], f"stopped by SIGUSR1 after step {steps}"
        )
        self.assertEqual(max(self.saved_steps()), steps)

    def test_a_rank_that_fails_while_the_others_wait_ends_the_job_with_its_error(self):
        self.start_training(*SMALL, "--synthetic", "--steps", 10**6, "--no-save")
        metrics = self.out / "metrics.jsonl"
        self.wait_for(lambda: metrics.exists() and metrics.stat().st_size > 0)
        (self.folder / "link").symlink_to(self.folder / "absent" / "file")
        (self.folder / "link").rename(metrics)
        _, complaints = self.process.communicate(timeout=300)
        self.assertEqual(self.process.returncode, 3, complaints)
        check = json.loads((self.out / "result.json").read_text())["checks"][0]
        self.assertEqual(check["status"], "error")
        self.assertRegex(check["reason"], r"^rank 0 on \S+: .*metrics.jsonl")

    def test_a_rank_that_hangs_on_a_file_is_named(self):
        self.with_data_by_rank()
        os.mkfifo(self.folder / "data1.jsonl")
        run = self.sft(*SMALL, *TIMEOUT, status=3)
        self.assertRegex(run.stderr, r"assay: rank 1 on \S+: hung; the others have waited 3 s")

    def test_an_error_on_one_rank_is_the_jobs(self):
        self.with_data_by_rank()
        run = self.sft(*SMALL, status=2)
        self.assertRegex(run.stderr, r"assay: rank 1 on \S+: .*data1.jsonl")

    def test_a_rank_with_other_data_is_refused(self):
        self.with_data_by_rank()
        self.data_file(random_samples([12] * 8, 256, seed=1), "data1.jsonl")
        run = self.sft(*SMALL, status=2)
        self.assertRegex(run.stderr, r"assay: rank 1 on \S+: its tokenized data is .* of rank 0")

    def test_an_error_on_every_rank_is_said_once_and_leaves_no_folder(self):
        self.on_ranks(2)
        run = self.sft(*SMALL, "--data", "absent.jsonl", status=2)
        self.assertEqual(run.stderr.count("absent.jsonl"), 1)
        self.assertNotIn("rank 0", run.stderr)
        self.assertFalse(run.folder.exists())


if __name__ == "__main__":
    unittest.main()
