"""The bytes that real ranks count, held to the formulas of docs/parallelism.md."""

import unittest

from layouts import CONFIG, LayoutCases, write_model
from training import TrainingTest

# Sizes that leave no gaps between tensors.
WIDTH, INNER, VOCABULARY, BLOCKS = 64, 128, 200, 3
QUERY_HEADS, KEY_HEADS, HEAD_SIZE = 4, 2, 32
ROUND_CONFIG = CONFIG | {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "vocab_size": VOCABULARY,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": QUERY_HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": HEAD_SIZE,
    "attention_bias": False,
}
PASSES, PASS_ROWS = 2, 64

# A block's all-gathers and reduce-scatters among tensor ranks, and its crossings of attention.
COUNTS = {"none": (6, 4, 2), "selective": (7, 4, 2), "full": (8, 5, 3)}


def textbook_bytes(ranks, tp, cp, fsdp, size, recompute):
    """That one rank sends in a step, by axis and collective."""
    gathers, scatters, crossings = COUNTS[recompute]
    rows = PASSES * PASS_ROWS
    tables = 2 * VOCABULARY * WIDTH
    block = WIDTH * (2 * (QUERY_HEADS + KEY_HEADS) * HEAD_SIZE + 3 * INNER) / tp
    vectors = (2 * BLOCKS + 1) * WIDTH
    heads = 2 * QUERY_HEADS / (tp * cp) + 2 * max(KEY_HEADS / (tp * cp), 1)
    sizes = {
        ("replica", "all_reduce"): 4 * ((tables + BLOCKS * block) / fsdp + vectors),
        ("shard", "all_gather"): size * (tables + (2 + 2 * PASSES * (BLOCKS - 2)) * block),
        ("shard", "reduce_scatter"): 4 * (tables + PASSES * BLOCKS * block),
        ("shard", "all_reduce"): 4 * vectors,
        ("tensor", "all_gather"): gathers * BLOCKS * rows * WIDTH * size / cp,
        ("tensor", "reduce_scatter"): scatters * BLOCKS * rows * WIDTH * size / cp,
        ("tensor", "all_reduce"): 4 * (tables / fsdp + vectors),
        ("context", "alltoall"): crossings * BLOCKS * rows * heads * HEAD_SIZE * size,
    }
    members = {"replica": ranks // (tp * fsdp), "shard": fsdp, "tensor": tp, "context": cp}
    return {
        (axis, collective): whole * (count - 1) / count * (2 if collective == "all_reduce" else 1)
        for (axis, collective), whole in sizes.items()
        if (count := members[axis]) > 1
    }


class TrafficTest(LayoutCases, TrainingTest):
    def test_every_rank_sends_the_textbooks_bytes(self):
        words = ["--model", write_model(self.folder / "model", ROUND_CONFIG), "--synthetic"]
        words += ["--steps", 2, "--no-save", "--max-length", PASS_ROWS]
        words += ["--micro-batch-tokens", PASS_ROWS]
        for ranks, tp, cp, fsdp, precision, recompute in (
            (4, 1, 1, 1, "fp32", "none"),
            (4, 1, 1, 4, "bf16", "none"),
            (2, 2, 1, 1, "fp32", "none"),
            (2, 1, 2, 1, "fp32", "none"),
            (4, 2, 1, 2, "bf16", "selective"),
            (4, 2, 2, 1, "bf16", "full"),
            (4, 1, 4, 2, "bf16", "none"),
        ):
            flags = ["--tp", tp, "--cp", cp, "--fsdp", fsdp, "--precision", precision]
            flags += ["--recompute", recompute]
            flags += ["--batch-tokens", PASSES * PASS_ROWS * ranks // (tp * cp)]
            with self.subTest(ranks=ranks, flags=flags):
                counted = [{} for _ in range(ranks)]
                for item in self.sft_on(ranks, *words, *flags).select("measurements", "comm.bytes"):
                    labels = item["labels"]
                    counted[labels["rank"]][labels["axis"], labels["collective"]] = item["value"]
                size = 4 if precision == "fp32" else 2
                expected = textbook_bytes(ranks, tp, cp, fsdp, size, recompute)
                self.assertEqual(counted, [expected] * ranks)


if __name__ == "__main__":
    unittest.main()
