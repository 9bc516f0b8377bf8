"""Runs that diverge, checkpoints that are cut short or damaged, and resuming what has changed."""

import json
import resource
import shutil
import subprocess
import unittest

from harness import DATA
from training import TrainingTest, random_samples, state_file, steps_of

SHAPE = ["--preset", "tiny", "--max-length", "32", "--batch-tokens", "64"]


def checkpoints_of(run):
    return sorted(path.name for path in (run.folder / "checkpoints").iterdir())


class FaultsTest(TrainingTest):
    def start(self, *words, status=0):
        data = self.data_file(random_samples([30] * 12, 1024))
        return self.sft(*SHAPE, "--data", data, "--save-every", 2, *words, status=status)

    def resume(self, run, *words, status=0):
        return self.call("sft", "--resume", run.folder, *words, status=status, folder=run.folder)

    def test_only_the_newest_checkpoints_are_kept(self):
        self.assertEqual(checkpoints_of(self.start("--steps", 11)), ["step-10", "step-11"])

    def test_divergence_names_its_step_and_keeps_the_last_good_checkpoint(self):
        run = self.start("--steps", 4)
        good = state_file(run, 4).read_bytes()
        for words, what in (([], "at step 6"), (["--save-every", 1], "weights are not finite")):
            with self.subTest(what):
                run = self.resume(run, "--steps", 8, "--lr", "3e37", *words, status=1)
                self.assertIn(what, run.gate("train.diverged")["reason"])
                self.assertIn("step-4 is whole", " ".join(run.result["notes"]))
                self.assertEqual(checkpoints_of(run), ["step-2", "step-4"])
                self.assertTrue(state_file(run, 4).read_bytes() == good)
        run = self.resume(run, "--lr", "1e-5")
        self.assertEqual([step["step"] for step in steps_of(run)], list(range(1, 9)))

    def test_weights_with_a_nan_stop_the_first_step(self):
        model = self.start("--steps", 1).folder / "model"
        weights = model / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-4] + b"\xff" * 4)
        run = self.sft("--model", model, "--synthetic", *SHAPE[2:], "--steps", 3, status=1)
        self.assertIn("the loss is not finite at step 1", run.stdout)
        self.assertFalse((run.folder / "model").exists())

    def test_a_save_that_runs_out_of_room_leaves_the_one_before(self):
        run = self.start("--steps", 2)
        limit = state_file(run, 2).stat().st_size // 2
        finished = subprocess.run(
            [self.program, "sft", "--resume", run.folder, "--steps", "6"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(finished.returncode, 3, finished.stderr)
        self.assertIn("the checkpoint of step 4 was not saved", finished.stdout)
        self.assertEqual(checkpoints_of(run), ["step-2"])
        self.assertIn("Resumed after step 2", self.resume(run).stderr)

    def test_a_damaged_checkpoint_is_passed_over_aloud(self):
        run = self.start("--steps", 4)
        good = state_file(run, 4).read_bytes()
        self.write(run.folder / "checkpoints/partial/state-0.safetensors.partial", good[:999])
        state_file(run, 4).write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
        run = self.resume(run)
        self.assertIn("step-4 is damaged", run.stderr)
        self.assertTrue(state_file(run, 4).read_bytes() == good)
        self.assertEqual(checkpoints_of(run), ["step-2", "step-4"])
        for step in (2, 4):
            state_file(run, step).unlink()
        self.assert_refused(self.resume(run, status=2), "every checkpoint")

    def test_resuming_refuses_another_model_data_or_order_and_changes_nothing(self):
        run = self.start("--steps", 2)
        other = self.data_file(random_samples([30] * 12, 1024, seed=1), "other.jsonl")
        for words, part in [
            (["--data", other], "tokenized data"),
            (["--seed", 2], "--seed was 1 and is now 2"),
            (["--packing", "none"], "--packing"),
            (["--max-length", 31], "--max-length"),
            (["--train", "lora"], "--train"),
            (["--steps", 1], "has taken 2 steps"),
        ]:
            with self.subTest(words):
                self.assert_refused(self.resume(run, *words, status=2), part)
                self.call("verify", run.folder, status=0)

    def test_a_job_can_be_queued_again_with_the_same_command(self):
        words = ["sft", *SHAPE, "--synthetic", "--steps", 2, "--save-every", 2, "--device", "cpu"]
        words += ["--resume", "--out", self.new_folder()]
        self.assertIn("no checkpoint yet", self.call(*words, status=0).stderr)
        self.assertIn("Resumed after step 2", self.call(*words, status=0).stderr)
        self.assert_refused(self.call("sft", "--resume", "absent"), "no run of assay sft")

    def test_a_finished_model_is_never_trained_over_from_the_start(self):
        run = self.sft(*SHAPE, "--synthetic", "--steps", 2)
        self.assert_refused(self.resume(run, status=2), "finished model and no checkpoint")

    def assert_resumes_as_stored(self, name):
        """Its run went on to step 4, and the losses in its metrics are those that it saw."""
        folder = shutil.copytree(DATA / name, self.new_folder())
        lines = (folder / "metrics.jsonl").read_text().splitlines()
        run = self.call("sft", "--resume", folder, status=0, folder=folder)
        self.assertIn("Resumed after step 2", run.stderr)
        for step, stored in zip(steps_of(run), map(json.loads, lines), strict=True):
            self.assertAlmostEqual(step["loss"], stored["loss"], delta=1e-5)
            self.assertAlmostEqual(step["grad_norm"] / stored["grad_norm"], 1, delta=1e-4)

    def test_a_stored_checkpoint_of_format_1_resumes(self):
        self.assert_resumes_as_stored("format_1_training")

    def test_a_stored_checkpoint_of_format_2_resumes(self):
        """Two ranks wrote it under --fsdp 2, and their shards meet inside a row."""
        self.assert_resumes_as_stored("format_2_training")


if __name__ == "__main__":
    unittest.main()
