"""--precision fp8 on the CPU, which rounds as a GPU does."""

import unittest

from fp8 import Fp8Cases
from training import TrainingTest


class Fp8Test(Fp8Cases, TrainingTest):
    pass


if __name__ == "__main__":
    unittest.main()
