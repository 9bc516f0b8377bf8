"""A job's results and refusals over real NCCL, between ranks that share one GPU."""

import unittest

from cluster import MPIRUN, ON_ONE_MACHINE, ClusterTest
from harness import ASSAY
from rank_results import SMALL, RankResultCases
from training import TrainingTest


class GpuRanksTest(RankResultCases, ClusterTest, TrainingTest):
    device = "cuda:0"

    def setUp(self):
        super().setUp()
        self.require_gpu()
        self.require_mpi()

    def test_two_ranks_on_one_gpu_are_refused_unless_they_pose_as_hosts(self):
        self.program = MPIRUN[0]
        launch = [*MPIRUN[1:], *ON_ONE_MACHINE, "-np", 2, ASSAY]
        run = self.assay(*launch, "sft", *SMALL, "--steps", 1, "--device", self.device)
        self.assert_refused(run, "would share the GPU")


if __name__ == "__main__":
    unittest.main()
