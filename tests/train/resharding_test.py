"""Checkpoints that one layout writes and another goes on from, and what a sharded rank holds."""

import json
import unittest

from harness import ASSAY
from layouts import CONFIG, LayoutCases, weights_of, write_model
from mt_training import MtTrainingTest, random_pairs, small_model
from training import TrainingTest, read_fp32_tensors, relative_error

GIB = 2**30
FP32_STATE_BYTES = 16  # a weight, its gradient and two moments


def with_value(words, flag, value):
    place = words.index(flag) + 1
    return [*words[:place], value, *words[place + 1 :]]


class DecoderTest(LayoutCases, TrainingTest):
    def resume_on(self, rank_count, run, *words, status=0):
        self.on_ranks(rank_count)
        return self.call("sft", "--resume", run.folder, *words, status=status, folder=run.folder)

    def test_a_run_that_changes_its_layout_again_and_again_equals_one_rank(self):
        words = self.uneven_job()
        reference = self.sft_on(1, *words)
        run = self.sft_on(3, *with_value(words, "--steps", 4), "--fsdp", 3)
        legs = [(4, "--tp", 2, "--fsdp", 2), (1,), (2, "--fsdp", 2), (2, "--fsdp", 1)]
        for leg, (rank_count, *flags) in enumerate(legs, start=1):
            run = self.resume_on(rank_count, run, *flags, "--steps", 4 * leg + 4)
            self.assertIn(f"Resumed after step {4 * leg}", run.stderr)
        metrics = run.folder / "metrics.jsonl"
        lines = map(json.loads, metrics.read_text().splitlines())
        kept = [line for line in lines if "loss" in line or line["step"] in (0, 20)]
        metrics.write_text("".join(json.dumps(line) + "\n" for line in kept))
        self.assert_same_training(run, reference)

    def test_each_number_is_stored_once_and_a_damaged_shard_is_passed_over(self):
        words = [*with_value(self.uneven_job(), "--steps", 4), "--save-every", 2]
        run = self.sft_on(4, *words, "--fsdp", 2)
        model = (run.folder / "model/model.safetensors").read_bytes()
        files = sorted((run.folder / "checkpoints/step-4").glob("state-*"))
        self.assertEqual([path.stem for path in files], ["state-0", "state-1"])
        stored = sum(len(values) for path in files for values in read_fp32_tensors(path).values())
        self.assertEqual(stored, 3 * run.value("model.parameters"))

        files[1].write_bytes(files[1].read_bytes()[:-4] + b"harm")
        run = self.resume_on(4, run)
        self.assertRegex(run.stderr, "step-4 is damaged: .*state-1.safetensors does not match")
        self.assertIn("Resumed after step 2", run.stderr)
        self.assertTrue((run.folder / "model/model.safetensors").read_bytes() == model)

    def test_tensors_that_are_longer_than_a_staging_buffer_move_whole(self):
        """They take several goes to load, to accumulate, to restore and to export."""
        sizes = {"hidden_size": 520, "intermediate_size": 4112, "num_hidden_layers": 1}
        words = ["--model", write_model(self.folder / "model", CONFIG | sizes), "--synthetic"]
        words += ["--max-length", 16, "--batch-tokens", 64, "--micro-batch-tokens", 16]
        words += ["--lr", 1e-2, "--adam-epsilon", 1e-3, "--save-every", 2]
        reference = self.sft_on(1, *words, "--steps", 2)
        run = self.sft_on(4, *words, "--steps", 1, "--tp", 2, "--fsdp", 2)
        run = self.resume_on(2, run, "--steps", 2, "--fsdp", 2)
        self.assert_same_figures(run, reference)
        weights, expected = weights_of(run), weights_of(reference)
        self.assertLess(
            max(relative_error(weights[name], expected[name]) for name in expected), 1e-5
        )

    def memory_of(self, layer_count):
        """In bytes, planned and measured, of a run that loads, steps, saves and exports."""
        config = CONFIG | {"hidden_size": 256, "intermediate_size": 768}
        model = write_model(self.folder / "model", config | {"num_hidden_layers": layer_count})
        words = ["--model", model, "--synthetic", "--max-length", 16, "--batch-tokens", 64]
        run = self.sft_on(4, *words, "--steps", 1, "--save-every", 1, "--fsdp", 4)
        sizes = [GIB * run.value(f"train.{name}_memory") for name in ("planned", "peak")]
        return run.value("model.parameters"), *sizes

    def test_a_sharded_rank_holds_its_part_and_takes_what_the_plan_says(self):
        """Differences leave out what the program and MPI take whatever the model."""
        if b"__asan_init" in ASSAY.read_bytes():
            self.skip_aloud("AddressSanitizer takes memory of its own")
        small, large = self.memory_of(2), self.memory_of(18)
        parameters, planned, measured = (b - a for a, b in zip(small, large, strict=True))
        self.assertAlmostEqual(measured / planned, 1, delta=0.05)
        self.assertLess(measured, 1.1 * FP32_STATE_BYTES * parameters / 4)


class TranslatorTest(LayoutCases, MtTrainingTest):
    def test_a_run_goes_on_with_other_ranks_in_the_middle_of_an_epoch(self):
        data = self.data_folder(train=random_pairs(53, 14))
        words = [data, *small_model(16), "--max-tokens", 48, "--disable-validation"]
        words += ["--lr", 1e-3, "--adam-eps", 1e-6]
        reference = self.train_on(1, *words, "--update-freq", 2, "--max-update", 12)
        run = self.train_on(2, *words, "--fsdp", 2, "--max-update", 5)
        self.on_ranks(1)
        words += ["--update-freq", 2, "--max-update", 12, "--cpu", "--out", run.folder]
        run = self.call("mt", "train", *words, status=0, folder=run.folder)
        self.assertIn("in epoch 1, after update 5", run.stderr)
        self.assert_same_training(run, reference)


if __name__ == "__main__":
    unittest.main()
