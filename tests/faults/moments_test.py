"""kill -9 and a full disk, at a few seeded moments of each command's writing. bench/faults.py tries
hundreds."""

import unittest

from faulting import FaultTest


class MomentsTest(FaultTest):
    def assert_survives(self, name, kill_count=2, full_count=1, aim="."):
        tally = self.try_job(name, kill_count, full_count, aim=aim)
        missed_count = tally["kill", None] + tally["full", None]  # a run's calls vary a little
        self.assertLess(missed_count, kill_count + full_count)

    def test_sft_while_it_removes_an_old_checkpoint(self):
        self.assert_survives("sft", 2, 0, aim=r"remove run/checkpoints/")

    def test_sft_while_it_writes_its_first_file(self):
        self.assert_survives("sft", 1, 1, aim=r"write run/settings")

    def test_mt_train_between_its_first_model_and_its_first_checkpoint(self):
        self.assert_survives("mt_train", 1, 0, aim=r"rename run/models/checkpoint1$")

    def test_mt_train_while_it_replaces_a_model(self):
        self.assert_survives("mt_train", 2, 1, aim=r"rename run/models/checkpoint_last")

    def test_rl(self):
        self.assert_survives("rl", 1, 0)

    def test_campaign_while_a_step_writes(self):
        self.assert_survives("campaign", 1, 0, aim=r"write run/window/")

    def test_campaign_between_a_replays_result_and_its_seal(self):
        self.assert_survives("campaign", 1, 0, aim=r"write .*/canary/.*/replay/report.html")

    def test_accept(self):
        self.assert_survives("accept", aim="journal")

    def test_judge(self):
        self.assert_survives("judge")

    def test_import_while_its_files_join_the_folder(self):
        self.assert_survives("import", 2, 0, aim=r"rename run/[^.]")

    def test_mt_prepare_while_its_files_join_the_folder(self):
        self.assert_survives("mt_prepare", 2, 0, aim=r"rename data/[^.]")

    def test_bundle(self):
        self.assert_survives("bundle", 1, 1)

    def test_download(self):
        self.assert_survives("download", aim="write")


if __name__ == "__main__":
    unittest.main()
