"""Greedy output on the CPU is transformers'."""

import unittest

from generating import GenerateTest
from greedy import GreedyCases


class GreedyTest(GreedyCases, GenerateTest):
    pass


if __name__ == "__main__":
    unittest.main()
