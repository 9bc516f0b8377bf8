"""GRPO on a real GPU, and the walkthrough with its two ranks sharing it."""

import unittest

from course import CourseTest
from harness import Run
from reinforcing import ReinforcingTest, episodes_of
from training import read_fp32_tensors, relative_error, state_file


class GpuTest(ReinforcingTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()

    def test_it_learns_in_bf16_and_rollouts_agree_with_training(self):
        run = self.rl("--lr", "0.02", "--steps", "30", "--kl", "0.001")
        self.assertGreater(run.value("rl.reward"), run.value("rl.initial_reward") + 0.5)
        self.assertLess(run.value("rl.log_probability_gap"), 0.05)

    def test_in_fp32_it_plays_the_cpus_episodes_and_has_its_gradient(self):
        words = ["--steps", "2", "--steps-per-rollout", "2", "--kl", "0.3", "--lr", "0.001"]
        words += ["--precision", "fp32", "--beta1", "0", "--log-episodes", "1"]
        runs = [self.rl(*words, "--device", device) for device in ("cuda", "cpu")]
        self.assertEqual(*([each["messages"] for each in episodes_of(run, 2)] for run in runs))
        ours, expected = (read_fp32_tensors(state_file(run, 2)) for run in runs)
        for name, values in expected.items():
            self.assertLess(relative_error(ours[name], values), 1e-3, name)


class WalkthroughTest(CourseTest):
    def test_it_runs_with_the_small_model(self):
        self.require_gpu()
        start = "--preset small --tokenizer data/tokenizer"
        finished = self.walk_through(start, self.short_recipe("small"))
        self.assertEqual(Run(finished, self.folder / "rl").value("rl.episodes"), 4)


if __name__ == "__main__":
    unittest.main()
