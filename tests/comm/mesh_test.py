"""The mesh's collectives on four real MPI ranks."""

import unittest

from harness import BUILD, AssayTest
from ranks import OnRanks


class MeshTest(OnRanks, AssayTest):
    def test_every_collective_is_right_along_every_axis_in_every_type(self):
        self.on_ranks(4, BUILD / "mesh_driver")
        run = self.call(status=0)
        # Seven forms: along two axes of two layouts in three types, and once at length.
        self.assertEqual(run.stdout.splitlines(), [f"{7 * (2 * 2 * 3 + 1)} verified"] * 4)

    def test_a_link_that_breaks_under_a_collective_is_named_without_the_timeout(self):
        self.on_ranks(2, BUILD / "broken_link_driver")
        run = self.call(status=3)
        self.assertRegex(run.stdout, r"^rank 1 on .*: along the replica axis: the cable is out\n$")


if __name__ == "__main__":
    unittest.main()
