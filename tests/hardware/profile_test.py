"""--profile and --fuse on a real GPU. The tables of the two large runs are printed."""

import unittest

from fusing import FusingCases
from profiling import ProfilingCases, RankProfilingCases, rows_of
from ranks import OnRanks
from training import TrainingTest


class GpuTest(TrainingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()


class AddingUpTest(GpuTest):
    decoder = ("--preset", "qwen3-1.7b", "--batch-tokens", 16384)
    translator = ("--max-tokens", 2560, "--fp16")

    def assert_adds_up(self, run):
        print(run.stdout)
        rows = rows_of(run)
        total = sum(time for (kind, _), time in rows.items() if kind != "overlapped")
        self.assertAlmostEqual(total / run.value("profile.step_time"), 1, delta=0.03)
        self.assertLess(max(rows_of(run, "profile.tflops_share").values()), 100)

    def test_the_rows_add_up_to_a_step_that_keeps_the_device_busy(self):
        words = [*self.decoder, "--synthetic", "--steps", 11, "--no-save", "--profile"]
        self.assert_adds_up(self.sft(*words))

    def test_the_rows_add_up_to_a_step_that_waits_for_the_host(self):
        words = [*self.translator, "--synthetic", "--lr", 1e-4, "--max-update", 20, "--no-save"]
        words += ["--device", self.device, "--profile"]
        self.assert_adds_up(self.assay("mt", "train", *words, status=0))


class ProfilingTest(ProfilingCases, GpuTest):
    pass


class RanksTest(RankProfilingCases, OnRanks, GpuTest):
    pass


class FusingTest(FusingCases, GpuTest):
    pass


if __name__ == "__main__":
    unittest.main()
