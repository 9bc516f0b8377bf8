"""Training on a real GPU: against transformers, and against itself."""

import unittest

from invariants import InvariantCases
from parity import LENGTHS, ParityCases, make_model
from training import TrainingTest


class GpuTest(TrainingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()


class ParityTest(ParityCases, GpuTest):
    def test_fused_products_are_at_most_twice_as_wrong_as_autocast(self):
        model = make_model("smollm2", vocabulary_size=1024, mlp_width=320)
        squares = self.bf16_squared_errors(model, self.save(model), 3 * LENGTHS)
        del squares["loss"]  # one number's error can vanish by chance
        ratios = {name: float(sums[0] / sums[1]) ** 0.5 for name, sums in squares.items()}
        print(f"fused products: worst ratio {max(ratios.values()):.2f}")
        self.assertEqual([name for name in ratios if not ratios[name] <= 2], [], ratios)


class InvariantsTest(InvariantCases, GpuTest):
    pass


if __name__ == "__main__":
    unittest.main()
