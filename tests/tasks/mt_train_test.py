"""`assay mt train` as its users meet it: fairseq's command lines, logs and save folders."""

import json
import math
import shlex
import signal
import subprocess
import unittest

from mt_training import MtTrainingTest, copy_pairs, log_fields, random_pairs, small_model
from training import read_fp32_tensors, steps_of

REFERENCE_RECIPE = """
    --arch transformer_wmt_en_de --share-decoder-input-output-embed
    --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 0.0
    --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 --dropout 0.3 --weight-decay 0.0001
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --max-tokens 2560
    --eval-bleu --eval-bleu-args '{"beam": 5, "max_len_a": 1.2, "max_len_b": 10}'
    --eval-bleu-detok moses --eval-bleu-remove-bpe --eval-bleu-print-samples
    --best-checkpoint-metric bleu --maximize-best-checkpoint-metric --max-epoch 1
"""
ONE_RANK = """
    --distributed-rank 0 --distributed-world-size 1 --device-id 0 --local_rank 0
    --distributed-init-method tcp://localhost:34567 --distributed-no-spawn
"""
SMOOTHING = ["--criterion", "label_smoothed_cross_entropy", "--label-smoothing", "0.1"]
BRIEF_BLEU = ["--eval-bleu", "--eval-bleu-args", '{"beam": 2, "max_len_b": 10}']


def weights_of(model):
    return (model / "model.safetensors").read_bytes()


class SmallRunTest(MtTrainingTest):
    def setUp(self):
        super().setUp()
        self.data = self.data_folder(train=random_pairs(120, 9), valid=random_pairs(10, 9, seed=1))
        self.small = [self.data, *small_model(), "--max-tokens", 160, "--lr", 0.003]


class CommandLineTest(SmallRunTest):
    def test_the_reference_recipe_runs_as_it_is(self):
        data = self.data_folder("few", train=random_pairs(8, 4), valid=random_pairs(2, 3))
        run = self.train(data, *shlex.split(REFERENCE_RECIPE + ONE_RANK), "--no-save")
        # The published 77,692,928, less the rows of two embeddings that this dictionary lacks.
        self.assertEqual(run.value("model.parameters"), 77_692_928 - 2 * (32768 - 16) * 512)
        self.assertEqual(run.value("bleu"), log_fields(run, "valid")[0]["bleu"])
        self.assertEqual(run.result["settings"]["precision"], "fp32")
        self.assertGreater(run.value("train.epoch_time"), 0)
        self.assertIn("example hypothesis", run.stderr)

    def test_search_arguments_survive_a_shell(self):
        def samples(arguments):
            line = f"printf '%s\\n' {arguments} --eval-bleu-remove-bpe '@@ '"
            words = subprocess.check_output(["bash", "-c", line], text=True).splitlines()
            words += ["--eval-bleu", "--eval-bleu-print-samples", "--max-update", 1, "--no-save"]
            lines = self.train(*self.small, *words).stderr.splitlines()
            return [line.split(":")[-1].split() for line in lines if "example hypothesis" in line]

        for form in (
            """ '{"min_len": 3, "max_len_b": 3}'""",
            ' "{"min_len": 3, "max_len_b": 3}"',
            ' {"min_len": 3, "max_len_b": 3}',
            ' {"min_len":3,"max_len_b":3}',
            '={"min_len":3,"max_len_b":3}',
            r""" \'{\"min_len\": 3, \"max_len_b\": 3}\'""",
        ):
            with self.subTest(form):
                self.assertEqual({len(words) for words in samples("--eval-bleu-args" + form)}, {3})

    def test_what_is_not_implemented_is_refused_by_name(self):
        for words, message in (
            ("--encoder-normalize-before", "--encoder-normalize-before"),
            ("--ddp-backend=slowmo", "slowmo"),
            ("--optimizer nag", "'nag'"),
            ("--lr-scheduler cosine", "'cosine'"),
            ("--arch transformer_wmt_en_de_big_t2t", "big_t2t"),
            ("--distributed-world-size 4", "--distributed-world-size"),
            ("--eval-bleu-args '{\"sampling\": true}'", "sampling"),
            ("--eval-bleu-args '{\"beam\": 2.5}'", "whole number"),
            ("--eval-bleu-remove-bpe sentencepiece", "sentencepiece"),
            ("--adam-betas '(0.9,)'", "two numbers"),
            ("--fp16 --precision fp32", "disagree"),
            ("--label-smoothing 0.1", "--criterion"),
            ("--warmup-updates 10", "inverse_sqrt"),
            ("--best-checkpoint-metric bleu", "needs --eval-bleu"),
            ("--update-freq 0", "above zero"),
            ("--dropout 1", "dropout"),
            ("--synthetic", "either"),
            ("--valid-subset test", "no test split"),
            ("--max-source-positions 5", "--skip-invalid-size-inputs-valid-test"),
            ("--average-last 3 --keep-last-epochs 2", "at least"),
        ):
            with self.subTest(words):
                run = self.train(*self.small, *shlex.split(words), "--max-update", 1, status=2)
                self.assert_refused(run, message)
                self.assertFalse(run.folder.exists())

    def test_a_run_that_cannot_fit_is_refused_before_it_allocates(self):
        run = self.train(
            "--synthetic",
            "--max-tokens",
            64,
            "--synthetic-vocab",
            2**21,
            "--encoder-embed-dim",
            8192,
            "--encoder-attention-heads",
            64,
            "--decoder-attention-heads",
            64,
            status=2,
        )
        self.assert_refused(run, "does not fit", "GiB")

    def test_synthetic_batches_are_full_and_need_no_data(self):
        run = self.train(
            "--synthetic", *small_model(), "--max-tokens", 256, "--max-update", 3, "--lr", 1e-3
        )
        self.assertEqual(
            [(step["samples"], step["tokens"]) for step in steps_of(run)], [(8, 256)] * 3
        )
        self.assertAlmostEqual(run.value("train.initial_loss"), math.log(32768), delta=1)
        self.assertFalse((run.folder / "models").exists())

    def test_mt_alone_lists_its_commands(self):
        self.assertIn("mt train", self.call("mt", status=2).stdout)
        self.assertNotIn("accept", self.call("mt", "--help", status=0).stdout)
        self.assert_refused(self.call("mt", "trian"), "did you mean 'mt train'")


