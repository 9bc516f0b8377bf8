"""`assay rl` as a job: it learns, resumes, runs on ranks, and copes with bad environments."""

import shlex
import signal
import subprocess
import sys
import time
import unittest

from harness import ROOT, Run
from ranks import OnRanks
from reinforcing import LETTERS, ReinforcingTest, episodes_of, rows_of
from training import read_fp32_tensors, relative_error
from wordle import WORDS, said_by

LEARNING = ["--lr", "0.02", "--log-episodes", "1"]


def weights_of(run):
    return read_fp32_tensors(run.folder / "model" / "model.safetensors")


def untimed(run):
    return [row | {"rollout_s": 0} for row in rows_of(run)]


class Learning(ReinforcingTest):
    def test_the_reward_rises_and_the_engine_plays_the_new_weights(self):
        run = self.rl(*LEARNING, "--steps", "30")
        self.assertLess(run.value("rl.initial_reward"), 0.25)
        self.assertGreater(run.value("rl.reward"), 0.8)
        self.assertGreater(run.value("rl.success_rate"), 80)
        self.assertLess(run.value("rl.log_probability_gap"), 1e-4)
        self.assertEqual(run.value("rl.episodes"), 30 * 5 * 6)
        self.assertEqual({row["kl"] for row in rows_of(run)}, {None})

    def test_adapters_learn_too(self):
        run = self.rl(*LEARNING, "--steps", "30", "--lora-rank", "8", "--kl", "0.001")
        self.assertGreater(run.value("rl.reward"), run.value("rl.initial_reward") + 0.3)
        self.assertLess(run.value("rl.log_probability_gap"), 1e-4)
        self.assertTrue((run.folder / "model" / "adapter_model.safetensors").exists())

    def test_a_cache_too_small_for_the_episodes_changes_none_of_them(self):
        roomy, tight = (self.rl(*LEARNING, "--steps", "1", "--kv-blocks", n) for n in (900, 16))
        said = [[each["messages"] for each in episodes_of(run, 1)] for run in (roomy, tight)]
        self.assertEqual(*said)

    def test_wordle_has_one_training_secret_a_group_and_says_when_nothing_is_learnt(self):
        words = ["--model", self.model, "--words", self.write("words.txt", "\n".join(WORDS))]
        words += ["--groups", "2", "--group-size", "2", "--max-new-tokens", "2", "--steps", "1"]
        run = self.assay("rl", "--env", "wordle", "--device", "cpu", *words, *LEARNING, status=0)
        self.assertEqual([each["task"] for each in episodes_of(run, 1)], [0, 0, 1, 1])
        self.assertEqual(run.value("rl.flat_groups"), 100)
        self.assertIn("nothing was learnt", run.stdout)
        self.assertEqual(weights_of(run), read_fp32_tensors(self.model / "model.safetensors"))

    def test_limits_on_turns_and_length_end_an_episode_with_its_reward(self):
        for limit in (["--max-turns", "1"], ["--max-length", "32"]):
            episodes = episodes_of(self.rl(*LEARNING, "--steps", "1", *limit), 1)
            self.assertEqual({len(said_by("assistant", each)) for each in episodes}, {1})

    def test_the_example_follows_the_protocol(self):
        command = shlex.join([sys.executable, str(ROOT / "examples" / "higher-lower.py")])
        run = self.rl(*LEARNING, "--steps", "1", "--env-command", command, "--max-new-tokens", "12")
        hints = {hint for each in episodes_of(run, 1) for hint in said_by("user", each)[1:]}
        self.assertTrue(hints and hints <= {"Higher.", "Lower."})


