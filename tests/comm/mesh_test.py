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


if __name__ == "__main__":
    unittest.main()