class LogTest(SmallRunTest):
    def test_lines_have_fairseqs_meanings(self):
        schedule = ["--lr-scheduler", "inverse_sqrt", "--warmup-updates", 10, "--clip-norm", 0.001]
        run = self.train(*self.small, *SMOOTHING, *schedule, "--max-epoch", 1, "--log-interval", 3)
        steps, line = steps_of(run)[3:6], log_fields(run, "train_inner")[1]
        tokens = sum(step["tokens"] for step in steps)
        bits = sum(step["loss"] * step["tokens"] for step in steps) / tokens / math.log(2)
        self.assertAlmostEqual(line["loss"], bits, places=3)
        self.assertAlmostEqual(line["ppl"] / 2 ** line["nll_loss"], 1, places=2)
        self.assertAlmostEqual(line["wpb"], tokens / 3, places=1)
        self.assertAlmostEqual(line["bsz"], sum(step["samples"] for step in steps) / 3, places=1)
        self.assertAlmostEqual(
            line["gnorm"], sum(step["grad_norm"] for step in steps) / 3, places=3
        )
        self.assertEqual((line["num_updates"], line["lr"], line["clip"]), (6, 0.0018, 100))
        self.assertEqual(log_fields(run, "train")[0]["num_updates"], run.value("train.steps"))
        self.assertIn("| train_inner |", (run.folder / "train.log").read_text())

    def test_json_lines_parse(self):
        run = self.train(*self.small, "--max-epoch", 1, "--log-format", "json", "--log-interval", 1)
        lines = [
            json.loads(line.split(" | ")[3]) for line in run.stderr.splitlines() if "{" in line
        ]
        self.assertEqual(lines[0]["num_updates"], "1")
        self.assertAlmostEqual(
            float(lines[-2]["valid_loss"]), run.value("eval.loss") / math.log(2), places=3
        )


