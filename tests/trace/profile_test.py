"""`assay trace profile`. What it measures depends on the machine, so only that table's form is
tested. What it fits is tested on replays whose true costs are known."""

import json
import unittest

from simulating import SimulatorTest, as_replay, random_requests

SERVER = {"kv_blocks": 20000, "block_size": 16, "max_num_seqs": 256}


def table_of(run):
    return json.loads((run.folder / "costs.json").read_text())


class MeasureTest(SimulatorTest):
    def measure(self, *words, status=0):
        self.environment["OMP_NUM_THREADS"] = "1"
        words = ["--preset", "tiny", "--device", "cpu", *words]
        return self.assay("trace", "profile", *words, status=status)

    def test_the_table_covers_its_limits_even_past_the_models_positions(self):
        limits = ["--max-num-seqs", 3, "--max-num-batched-tokens", 24]
        run = self.measure("--max-model-len", 9000, *limits)
        table = table_of(run)
        self.assertEqual((table["engine"], table["tp"], table["version"]), ("assay", 1, 1))
        self.assertTrue(all(row["time_us"] > 0 for row in table["decode"] + table["prefill"]))
        self.assertEqual(run.value("costs.longest_context"), 8999)
        requests = [(0, 8900, 90), (1, 40, 900), (2, 3000, 9), (3, 50, 50)]
        simulated = self.simulate(requests, "--model-config", "tiny", costs=run.folder)
        self.assertEqual(simulated.value("simulate.extrapolated"), 0)
        self.assertEqual(simulated.value("simulate.guesses"), 0)

    def test_the_smallest_limits_still_give_a_table(self):
        for words in ["--max-num-seqs", 1], ["--max-num-batched-tokens", 1], ["--kv-blocks", 4]:
            costs = self.measure("--max-model-len", 64, *words).folder
            self.assertEqual(self.simulate([(0, 9, 9)], costs=costs).value("serve.completed"), 1)

    def test_flags_that_make_no_sense_are_refused(self):
        self.assert_refused(self.measure("--tp", 2, status=2), "only with --from-replay")
        self.assert_refused(self.measure("--max-model-len", 8, status=2), "raise --max-model-len")
        self.assert_refused(self.assay("trace", "profile"), "--model or --preset")


class FitTest(SimulatorTest):
    def replay(self, trace, *words):
        run = self.roofline(trace, "--kv-blocks", 20000, "--max-num-seqs", 256, *words)
        return as_replay(run, trace, **SERVER).folder

    def fit(self, replay, *words, status=0):
        return self.assay("trace", "profile", "--from-replay", replay, *words, status=status)

    def test_a_fitted_table_predicts_other_requests_at_another_load(self):
        calibration = self.replay(self.trace(random_requests(1, 150, rate=5)), "--tp", 2)
        run = self.fit(calibration, "--tp", 2)
        self.assertEqual(run.gates_with("warn"), set())
        table = table_of(run)
        self.assertEqual((table["engine"], table["tp"], table["method"]), ("vllm", 2, "fitted"))
        held_out = self.trace(random_requests(2, 150, rate=8))
        simulated = self.simulate(held_out, costs=run.folder)
        self.assay("trace", "compare", simulated.folder, self.replay(held_out, "--tp", 2), status=0)

    def test_a_replay_that_cannot_be_fitted_is_refused(self):
        trace = self.trace(random_requests(1, 3, rate=1))
        replay = self.replay(trace)
        self.assert_refused(self.fit(replay, status=2), "a fit needs 4")
        other = self.trace(random_requests(2, 9, rate=1))
        self.assert_refused(self.fit(replay, "--trace", other, status=2), "another trace")
        trace.unlink()
        self.assert_refused(self.fit(replay, status=2), "give --trace")


if __name__ == "__main__":
    unittest.main()
