"""The projector on a real GPU, against PyTorch."""

import unittest

from projector_cases import ProjectorCases, ProjectorTest


class GpuTest(ProjectorCases, ProjectorTest):
    device = "cuda"

    def setUp(self):
        self.require_gpu()
        super().setUp()


if __name__ == "__main__":
    unittest.main()
