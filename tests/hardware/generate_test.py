"""The engine on a real GPU: against transformers, and with graphs against without."""

import random
import unittest

from generating import GenerateTest
from greedy import GreedyCases


class GpuTest(GenerateTest):
    device = "cuda"

    def setUp(self):
        super().setUp()
        self.require_gpu()


class GreedyTest(GreedyCases, GpuTest):
    pass


class GraphTest(GpuTest):
    def test_graphs_change_no_bit_while_the_batch_shrinks_through_every_bucket(self):
        draw = random.Random(1)
        rows = [
            {"prompt": draw.choices(range(1024), k=draw.randint(1, 90)), "max_tokens": count}
            for count in [*range(100, 160, 3), *draw.choices(range(1, 100), k=280)]
        ]
        words = ["--preset", "tiny", "--temperature", 1, "--top-p", 0.9, "--top-logprobs", 2]
        words += ["--max-num-seqs", 200, "--max-num-batched-tokens", 2048, "--kv-blocks", 800]
        replayed = self.generate(rows, *words)
        self.assertGreater(replayed.value("generate.preemptions"), 0)
        self.assertTrue(all(None not in row["logprobs"] for row in replayed.rows))
        self.assertTrue(replayed.rows == self.generate(rows, *words, "--no-graphs").rows)


if __name__ == "__main__":
    unittest.main()
