"""--fuse on the processor."""

import unittest

from fusing import FusingCases
from training import TrainingTest


class FusingTest(FusingCases, TrainingTest):
    def test_a_list_that_makes_no_sense_is_refused(self):
        for fuse, complaint in (
            ("swigu", "did you mean 'swiglu'"),
            ("norm,no-adamw", "cannot mix"),
            ("all,norm", "stands alone"),
            (",", "names no operator"),
        ):
            with self.subTest(fuse):
                run = self.sft(*self.tiny("fp32"), "--fuse", fuse, status=2)
                self.assert_refused(run, complaint)


if __name__ == "__main__":
    unittest.main()
