"""--precision fp8: near fp32 on every path through the linear layer, and free of any history."""

import json

from layouts import CONFIG, weights_of, write_model
from ranks import OnRanks
from training import random_samples, read_fp32_tensors, relative_error, state_file, steps_of

LENGTHS = [40, 7, 33, 21]
LLAMA = CONFIG | {"hidden_size": 48, "num_hidden_layers": 2, "vocab_size": 1024}

# A rounding to E5M2 errs by about 5%, and one to E4M3 by half that. The longest path through two
# blocks has 8 and 24 of them, which as independent errors make 19%. A wrong scale or layout, or a
# stale operand, makes 50% or more. bf16 stays under the least.
MOST_ERROR = 0.25
LEAST_ERROR = 0.03


class Fp8Cases(OnRanks):
    """Mix it in before a TrainingTest."""

    def words(self, *model):
        data = self.data_file(random_samples(LENGTHS, 1024))
        return [*(model or ("--preset", "tiny")), "--data", data, "--max-length", 48]

    def llama(self, **changes):
        return "--model", write_model(self.folder / "llama", LLAMA | changes)

    def assert_near_fp32(self, ours, reference):
        self.assertAlmostEqual(ours[0]["loss"], reference[0]["loss"], delta=0.02)
        errors = {name: relative_error(ours[1][name], reference[1][name]) for name in reference[1]}
        self.assertTrue(LEAST_ERROR < max(errors.values()) < MOST_ERROR, errors)

    def test_gradients_are_near_those_of_fp32_however_they_are_made(self):
        reference = self.differentiate(*self.words(), "--precision", "fp32")
        for flags in ("", "--micro-batch-tokens 48", "--fuse no-norm", "--fuse no-swiglu"):
            with self.subTest(flags):
                ours = self.differentiate(*self.words(), "--precision", "fp8", *flags.split())
                self.assert_near_fp32(ours, reference)

    def test_biases_and_adapters_get_their_gradients(self):
        for words in (self.words(*self.llama(mlp_bias=True)), [*self.words(), "--train", "lora"]):
            with self.subTest(words[1]):
                runs = (self.differentiate(*words, "--precision", name) for name in ("fp8", "fp32"))
                self.assert_near_fp32(*runs)

    def test_ranks_may_share_the_work_in_any_way(self):
        """With so large an epsilon, a step moves each weight by about its gradient."""
        model = self.llama(attention_bias=False)
        before = read_fp32_tensors(model[1] / "model.safetensors")
        words = [*self.words(*model), "--steps", 1, "--lr", 1, "--adam-epsilon", 1]

        def move(*flags):
            run = self.sft(*words, "--save-dtype", "fp32", "--precision", *flags)
            return steps_of(run)[0], {
                name: [new - old for new, old in zip(values, before[name], strict=True)]
                for name, values in weights_of(run).items()
            }

        reference = move("fp32")
        self.on_ranks(2)
        for flag in ("--fsdp", "--tp", "--cp"):
            with self.subTest(flag):
                self.assert_near_fp32(move("fp8", flag, 2), reference)

    def test_recomputing_evaluating_and_resuming_change_no_bit(self):
        words = [*self.words(), "--precision", "fp8", "--lr", 1e-2, "--micro-batch-tokens", 64]
        held_out = self.data_file(random_samples([30], 1024, seed=1), "held-out.jsonl")
        variants = [[], ["--recompute", "selective"], ["--recompute", "full"]]
        variants += [["--eval-data", held_out, "--eval-every", 1]]
        runs = [self.sft(*words, "--steps", 3, *flags) for flags in variants]
        folder = self.sft(*words, "--steps", 2).folder
        runs.append(self.call("sft", "--resume", folder, "--steps", 3, folder=folder))
        self.assertEqual(len({state_file(run, 3).read_bytes() for run in runs}), 1)
        losses = [step["loss"] for step in steps_of(runs[0])]
        self.assertLess(losses[-1], losses[0] - 1)

    def test_a_run_in_bf16_goes_on_in_fp8_and_its_model_is_bf16(self):
        folder = self.sft(*self.words(), "--precision", "bf16", "--steps", 1).folder
        flags = ["--precision", "fp8", "--steps", 2, "--profile-steps", 2]
        run = self.call("sft", "--resume", folder, *flags, folder=folder)
        self.assertTrue(read_fp32_tensors(state_file(run, 2)))
        config = json.loads((folder / "model" / "config.json").read_text())
        self.assertEqual(config["dtype"], "bfloat16")
        rows = run.select("measurements", "profile.calls")
        calls = {row["labels"]["operation"]: row["value"] for row in rows}
        for role in ("forward", "input_gradient", "weight_gradient"):
            self.assertEqual(calls[f"matmul.fp8.{role}"], 8)
        self.assertEqual(calls["matmul.weight_gradient"], 1)  # the head's
        # Of each block: four weights, attention's output, and the gradient of its input.
        self.assertEqual(calls["fp8.cast"], 12)

    def test_what_fp8_cannot_do_is_refused_by_name(self):
        run = self.sft(
            *self.words(*self.llama(intermediate_size=40)), "--precision", "fp8", status=2
        )
        self.assertIn("multiples of 16, and the model's intermediate_size is 40", run.stderr)
        self.assertIn("fp8", self.sft(*self.words(), "--save-dtype", "fp8", status=2).stderr)
        words = ["--preset", "small", "--env", "wordle", "--precision", "fp8"]
        self.assertIn("fp8 is only for sft", self.assay("rl", *words, status=2).stderr)