class SavingTest(SmallRunTest):
    def test_a_copy_task_is_learnt_and_its_best_model_translates(self):
        data = self.data_folder("copy", train=copy_pairs(1200), valid=copy_pairs(40, seed=1))
        words = [*small_model(), *BRIEF_BLEU, "--max-tokens", 256, "--lr", 0.004, "--dropout", 0]
        words += ["--best-checkpoint-metric", "bleu", "--maximize-best-checkpoint-metric"]
        run = self.train(data, *words, "--max-epoch", 8)
        scores = [line["bleu"] for line in log_fields(run, "valid")]
        self.assertLess(scores[0], 50)
        self.assertGreater(max(scores), 90)
        best_epoch = len(scores) - scores[::-1].index(max(scores))
        models = run.folder / "models"
        self.assertEqual(
            weights_of(models / "checkpoint_best"), weights_of(models / f"checkpoint{best_epoch}")
        )
        self.call("verify", run.folder, status=0)
        search = ["--gen-subset", "valid", "--beam", 2, "--max-len-b", 10, "--device", "cpu"]
        again = self.assay("mt", "translate", data, "--path", models / "checkpoint_best", *search)
        self.assertAlmostEqual(again.value("bleu"), max(scores), delta=0.01)

    def test_the_last_epochs_are_kept_and_averaged(self):
        run = self.train(
            *self.small, "--max-epoch", 4, "--keep-last-epochs", 3, "--average-last", 2
        )
        models = run.folder / "models"
        self.assertEqual(
            sorted(path.name.removeprefix("checkpoint") for path in models.iterdir()),
            ["2", "3", "4", "_average", "_best", "_last", "s"],
        )
        third, fourth, mean = (
            read_fp32_tensors(models / f"checkpoint{name}" / "model.safetensors")
            for name in ("3", "4", "_average")
        )
        for name, values in mean.items():
            expected = [
                (one + other) / 2 for one, other in zip(third[name], fourth[name], strict=True)
            ]
            self.assertLess(math.dist(values, expected), 1e-5, name)
        self.assertEqual(
            (models / "checkpoint_average" / "dict.de.txt").read_text(),
            (self.data / "dict.de.txt").read_text(),
        )

    def test_patience_and_intervals(self):
        words = [self.data, *small_model(), "--max-tokens", 160, "--lr", 0, "--patience", 2]
        run = self.train(*words, "--validate-interval", 2, "--save-interval", 3)
        self.assertEqual([line["epoch"] for line in log_fields(run, "valid")], [2, 4, 6])
        self.assertEqual(
            sorted(path.name for path in run.folder.glob("models/checkpoint[0-9]")),
            ["checkpoint3", "checkpoint6"],
        )
        self.assertIn("Stopped early", run.stderr)

    def test_resuming_is_announced_and_bit_for_bit(self):
        for precision in ("fp32", "fp16"):
            words = [*self.small, "--dropout", 0.3, "--update-freq", 2, "--precision", precision]
            words += ["--fp16-scale-window", 3]
            whole = self.train(*words, "--max-update", 14)
            saved = self.folder / precision
            self.train(*words, "--max-update", 7, "--save-dir", saved)
            rest = self.train(*words, "--max-update", 14, "--save-dir", saved)
            self.assertRegex(rest.stderr, "Resumed from .*after update 7")
            self.assertEqual(steps_of(rest)[0]["step"], 8)
            self.assertEqual(
                weights_of(saved / "checkpoint_last"),
                weights_of(whole.folder / "models" / "checkpoint_last"),
            )
        self.assert_refused(
            self.train(*words, "--seed", 2, "--save-dir", saved, status=2), "--seed"
        )

    def test_sigterm_saves_first_and_the_same_command_goes_on(self):
        words = [*self.small, *BRIEF_BLEU, "--max-epoch", 12, "--log-interval", 1]
        whole = self.train(*words)
        command = ["mt", "train", *map(str, words), "--cpu", "--out", self.folder / "cut"]
        with subprocess.Popen(
            [self.program, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            next(line for line in process.stderr if "num_updates=3," in line)
            process.send_signal(signal.SIGTERM)
            process.stderr.read()
        self.assertEqual(process.returncode, 3)
        resumed = self.call(*command, status=0, folder=self.folder / "cut")
        self.assertIn("Resumed from", resumed.stderr)
        self.assertEqual(*([step["loss"] for step in steps_of(run)] for run in (whole, resumed)))
        for name in ("checkpoint1", "checkpoint_best", "checkpoint_last"):
            self.assertEqual(
                *(weights_of(run.folder / "models" / name) for run in (whole, resumed))
            )

    def test_fairseqs_own_checkpoint_is_not_trained_over(self):
        saved = self.write("saved/checkpoint_last.pt", "a pickle").parent
        run = self.train(*self.small, "--max-update", 1, "--save-dir", saved, status=2)
        self.assert_refused(run, "choose a new --save-dir")


class LossScaleTest(SmallRunTest):
    def test_an_overflow_drops_its_batch_and_halves_the_scale(self):
        words = [*self.small, "--max-epoch", 3, "--log-interval", 1, "--no-save"]
        plain = steps_of(self.train(*words))
        run = self.train(*words, "--fp16", "--fp16-init-scale", 2**19)
        dropped = run.stderr.split("train_inner")[0].count("overflow")
        self.assertGreater(dropped, 0)
        first = log_fields(run, "train_inner")[0]
        self.assertEqual((first["num_updates"], first["loss_scale"]), (1, 2 ** (19 - dropped)))
        self.assertEqual(first["wpb"], plain[dropped]["tokens"])
        self.assertEqual(len(steps_of(run)), len(plain) - run.stderr.count("overflow"))

    def test_the_scale_doubles_and_leaves_the_gradient_as_it_is(self):
        words = [*self.small, "--max-update", 5, "--log-interval", 1, "--no-save"]
        run = self.train(*words, "--fp16", "--fp16-scale-window", 2)
        scales = [line["loss_scale"] for line in log_fields(run, "train_inner")]
        self.assertEqual(scales, [128, 256, 256, 512, 512])
        for half, full in zip(steps_of(run), steps_of(self.train(*words)), strict=True):
            self.assertAlmostEqual(half["grad_norm"] / full["grad_norm"], 1, delta=0.02)

    def test_reaching_the_least_scale_fails_the_run(self):
        words = ["--fp16", "--fp16-init-scale", 2**30, "--min-loss-scale", 2**28, "--max-epoch", 1]
        run = self.train(*self.small, *words, status=1)
        self.assertIn("loss scale", run.one("measurements", "train.diverged")["detail"])
        self.assertFalse((run.folder / "models").exists())


if __name__ == "__main__":
    unittest.main()
