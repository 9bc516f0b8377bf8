"""Sweeps that take steps. No test here depends on which point is the faster."""

import json
import re
import signal
import statistics
import subprocess
import unittest

from mt_training import MtTrainingTest, random_pairs, small_model
from sweeping import BRIEFLY, SweepTest, detail_of, points_of, recommendation_of, timed_steps
from training import random_samples, steps_of

TINY = ["--preset", "tiny"]
SYNTHETIC = [*TINY, "--synthetic", "--max-length", "16"]


def work_a_sample(run, point):
    steps = timed_steps(run, point)
    return sum(step["flops"] for step in steps) / sum(step["samples"] for step in steps)


class LengthTest(SweepTest):
    def data(self, lengths):
        return [*TINY, "--data", self.data_file(random_samples(lengths, 1024))]

    def test_the_band_removes_the_false_slowdown_of_two_modes(self):
        """Batch 1 draws a short sample, and batch 2 a long one beside it."""
        lengths = [[20 + row % 5, 200 + row % 7, 21 + row % 3][row % 3] for row in range(90)]
        words = [*self.data(lengths), "--no-shuffle", "--batches", "1,2", "--steps", "1"]
        mixed = self.sweep(*words, "--untimed-steps", "0", "--length-band", "all")
        self.assertGreater(work_a_sample(mixed, "batch=2") / work_a_sample(mixed, "batch=1"), 4)
        self.assertEqual(mixed.gates_with("warn"), set())

        banded = self.sweep(*words, "--untimed-steps", "0")
        ratio = work_a_sample(banded, "batch=2") / work_a_sample(banded, "batch=1")
        self.assertAlmostEqual(ratio, 1, delta=0.05)
        self.assertEqual(banded.value("sweep.band.samples"), 60)
        self.assertLessEqual(banded.value("sweep.longest", "batch=2"), 24)
        warned = {name for name, _ in banded.gates_with("warn")}
        self.assertEqual(warned, {"sweep.lengths.modes", "sweep.band.bias"})

    def test_the_band_is_the_median_within_15_percent_and_the_histogram_has_every_sample(self):
        lengths = [*range(60, 141)]
        run = self.sweep(*self.data(lengths), "--plan", "--batches", "1")
        band = [run.value(f"sweep.band.{name}") for name in ("low", "high", "samples")]
        self.assertEqual(band, [85, 115, 31])
        self.assertEqual(run.gates_with("warn"), set())
        bins = run.select("measurements", "sweep.lengths.histogram")
        self.assertEqual(sum(item["value"] for item in bins), len(lengths))
        for item in bins:
            ends = range(item["labels"]["from"], item["labels"]["to"] + 1)
            self.assertEqual(item["value"], sum(length in ends for length in lengths))

    def test_a_band_with_too_few_samples_is_widened_aloud(self):
        run = self.sweep(*self.data(range(10, 410, 10)), "--plan", "--length-band", "195,205")
        self.assertEqual([run.value("sweep.band.low"), run.value("sweep.band.high")], [160, 250])
        self.assertIn("widened", run.stdout)

    def test_the_true_mix_is_the_steps_of_the_recommended_command(self):
        lengths = [5 + 7 * row % 40 for row in range(24)]
        for packing in ("none", "best-fit"):
            words = ["--batches", "3", "--max-length", "48", "--packing", packing]
            run = self.sweep(*self.data(lengths), *words, "--length-band", "all", *BRIEFLY)
            real = self.assay(*recommendation_of(run)[1], "--steps", "3", "--no-save", status=0)
            own = timed_steps(run, "batch=3")
            for name in ("samples", "tokens"):
                self.assertEqual([step[name] for step in own], [s[name] for s in steps_of(real)])
            self.assertAlmostEqual(own[0]["loss"], steps_of(real)[0]["loss"], places=6)
            padded = sum(step["samples"] * step["longest"] for step in own)
            waste = 100 * (1 - sum(step["tokens"] for step in own) / padded)
            self.assertAlmostEqual(run.value("sweep.padding_waste"), waste)

    def test_the_recommended_command_has_the_plan_of_its_point_and_room_for_all_the_data(self):
        data = self.data([*[20, 21, 22] * 10, 150])
        for words in (["--batches", "2"], ["--batches", "32", "--recompute", "full"]):
            run = self.sweep(*data, *words, "--train", "lora", "--lr", "0.003", *BRIEFLY)
            point, command = recommendation_of(run)
            real = self.assay(*command, "--no-save", status=0)
            self.assertEqual(real.value("train.planned_memory"), run.value("sweep.planned_memory"))
            self.assertEqual(
                (real.value("train.tokens"), real.result["settings"]["lr"]), (780, 3e-3)
            )
            self.assertEqual({step["samples"] for step in timed_steps(run, point)}, {int(words[1])})
        self.assertIn("only 31 samples", run.stdout)

    def test_each_maximum_length_has_its_own_reading(self):
        data = self.data([40] * 8)
        run = self.sweep(*data, "--batches", "2", "--max-length", "32,64", *BRIEFLY)
        tokens = {point: timed_steps(run, point)[0]["tokens"] for point in points_of(run)}
        self.assertEqual(tokens, {"batch=2,max-length=32": 64, "batch=2,max-length=64": 80})
        cut = run.select("measurements", "data.truncated")
        self.assertEqual([item["value"] for item in cut], [8, 0])

    def test_packed_rows_are_filled_from_the_band(self):
        words = ["--batches", "2", "--max-length", "64", "--packing", "greedy,best-fit"]
        run = self.sweep(*self.data([*[20, 21] * 12, 60]), *words, *BRIEFLY)
        for point in points_of(run):
            self.assertEqual(run.value("sweep.samples_per_step", point), 6)
            self.assertEqual(run.value("sweep.longest", point), 21)

    def test_a_projectors_band_is_in_characters(self):
        rows = [
            {"sequence": "ACGU" * (5 if row % 3 else 20), "annotation": "a" * (5 + row)}
            for row in range(24)
        ]
        words = [*TINY, "--encoder", "tiny", "--data", self.data_file(rows), "--batches", "2"]
        run = self.sweep(*words, *BRIEFLY)
        low = run.one("measurements", "sweep.band.low")
        self.assertEqual((low["value"], low["unit"]), (17, "characters"))
        self.assertEqual(run.value("sweep.band.samples"), 16)
        real = self.assay(*recommendation_of(run)[1], "--steps", "1", "--no-save", status=0)
        self.assertEqual(real.value("train.planned_memory"), run.value("sweep.planned_memory"))
        first = timed_steps(run, "batch=2 on all of the data")[0]
        self.assertAlmostEqual(first["loss"], steps_of(real)[0]["loss"], places=6)


