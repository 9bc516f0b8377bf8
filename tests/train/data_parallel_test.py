"""Data-parallel and sharded runs on real MPI ranks, held to the same runs on one rank."""

import unittest

from layouts import CONFIG, LayoutCases, write_model
from mt_training import MtTrainingTest, log_fields, random_pairs, small_model
from overflow import OverflowCases
from training import TrainingTest, steps_of

ACCUMULATING = ["--micro-batch-tokens", 64]


class DecoderTest(LayoutCases, TrainingTest):
    def assert_all_match(self, words, *layouts):
        reference = self.sft_on(1, *words)
        steps = steps_of(reference)
        self.assertEqual((len(steps), min(step["samples"] for step in steps)), (20, 1))
        for rank_count, *flags in layouts:
            with self.subTest(ranks=rank_count, flags=flags):
                self.assert_same_training(self.sft_on(rank_count, *words, *flags), reference)

    def test_replicas_and_shards_match_one_rank(self):
        self.assert_all_match(
            self.uneven_job(),
            [2, *ACCUMULATING],
            [4],
            [2, "--fsdp", 2, *ACCUMULATING, "--recompute", "full"],
            [4, "--fsdp", 4],
        )

    def test_replicas_of_shards_accumulate_with_tied_embeddings(self):
        words = self.uneven_job(CONFIG | {"tie_word_embeddings": True})
        words[words.index("--batch-tokens") + 1] = 576
        self.assert_all_match([*words, *ACCUMULATING], [6, "--fsdp", 2])

    def test_adapters_learn_on_frozen_shards(self):
        words = [*self.uneven_job(), "--lora-rank", 3]
        self.assert_all_match(words, [2], [2, "--fsdp", 2, *ACCUMULATING])
        self.assert_all_match([*words, "--merge"], [3, "--fsdp", 3])

    def test_a_preset_starts_from_the_same_weights_on_any_ranks(self):
        words = ["--preset", "tiny", "--synthetic", "--max-length", 16, "--batch-tokens", 32]
        words += ["--steps", 1, "--lr", 0, "--precision", "bf16"]
        runs = [self.sft_on(1, *words), self.sft_on(3, *words, "--fsdp", 3)]
        models = {(run.folder / "model/model.safetensors").read_bytes() for run in runs}
        self.assertEqual(len(models), 1)
        self.assert_same_figures(*runs, tolerance=1e-2)

    def test_a_replica_with_other_weights_is_named(self):
        """As when one node has a stale copy of the model's folder."""
        words = self.uneven_job()
        words[words.index("--model") + 1] = "model"
        for rank in range(3):
            write_model(self.folder / f"node{rank}/model", seed=rank == 1)
        script = f'#!/bin/sh\ncd node$OMPI_COMM_WORLD_RANK && exec "{self.program}" "$@"\n'
        wrapper = self.write("in-own-folder", script)
        wrapper.chmod(0o755)
        self.on_ranks(3, wrapper)
        run = self.sft(*words, status=1)
        self.assertIn("the weights of rank 1 differ", run.gate("train.diverged")["reason"])
        self.assertFalse((run.folder / "model").exists())


class TranslatorTest(OverflowCases, MtTrainingTest):
    def job(self, pair_count):
        data = self.data_folder(
            train=random_pairs(pair_count, 14), valid=random_pairs(9, 9, seed=1)
        )
        words = [data, *small_model(16, layers=2), "--max-tokens", 48, "--dropout", 0.1]
        return [*words, "--lr", 1e-3, "--adam-eps", 1e-6, "--clip-norm", 1, "--log-interval", 1]

    def test_an_update_on_several_ranks_is_that_of_as_many_batches_on_one(self):
        words = [*self.job(53), "--max-update", 20, "--validate-interval", 3, "--save-interval", 3]
        reference = self.train_on(1, *words, "--update-freq", 4)
        self.assertRegex(reference.stderr, r"train: 53 pairs in 17 batches")  # one is left over
        for rank_count, *flags in ([2, "--update-freq", 2], [4], [4, "--fsdp", 2]):
            with self.subTest(ranks=rank_count, flags=flags):
                self.assert_same_training(self.train_on(rank_count, *words, *flags), reference)

    def test_the_ranks_share_the_search_for_bleu(self):
        pairs = [[[4 + number % 3, 7, 8, 9, 10, 2]] * 2 for number in range(12)]
        pairs[-1] = [pairs[-1][0], [4, 7, 8, 11, 2]]
        data = self.data_folder(train=pairs[:4], valid=pairs)
        words = [data, *small_model(16), "--batch-size", 2, "--max-update", 30, "--lr", 1e-2]
        words += ["--validate-interval", 30, "--save-interval", 30, "--eval-bleu"]
        alone = self.train_on(1, *words, "--update-freq", 2).value("bleu")
        self.assertTrue(50 < alone < 100, alone)
        self.assertEqual(self.train_on(2, *words).value("bleu"), alone)
        self.assert_refused(self.train_on(2, *words, "--fsdp", 2, status=2), "--eval-bleu")

    def test_an_overflow_in_one_ranks_batch_drops_the_update_on_both(self):
        self.assert_one_ranks_overflow_drops_the_update(self.train_on)

    def test_an_overflow_drops_the_update_on_an_idle_rank_too(self):
        """An epoch is one batch. The second rank has none, so its gradient of zeros is finite."""
        words = [*self.job(2), "--max-update", 5, "--disable-validation", "--no-epoch-checkpoints"]
        words += ["--fp16", "--fp16-init-scale", 2**19, "--fp16-scale-window", 2]
        reference, run = self.train_on(1, *words), self.train_on(2, *words)
        self.assertGreater(run.stderr.count("gradient overflow"), 3)
        scales = [
            [line["loss_scale"] for line in log_fields(one, "train_inner")]
            for one in (run, reference)
        ]
        self.assertEqual(*scales)
        self.assert_same_training(run, reference)


if __name__ == "__main__":
    unittest.main()
