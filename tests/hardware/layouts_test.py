"""Every layout over real NCCL, between ranks that share one GPU. It shows that the numbers and the
memory are right, and says nothing of speed. ASSAY_TEST_DEVICE=cpu rehearses it on a tiny model."""

import copy
import math
import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from layouts import CONFIG, evaluations_of, weights_of
from mt_training import MtTrainingTest, log_fields, random_pairs, small_model
from overflow import OverflowCases
from training import TrainingTest, random_samples, steps_of

DEVICE = os.environ.get("ASSAY_TEST_DEVICE", "cuda")
LARGE_MODEL = "qwen3-0.6b" if DEVICE == "cuda" else "tiny"
JOBS_AT_ONCE = 4 if DEVICE == "cuda" else 1

# A layout rounds in other places than one rank does, and so about as much.
MOST_ERROR_RATIO = 3

DECODER_LAYOUTS = [
    [4, "--tp", 2, "--cp", 2],
    [4, "--tp", 2, "--fsdp", 2],
    [4, "--cp", 4],
    [4, "--cp", 2, "--fsdp", 4],
    [4, "--fsdp", 4],
    [4],
    [2, "--tp", 2],
    [2, "--cp", 2],
    [2, "--fsdp", 2, "--micro-batch-tokens", 64],
    [2],
]


def errors_of(run, exact):
    """How far a run is from one in fp32, over all its steps and all its weights."""

    def figures(one):
        weights = weights_of(one)
        losses = [step["loss"] for step in steps_of(one)]
        return {
            "loss": losses + [line["eval_loss"] for line in evaluations_of(one)],
            "grad_norm": [step["grad_norm"] for step in steps_of(one)],
            "weights": [value for name in sorted(weights) for value in weights[name]],
        }

    expected = figures(exact)
    return {key: math.dist(values, expected[key]) for key, values in figures(run).items()}