class PointTest(SweepTest):
    def test_the_figures_and_the_recommendation_follow_from_the_steps(self):
        run = self.sweep(*SYNTHETIC, "--batches", "4,1,2", "--steps", "7", "--untimed-steps", "1")
        rates = {}
        for batch in (4, 1, 2):
            point = f"batch={batch}"
            steps = timed_steps(run, point)
            self.assertEqual([step["round"] for step in steps], [1, 1, 1, 2, 2, 3, 3])
            median = statistics.median(step["step_s"] for step in steps)
            rates[batch] = batch / median
            expected = {
                "step_time": median,
                "s_per_sample": median / batch,
                "samples_per_s": batch / median,
                "tokens_per_s": 16 * batch / median,
                "speedup": rates[batch] / rates[4],
            }
            for name, value in expected.items():
                self.assertAlmostEqual(run.value(f"sweep.{name}", point) / value, 1, places=4)
        chosen = min(batch for batch, rate in rates.items() if rate >= 0.97 * max(rates.values()))
        self.assertEqual(recommendation_of(run)[0], f"batch={chosen}")
        command = run.result["environment"]["recommendation"]["command"]
        for text in (run.stdout, (run.folder / "report.md").read_text()):
            self.assertIn(command, text)
            self.assertIn("warm-up must follow the batch", text)
        self.assertIn("samples a second</", (run.folder / "report.html").read_text())
        self.call("verify", run.folder, status=0)
        self.assertIn(command, self.assay("report", run.folder, status=0).stdout)

    def test_a_point_that_does_not_fit_is_a_row_and_the_sweep_goes_on(self):
        run = self.sweep(*SYNTHETIC, "--batches", "1,4096,2", "--memory", "64MiB", *BRIEFLY)
        self.assertEqual([run.value("sweep.fits", point) for point in points_of(run)], [1, 0, 1])
        self.assertEqual(run.select("measurements", "sweep.samples_per_s", "batch=4096"), [])
        self.assertLess(run.value("sweep.headroom", "batch=4096"), 0)
        self.assertRegex(run.stdout, r"batch=4096 +does not fit")
        self.assertEqual(len(timed_steps(run, "batch=2")), 3)

        hopeless = self.sweep(*SYNTHETIC, "--memory", "1MiB", status=1)
        self.assertEqual(hopeless.gate("sweep.points")["verdict"], "fail")

    def test_axes_multiply_and_accumulation_splits_a_step(self):
        words = ["--batches", "3,8", "--accumulation", "1,4", "--recompute", "none,full"]
        run = self.sweep(*SYNTHETIC, *words, *BRIEFLY)
        shapes = [(3, 1), (8, 1), (8, 4)]
        names = [
            f"batch={batch},recompute={recompute},accumulation={passes}"
            for recompute in ("none", "full")
            for batch, passes in shapes
        ]
        self.assertEqual(points_of(run), names)
        memory = [run.value("sweep.planned_memory", name) for name in names]
        self.assertTrue(memory[2] < memory[0] < memory[1] and memory[4] < memory[1])
        self.assertEqual(timed_steps(run, names[2])[0]["samples"], 8)

    def test_fusions_are_compared_in_their_numbers_before_their_times(self):
        run = self.sweep(*SYNTHETIC, "--batches", "2", "--fuse", "all,none,norm+swiglu", *BRIEFLY)
        for point in points_of(run)[1:]:
            self.assertEqual(run.gate("sweep.fusion_error", point)["max"], 1e-4)
            self.assertIn("against batch=2,fuse=all", detail_of(run, "sweep.fusion_error", point))
        self.assertLess(run.stdout.index("Agreement"), run.stdout.index("Speed"))
        rounded = self.sweep(
            *SYNTHETIC, "--batches", "2", "--fuse", "all,none", "--precision", "bf16", *BRIEFLY
        )
        self.assertGreater(rounded.value("sweep.fusion_error"), 0)

    def test_the_update_that_fusions_are_compared_in_is_too_large_to_hide(self):
        """On one batch, AdamW moves nearly every weight by its rate, which is 1 for this."""
        run = self.sweep(*SYNTHETIC, "--batches", "2", "--fuse", "all,no-adamw", *BRIEFLY)
        norms = re.search(r"update (\S+) and (\S+)", detail_of(run, "sweep.fusion_error"))
        real = self.assay(*recommendation_of(run)[1], "--no-save", status=0)
        for norm in norms.groups():
            self.assertAlmostEqual(float(norm) ** 2 / real.value("model.parameters"), 1, delta=0.1)

    def test_a_stopped_sweep_is_incomplete_and_leaves_no_scratch(self):
        words = ["sweep", "--device", "cpu", *SYNTHETIC, "--steps", "100000000", "--out", "run"]
        with subprocess.Popen(
            [self.program, *words, "--json"],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            next(line for line in process.stderr if line.startswith("round 1"))
            process.send_signal(signal.SIGTERM)
            result = json.loads(process.communicate()[0])
        self.assertEqual((process.returncode, result["checks"][0]["status"]), (3, "interrupted"))
        self.assertEqual(list((self.folder / "run").glob(".*")), [])
        report = (self.folder / "run" / "report.md").read_text()
        self.assertRegex(report, r"batch=32 .* the sweep ended before it was timed")

    def test_mistakes_are_refused_and_leave_nothing_behind(self):
        mistakes = [
            (["--batches", "1,x"], "whole numbers"),
            (["--batches", "0"], "whole numbers"),
            (["--batches", "2,2"], "twice"),
            (["--length-band", "9,3"], "the lower first"),
            (["--length-band", "100,200"], "outside --length-band"),
            (["--recompute", "none,ful"], "did you mean 'full'"),
            (["--fuse", "all,nrom"], "norm"),
            (["--batches", "2", "--accumulation", "3"], "divides none"),
            (["--memory", "much"], "such as 80GiB"),
            (["--steps", "0"], "above 0"),
            (["--gpus", "8"], "needs --plan"),
            (["--card", "h200"], "--plan --gpus"),
            (["--plan", "--gpus", "8", "--card", "h100-smx"], "did you mean 'h100-sxm'"),
            (["--lora-rnak", "4"], "did you mean '--lora-rank'"),
        ]
        for words, message in mistakes:
            with self.subTest(words):
                run = self.sweep(*SYNTHETIC, *words, status=2)
                self.assert_refused(run, message)
                self.assertFalse(run.folder.exists())


class PlanTest(SweepTest):
    def test_a_card_that_is_not_here_is_planned_as_a_gpu(self):
        words = ["--preset", "qwen3-1.7b", "--batches", "1,8,32", "--plan", "--memory", "80GiB"]
        run = self.sweep(*words)
        self.assertEqual([run.value("sweep.fits", point) for point in points_of(run)], [1, 1, 0])
        self.assertEqual(run.select("measurements", "sweep.peak_memory"), [])
        # docs/performance.md: all that was in use on an H200 at this batch.
        self.assertAlmostEqual(run.value("sweep.planned_memory", "batch=8") / 53.4, 1, delta=0.03)

    def test_auto_finds_the_most_of_the_longest_samples_that_fit(self):
        data = self.data_file(random_samples([*[20] * 60, *[900] * 40], 1024))
        card = ["--preset", "qwen3-1.7b", "--plan", "--memory", "48GiB"]
        run = self.sweep(*card, "--data", data, "--batches", "auto")
        largest = int(run.value("sweep.largest_batch"))
        self.assertEqual(points_of(run), [f"batch={n}" for n in (1, 2, 4, 8, largest)])
        edge = self.sweep(*card, "--max-length", "900", "--batches", f"{largest},{largest + 1}")
        self.assertEqual([edge.value("sweep.fits", point) for point in points_of(edge)], [1, 0])

    def test_too_few_samples_are_not_taken_for_too_little_memory(self):
        words = [*TINY, "--data", self.data_file(random_samples([20] * 5, 1024)), "--plan"]
        run = self.sweep(*words, "--batches", "auto")
        self.assertEqual(run.value("sweep.largest_batch"), 5)
        self.assertIn("no more samples", detail_of(run, "sweep.largest_batch"))
        run = self.sweep(*words, "--batches", "4,8", "--length-band", "all")
        self.assertEqual([run.value("sweep.fits", "batch=8"), run.value("sweep.points")], [1, 1])
        self.assertIn("only 5 samples", detail_of(run, "sweep.fits", "batch=8"))

    def test_a_projectors_plan_needs_data(self):
        run = self.sweep(*TINY, "--encoder", "tiny", "--plan", status=2)
        self.assert_refused(run, "give --data FILE")

    def test_a_model_needs_only_its_config(self):
        folder = self.shared("finetuning/models/qwen3-8b")
        plans = [
            self.sweep(*model, "--train", "lora", "--batches", "1", "--plan", "--memory", "80GiB")
            for model in (["--model", folder], ["--preset", "qwen3-8b"])
        ]
        self.assertEqual(*(plan.value("sweep.planned_memory") for plan in plans))


class TranslationTest(SweepTest, MtTrainingTest):
    def setUp(self):
        super().setUp()
        self.pairs = random_pairs(80, 24)
        data = self.data_folder(train=self.pairs, valid=random_pairs(8, 30, seed=1))
        self.words = [data, *small_model(), "--lr", "1e-3"]

    def test_the_true_mix_is_the_updates_of_the_recommended_command(self):
        words = ["--batches", "24", "--accumulation", "2", "--length-band", "all", *BRIEFLY]
        run = self.assay("sweep", "mt", *self.words, "--cpu", *words, status=0)
        real = self.assay(*recommendation_of(run)[1], "--max-update", "3", "--no-save", status=0)
        own = timed_steps(run, "batch=24")
        for name in ("samples", "tokens"):
            self.assertEqual([step[name] for step in own], [step[name] for step in steps_of(real)])
        self.assertAlmostEqual(own[0]["loss"], steps_of(real)[0]["loss"], places=6)
        self.assertEqual(real.value("train.planned_memory"), run.value("sweep.planned_memory"))

    def test_its_flags_alone_choose_translation_and_the_band_is_of_the_longer_side(self):
        words = ["--batches", "3,12", "--precision", "fp32,fp16", "--max-tokens", "64"]
        run = self.sweep(*self.words, *words, "--length-band", "10,18", *BRIEFLY)
        inside = sum(10 <= max(map(len, pair)) <= 18 for pair in self.pairs)
        self.assertEqual(run.value("sweep.band.samples"), inside)
        for point, batch in zip(points_of(run), (3, 12, 3, 12), strict=True):
            self.assertEqual(run.value("sweep.samples_per_step", point), batch)
            self.assertLessEqual(run.value("sweep.longest", point), 18)
        self.assertIn("--max-tokens is set aside", run.stdout)
        self.assay(*recommendation_of(run)[1], "--max-epoch", "1", "--no-save", status=0)


if __name__ == "__main__":
    unittest.main()
