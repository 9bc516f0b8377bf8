"""--profile, by what it writes. Nothing here depends on how fast the device is."""

import json
import statistics
from collections import defaultdict

from mt_training import small_model
from training import random_samples, steps_of

# The tiny preset.
WIDTH, MLP, LAYERS, QUERY_WIDTH, KEY_WIDTH, VOCABULARY = 128, 384, 2, 128, 64, 1024
BLOCK_WEIGHTS = WIDTH * (2 * QUERY_WIDTH + 2 * KEY_WIDTH + 3 * MLP)

FUSED_PRODUCTS = {"matmul.swiglu.forward", "matmul.swiglu.backward", "matmul.cross-entropy"}


def rows_of(run, name="profile.time"):
    """By kind and operation."""
    rows = run.select("measurements", name)
    return {(row["labels"]["kind"], row["labels"]["operation"]): row["value"] for row in rows}


def slices_of(run, rank=0):
    trace = json.loads((run.folder / "profile" / f"trace-{rank}.json").read_text())
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def flops_of(run, prefix):
    named = (event for event in slices_of(run) if event["name"].startswith(prefix))
    return sum(event["args"]["flops"] for event in named if event["cat"] == "operation")


class ProfilingCases:
    """Mixed into a TrainingTest."""

    def synthetic(self, *words, status=0):
        model = ["--preset", "tiny", "--synthetic", "--max-length", 64, "--batch-tokens", 128]
        return self.sft(*model, "--no-save", *words, status=status)

    def assert_nested(self, slices):
        """As a viewer needs: on one track, two slices lie apart, or one within the other."""
        open_ends = defaultdict(list)
        for event in sorted(slices, key=lambda event: (event["ts"], -event["dur"])):
            start, length = round(1000 * event["ts"]), round(1000 * event["dur"])
            ends = open_ends[event["tid"]]
            while ends and ends[-1] <= start:
                ends.pop()
            self.assertLessEqual(start + length, min(ends, default=start + length), event)
            ends.append(start + length)

    def test_profiled_steps_change_no_number_and_count_for_no_speed(self):
        plain = self.synthetic("--steps", 9)
        run = self.synthetic("--steps", 9, "--profile-steps", "5,7-8")
        steps = steps_of(run)
        for name in ("loss", "grad_norm"):
            self.assertEqual([step[name] for step in steps], [s[name] for s in steps_of(plain)])
        steady = statistics.mean(steps[number - 1]["step_s"] for number in (4, 6, 9))
        profiled = statistics.mean(steps[number - 1]["step_s"] for number in (5, 7, 8))
        self.assertAlmostEqual(run.value("train.step_time"), steady, delta=1e-6)
        self.assertAlmostEqual(run.value("profile.step_time"), 1e3 * profiled, delta=1e-3)
        slowdown = run.value("profile.step_time") / (1e3 * run.value("train.step_time")) - 1
        self.assertAlmostEqual(run.value("profile.slowdown"), 100 * slowdown, places=6)
        traced = [event["name"] for event in slices_of(run) if event["cat"] == "step"]
        self.assertEqual(traced, ["step 5", "step 7", "step 8"])
        self.assertFalse(plain.select("measurements", "profile.time"))

    def test_the_table_is_the_sum_of_the_trace(self):
        run = self.synthetic("--steps", 8, "--profile")
        slices = slices_of(run)
        self.assert_nested(slices)
        self.assertIn("block 1 backward", {event["name"] for event in slices})
        traced = defaultdict(float)
        for event in slices:
            if event["cat"] == "operation":
                traced[event["name"]] += event["dur"] / 1000 / run.value("profile.steps")
        rows = rows_of(run)
        self.assertEqual(
            set(rows) - {("operation", name) for name in traced},
            {("wait", "idle"), ("wait", "data wait")},
        )
        for name, time in traced.items():
            self.assertAlmostEqual(rows["operation", name], time, delta=1e-4, msg=name)
        coverage = 100 * sum(rows.values()) / run.value("profile.step_time")
        self.assertAlmostEqual(run.value("profile.coverage"), coverage, places=6)
        self.assertEqual(rows_of(run, "profile.calls")["operation", "swiglu.backward"], LAYERS)

    def test_flops_and_bytes_follow_the_lengths_of_each_pass(self):
        """Two passes of 128 tokens with no tail, whose offsets lie at one address."""
        lengths = [100, 28, 60, 40, 28]
        data = self.data_file([{"input_ids": [5] * length} for length in lengths])
        words = ["--preset", "tiny", "--data", data, "--max-length", 128, "--precision", "bf16"]
        words += ["--micro-batch-tokens", 128, "--packing", "greedy", "--no-shuffle"]
        run = self.sft(*words, "--profile", "--no-save")
        pairs = sum(length * (length + 1) // 2 for length in lengths)
        self.assertEqual(flops_of(run, "attention.forward"), 4 * LAYERS * QUERY_WIDTH * pairs)
        self.assertEqual(flops_of(run, "attention.backward"), 10 * LAYERS * QUERY_WIDTH * pairs)
        weights = LAYERS * BLOCK_WEIGHTS + VOCABULARY * WIDTH
        for role in ("forward", "input_gradient", "weight_gradient"):
            self.assertEqual(flops_of(run, f"matmul.{role}"), 2 * weights * sum(lengths))
        key = "operation", "swiglu.forward"
        moved = rows_of(run, "profile.bandwidth")[key] * rows_of(run)[key] * 1e6
        self.assertAlmostEqual(moved / (LAYERS * sum(lengths) * 3 * MLP * 2), 1)

    def test_a_translator_is_profiled_with_its_cross_attention(self):
        words = ["--synthetic", "--synthetic-vocab", 104, "--synthetic-length", 8, *small_model(64)]
        words += ["--max-tokens", 128, "--max-update", 2, "--lr", 1e-3, "--no-save"]
        words += ["--device", self.device, "--fuse", "none", "--profile"]
        run = self.assay("mt", "train", *words, status=0)
        pairs = 16 * (8 * 8 + 8 * 9 // 2 + 8 * 8)
        self.assertEqual(flops_of(run, "attention.forward"), 4 * 64 * pairs)
        self.assertEqual(rows_of(run, "profile.calls")["operation", "layer-norm.forward"], 5)
        self.assert_nested(slices_of(run))


class RankProfilingCases:
    """Mixed into an OnRanks and a TrainingTest."""

    def test_each_rank_has_a_trace_with_its_collectives(self):
        self.on_ranks(2)
        data = self.data_file(random_samples([60, 7, 33, 64, 50, 21], VOCABULARY))
        words = ["--preset", "tiny", "--data", data, "--max-length", 64, "--batch-tokens", 128]
        run = self.sft(*words, "--steps", 2, "--no-save", "--profile")
        for rank in range(2):
            slices = slices_of(run, rank)
            self.assertEqual({event["pid"] for event in slices}, {rank})
            sent = [event["args"]["bytes"] for event in slices if event["cat"] == "communication"]
            # Between two ranks, an all-reduce sends as much as the fp32 gradient holds.
            self.assertGreaterEqual(sum(sent), 4 * run.value("model.parameters"))
        self.assertIn("communication", {kind for kind, _ in rows_of(run)})
