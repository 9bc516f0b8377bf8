"""--profile on the processor."""

import unittest

from profiling import ProfilingCases, RankProfilingCases, rows_of
from ranks import OnRanks
from training import TrainingTest


class ProfilingTest(ProfilingCases, TrainingTest):
    def test_the_table_is_rendered_from_the_stored_record(self):
        run = self.synthetic("--steps", 4, "--profile")
        again = self.assay("report", run.folder, status=0)
        time = rows_of(run)["operation", "adamw"]
        for page in (run.stdout, again.stdout, (again.folder / "report.md").read_text()):
            self.assertRegex(page, rf"adamw\b.* {time:.3f} ")
            self.assertRegex(page, r"data wait\b.*%")
            self.assertRegex(page, r"than\s+an\s+unprofiled\s+one")
        self.call("verify", run.folder, status=0)

    def test_steps_that_cannot_be_profiled_are_refused(self):
        for steps, complaint in (
            ("3-", "such as 10,20-22"),
            ("0", "from 1"),
            ("3,2", "must rise"),
            ("1-18446744073709551615", "more than 64"),
            ("5", "the run ends after step 4"),
        ):
            with self.subTest(steps):
                run = self.synthetic("--steps", 4, "--profile-steps", steps, status=2)
                self.assert_refused(run, complaint)

    def test_a_run_that_takes_no_chosen_step_says_so(self):
        run = self.synthetic("--steps", 0, "--profile")
        self.assertIn("There is no profile", run.stdout)


class RanksTest(RankProfilingCases, OnRanks, TrainingTest):
    pass


if __name__ == "__main__":
    unittest.main()
