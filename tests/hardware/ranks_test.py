"""A job's results over real NCCL, between ranks that share one GPU."""

import unittest

from rank_results import RankResultCases
from training import TrainingTest


class GpuRanksTest(RankResultCases, TrainingTest):
    device = "cuda:0"

    def setUp(self):
        super().setUp()
        self.require_gpu()
        self.require_mpi()


if __name__ == "__main__":
    unittest.main()