class Resuming(OnRanks, ReinforcingTest):
    def test_a_resumed_run_equals_an_unbroken_one(self):
        words = [*LEARNING, "--kl", "0.1", "--steps-per-rollout", "2", "--save-every", "2"]
        whole = self.rl(*words, "--steps", "6")
        half = self.rl(*words, "--steps", "2")
        with (half.folder / "rl.csv").open("a") as file:
            file.write("3,30,1\n4,3")
        rest = self.call(
            "rl", "--resume", half.folder, "--steps", "6", status=0, folder=half.folder
        )
        self.assertEqual(weights_of(rest), weights_of(whole))
        self.assertEqual(untimed(rest), untimed(whole))
        other = self.call("rl", "--resume", half.folder, "--steps", "8", "--group-size", "3")
        self.assert_refused(other, "--group-size")
        self.assert_refused(self.call("sft", "--resume", half.folder), "assay rl")

    def test_a_signal_saves_a_checkpoint_that_the_run_goes_on_from(self):
        folder = self.new_folder()
        words = self.rl_words(*LEARNING, "--steps", "100000", "--out", folder)
        with subprocess.Popen([self.program, *words], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not list(folder.glob("episodes/step-00000003*")):
                time.sleep(0.01)
            process.send_signal(signal.SIGTERM)
        stopped = Run(process, folder)
        self.assertEqual(stopped.status, 3)
        steps = int(stopped.value("train.steps")) + 2
        rest = self.call("rl", "--resume", folder, "--steps", steps, status=0, folder=folder)
        self.assertEqual(weights_of(rest), weights_of(self.rl(*LEARNING, "--steps", steps)))

    def test_a_signal_does_not_wait_for_the_environment_on_any_rank(self):
        stuck = """
    if request["task"] == 14:
        import os, signal
        os.kill(int(sys.argv[1]), signal.SIGUSR1)
        sys.stdin.read()
    replies ="""
        source = LETTERS.replace("\n    replies =", stuck)
        words = ["--env-command", self.command_of(source) + " $PPID", "--env-timeout", "60"]
        for rank_count in (1, 2):
            self.on_ranks(rank_count)
            run = self.rl(*words, source=source, status=3)
            self.assertEqual(run.result["checks"][0]["reason"], "stopped by SIGUSR1 after step 2")
            self.assertLess(run.result["checks"][0]["duration_s"], 60)
            self.assertTrue((run.folder / "checkpoints" / "step-2").exists())

    def test_ranks_play_and_learn_as_one_does_even_if_one_has_no_group(self):
        for rank_count, groups in [(2, 5), (3, 2)]:
            words = [*LEARNING, "--lr", "0.001", "--steps", "4", "--groups", groups, "--kl", "0.1"]
            self.on_ranks(1)
            alone = self.rl(*words, "--steps-per-rollout", "2")
            self.on_ranks(rank_count)
            together = self.rl(*words, "--steps-per-rollout", "2")
            said = [[each["messages"] for each in episodes_of(run, 4)] for run in (alone, together)]
            self.assertEqual(*said)
            self.assertAlmostEqual(together.value("rl.reward"), alone.value("rl.reward"))
            for name, values in weights_of(alone).items():
                self.assertLess(relative_error(weights_of(together)[name], values), 1e-4, name)


class Faults(ReinforcingTest):
    def test_an_environment_that_breaks_the_protocol_is_named(self):
        always = "import sys\nfor line in sys.stdin: print({!r}, flush=True)".format
        for source, complaint in [
            ("raise SystemExit(7)", "exited with status 7"),
            ("raise SystemExit(126)", "chmod +x"),
            ("raise SystemExit(127)", "from the working folder"),
            ("import sys\nfor line in sys.stdin: pass", "has not answered"),
            (always("Loading..."), "it wrote 'Loading...'"),
            (always('{"reward": 1}'), "must open with"),
            (always('{"messages": [{"content": ""}]}'), '"role"'),
            (always('{"messages": [{"role": "user", "content": ""}]}'), '"must_end"'),
            (LETTERS.replace('"reward": share', '"reward": "1"'), "finite number"),
        ]:
            timeout = "0.2" if "answered" in complaint else "60"
            run = self.rl("--steps", "1", "--env-timeout", timeout, source=source, status=3)
            self.assertIn(complaint, run.result["checks"][0]["reason"])

    def test_an_environment_that_dies_loses_no_step(self):
        dying = LETTERS.replace("    replies =", '    assert request["task"] < 15\n    replies =')
        failed = self.rl(*LEARNING, "--steps", "5", source=dying, status=3)
        self.command_of(LETTERS)
        rest = self.call("rl", "--resume", failed.folder, status=0, folder=failed.folder)
        self.assertIn("Resumed after step 3", rest.stderr)
        self.assertEqual(weights_of(rest), weights_of(self.rl(*LEARNING, "--steps", "5")))

    def test_bad_settings_are_refused(self):
        for words, complaint in [
            (["--env", "wordle"], "either --env"),
            (["--group-size", "1"], "--group-size"),
            (["--groups", "0"], "--groups"),
            (["--data", "chats.jsonl"], "--data is for assay sft"),
            (["--fsdp", "2"], "--fsdp is for assay sft"),
            (["--steps-per-rollout", "2", "--save-every", "3"], "multiple"),
            (["--kv-blocks", "2"], "--kv-blocks"),
        ]:
            self.assert_refused(self.rl(*words, status=2), complaint)


if __name__ == "__main__":
    unittest.main()
