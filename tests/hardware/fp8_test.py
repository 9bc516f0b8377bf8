"""--precision fp8 on a real GPU."""

import unittest

from fp8 import Fp8Cases
from training import TrainingTest


class Fp8Test(Fp8Cases, TrainingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()
        run = self.sft(*self.words(), "--precision", "fp8", "--no-save", status=None)
        if "needs FP8 products" in run.stderr:
            self.skip_aloud("this GPU has no FP8")


if __name__ == "__main__":
    unittest.main()
