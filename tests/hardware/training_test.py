"""Training on a real GPU: against transformers, and against itself."""

import unittest

from invariants import InvariantCases
from parity import LENGTHS, ONE_STEP, VOCABULARY_SIZE, ParityCases, make_model
from profiling import FUSED_PRODUCTS, rows_of
from training import TrainingTest, random_samples


class GpuTest(TrainingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()


class ParityTest(ParityCases, GpuTest):
    def test_fused_products_are_at_most_twice_as_wrong_as_autocast(self):
        model = make_model("smollm2", vocabulary_size=1024, mlp_width=320)
        folder, lengths = self.save(model), 3 * LENGTHS
        data = self.data_file(random_samples(lengths, VOCABULARY_SIZE))
        run = self.sft("--model", folder, "--data", data, *ONE_STEP, "--no-save", "--profile")
        self.require_hopper(run)
        self.assertLessEqual(FUSED_PRODUCTS, {name for _, name in rows_of(run)})
        squares = self.bf16_squared_errors(model, folder, lengths)
        del squares["loss"]  # one number's error can vanish by chance
        ratios = {name: float(sums[0] / sums[1]) ** 0.5 for name, sums in squares.items()}
        print(f"fused products: worst ratio {max(ratios.values()):.2f}")
        self.assertEqual([name for name in ratios if not ratios[name] <= 2], [], ratios)


class InvariantsTest(InvariantCases, GpuTest):
    pass


if __name__ == "__main__":
    unittest.main()