class SharedGpuTest(OverflowCases, TrainingTest, MtTrainingTest):
    device = DEVICE

    def setUp(self):
        super().setUp()
        self.require_mpi()
        if DEVICE == "cuda":
            self.require_gpu()
        self.pool = self.enterContext(ThreadPoolExecutor(JOBS_AT_ONCE))

    def start(self, command, words, layout=(1,)):
        """The future of a run, which has a folder and a launcher of its own."""
        job = copy.copy(self)
        job.folder = Path(tempfile.mkdtemp(dir=self.folder))
        job.environment = dict(self.environment)
        job.on_ranks(layout[0])
        words = [*command.split(), *words, *layout[1:], "--device", DEVICE]
        return self.pool.submit(job.assay, *words, status=0)

    def start_case(self, command, words, precision, layouts, alone=(1,)):
        """Starts the runs, and returns what checks them."""
        rounded_words = [*words, "--precision", precision]
        runs = [self.start(command, rounded_words, layout) for layout in layouts]
        rounded = self.start(command, rounded_words, alone)
        exact = self.start(command, [*words, "--precision", "fp32"], alone)

        def check():
            allowed = errors_of(rounded.result(), exact.result())
            for layout, run in zip(layouts, runs, strict=True):
                with self.subTest(command, layout=layout):
                    errors = errors_of(run.result(), exact.result())
                    ratios = {key: round(errors[key] / allowed[key], 2) for key in errors}
                    print(f"{command} {layout}: error over one rank's in {precision}: {ratios}")
                    self.assertTrue(all(one < MOST_ERROR_RATIO for one in ratios.values()), ratios)

        return check

    def start_exact_case(self, words, layout):
        words = [*words, "--precision", "fp32"]
        runs = [self.start("sft", words, one) for one in (layout, (1,))]
        return lambda: self.assert_same_training(*(run.result() for run in runs))

    def translation(self, pair_count):
        data = self.data_folder(f"data{pair_count}", train=random_pairs(pair_count, 14))
        words = [data, *small_model(64, layers=2), "--max-tokens", 48, "--dropout", 0.1]
        words += ["--lr", 1e-4, "--adam-eps", 1e-6, "--max-update", 20, "--log-interval", 1]
        return [*words, "--disable-validation", "--save-interval", 100]

    def start_overflow_case(self, rank_count):
        """An epoch is one batch, so only the first rank has a gradient that can overflow."""
        words = [*self.translation(2), "--fp16", "--fp16-init-scale", 2**19]
        words += ["--fp16-scale-window", 4]
        futures = [self.start("mt train", words, [count]) for count in (rank_count, 1)]

        def check():
            runs = [future.result() for future in futures]
            self.assertGreater(runs[0].stderr.count("gradient overflow"), 3)
            logs = [log_fields(run, "train_inner") for run in runs]
            self.assertEqual(*([line["loss_scale"] for line in log] for log in logs))
            self.assert_same_training(*runs)

        return check

    def packed(self, length, row_count):
        """One step of full rows, each of several samples."""
        lengths = [length // 2 + 77, length // 4 - 100, length // 4 + 23] * row_count
        data = self.data_file(random_samples(lengths, 1024), f"packed{length}.jsonl")
        words = ["--preset", LARGE_MODEL, "--data", data, "--packing", "greedy", "--no-shuffle"]
        words += ["--max-length", length, "--batch-tokens", length * row_count]
        return [*words, "--steps", 1, "--no-save", "--precision", "bf16"]

    def start_long_case(self):
        runs = [self.start("sft", self.packed(8192, 1), one) for one in ([2, "--cp", 2], [1])]

        def check():
            self.assertEqual(runs[0].result().value("train.tokens"), 8192)
            self.assert_same_figures(*(run.result() for run in runs), tolerance=2e-2)

        return check

    def test_every_layout_trains_as_one_rank_does(self):
        words = self.uneven_job(CONFIG | {"num_key_value_heads": 2})
        spread = [[4], [2, "--update-freq", 2, "--fsdp", 2]]
        checks = {
            "packed 8,192 under --cp": self.start_long_case(),
            "bf16": self.start_case("sft", words, "bf16", DECODER_LAYOUTS),
            "fp32 LoRA": self.start_exact_case(
                [*words, "--lora-rank", 8, "--merge"], [4, "--fsdp", 2]
            ),
            "fp16": self.start_case(
                "mt train", self.translation(53), "fp16", spread, [1, "--update-freq", 4]
            ),
            "an overflow beside an idle rank": self.start_overflow_case(2),
        }
        for name, check in checks.items():
            with self.subTest(name):
                check()

    def assert_takes_the_planned_memory(self, words, layout):
        """What is measured is a rank's share of all that the card has in use."""
        run = self.start("sft", words, layout).result()
        names = ("planned_memory", "planned_peak_memory", "peak_memory")
        arena, planned, measured = (run.value(f"train.{name}") for name in names)
        print(
            f"{layout}: a rank planned {planned:.3f} GiB, {arena:.3f} of them its arena,", end=" "
        )
        print(f"and took {measured:.3f} GiB")
        if DEVICE == "cuda":
            self.assertAlmostEqual(measured / planned, 1, delta=0.05)
        return run

    def test_packed_4096_under_fsdp_takes_the_planned_memory(self):
        words = [*self.packed(4096, 8), "--micro-batch-tokens", 4096]
        run = self.assert_takes_the_planned_memory(words, [4, "--fsdp", 4])
        self.assertEqual(run.value("train.tokens"), 8 * 4096)
        self.assert_same_figures(run, self.start("sft", words).result(), tolerance=2e-2)

    def test_the_plan_has_the_buffers_of_every_axis(self):
        words = [*self.packed(4096, 1), "--micro-batch-tokens", 4096]
        self.assert_takes_the_planned_memory(words, [4, "--tp", 2, "--cp", 2, "--fsdp", 2])

    def test_an_overflow_in_one_ranks_batch_drops_the_update_on_both(self):
        self.assert_one_ranks_overflow_drops_the_update(
            lambda count, *words: self.start("mt train", words, [count]).result()
        )


if __name__ == "__main__":
    unittest.main()
