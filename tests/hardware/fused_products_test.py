"""Training with passes long enough for Hopper's fused products, against the same without them."""

import unittest

from profiling import FUSED_PRODUCTS, rows_of
from training import TrainingTest, random_samples, relative_error, state_file

LENGTHS = [250, 7, 333, 128, 2, 390, 211]
APART = ("--fuse", "no-swiglu,no-cross-entropy")


class FusedProductsTest(TrainingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()
        data = self.data_file(random_samples(LENGTHS, 1024))
        self.words = ["--preset", "tiny", "--data", data, "--max-length", 512]

    def fused_rows(self, *words):
        run = self.sft(*self.words, *words, "--no-save", "--profile")
        return FUSED_PRODUCTS & {name for _, name in rows_of(run)}, run

    def test_they_are_used_unless_a_flag_or_an_adapter_forbids(self):
        rows, run = self.fused_rows()
        self.require_hopper(run)
        self.assertEqual(rows, FUSED_PRODUCTS)
        self.assertEqual(self.fused_rows(*APART)[0], set())
        self.assertEqual(self.fused_rows("--train", "lora")[0], {"matmul.cross-entropy"})

    def test_they_are_about_as_near_to_fp32_as_the_separate_operations(self):
        exact_step, exact = self.differentiate(*self.words, "--precision", "fp32")
        step, fused = self.differentiate(*self.words)
        _, apart = self.differentiate(*self.words, *APART)
        self.assertAlmostEqual(step["loss"] / exact_step["loss"], 1, delta=2**-10)
        ratios = {
            name: relative_error(fused[name], exact[name])
            / relative_error(apart[name], exact[name])
            for name in exact
        }
        print(f"errors over those of the separate operations: at most {max(ratios.values()):.2f}")
        self.assertLess(max(ratios.values()), 1.5, ratios)

    def test_recomputing_changes_no_bit(self):
        modes = ("none", "selective", "full")
        runs = [self.sft(*self.words, "--steps", 2, "--recompute", mode) for mode in modes]
        self.assertEqual(len({state_file(run, 2).read_bytes() for run in runs}), 1)


if __name__ == "__main__":
    unittest.main()
