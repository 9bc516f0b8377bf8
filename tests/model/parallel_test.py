"""Tensor and context ranks, alone and composed, held to the same runs on one rank."""

import unittest

from layouts import CONFIG, UNEVEN_LENGTHS, LayoutCases, write_model
from training import TrainingTest, random_samples, steps_of

ACCUMULATING = ["--micro-batch-tokens", 64]


class ParallelTest(LayoutCases, TrainingTest):
    def assert_all_match(self, words, *layouts):
        reference = self.sft_on(1, *words)
        self.assertEqual(len(steps_of(reference)), 20)
        for rank_count, *flags in layouts:
            with self.subTest(ranks=rank_count, flags=flags):
                self.assert_same_training(self.sft_on(rank_count, *words, *flags), reference)

    def test_a_llama_with_biases_trains_alike_in_every_layout(self):
        self.assert_all_match(
            self.uneven_job(),
            [2, "--tp", 2],
            [2, "--cp", 2, "--recompute", "full"],
            [4, "--tp", 4, "--recompute", "selective"],
            [4, "--tp", 2, "--fsdp", 2, *ACCUMULATING],
            [4, "--cp", 2, "--fsdp", 4, *ACCUMULATING],
        )

    def test_head_norms_tied_embeddings_and_shared_key_heads(self):
        """The preset has two key heads, so four ranks have copies of them."""
        words = ["--preset", "tiny", "--steps", 20, "--lr", 1e-4, "--save-dtype", "fp32"]
        words += ["--data", self.data_file(random_samples(UNEVEN_LENGTHS, 1024))]
        self.assert_all_match(
            [*words, "--max-length", 64, "--batch-tokens", 128],
            [4, "--cp", 4],
            [4, "--tp", 2, "--cp", 2, "--fsdp", 2, "--recompute", "full"],
        )

    def test_adapters_are_cut_with_their_layers(self):
        words = [*self.uneven_job(), "--lora-rank", 3]
        self.assert_all_match(words, [4, "--tp", 2, "--cp", 2])
        self.assert_all_match(
            [*words, "--lora-targets", "v_proj,down_proj", "--merge"], [4, "--tp", 2]
        )

    def test_a_packed_row_of_8192_tokens_is_split_inside_its_samples(self):
        config = CONFIG | {"num_hidden_layers": 1, "num_key_value_heads": 2}
        words = ["--model", write_model(self.folder / "model", config), "--steps", 1, "--no-save"]
        words += ["--data", self.data_file(random_samples([4500, 11, 2600, 1081], 200))]
        words += ["--max-length", 8192, "--batch-tokens", 8192]
        run = self.sft_on(2, *words, "--cp", 2)
        self.assertEqual(steps_of(run)[0]["tokens"], 8192)
        self.assert_same_figures(run, self.sft_on(1, *words))

    def test_a_layout_that_cannot_work_is_refused_with_those_that_can(self):
        run = self.sft_on(4, "--preset", "tiny", "--synthetic", "--steps", 1, "--tp", 4, status=2)
        self.assert_refused(run, "--tp 1 with --cp 1, 2, 4; --tp 2 with --cp 1, 2")


if __name__ == "__main__":
    unittest.main()
