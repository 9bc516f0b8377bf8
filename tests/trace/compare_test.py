"""`assay trace compare`, with simulations that stand in for real runs."""

import json
import unittest

from simulating import SimulatorTest, as_replay, column, reseal, rows_of

REQUESTS = [(0, 600, 11, 7), (2000, 700, 11, 7), (5000, 400, 11)]
FRONTIER_HEADER = (
    "Request Id,request_e2e_time,ttft,tpot,request_inter_arrival_delay,request_num_prefill_tokens,"
    "request_num_decode_tokens,request_cached_prefill_tokens\n"
)
FRONTIER_ROWS = (
    "2,510,408,0,3.0,400,11,0\n0,714,612,0,,600,11,0\n1,293.76,191.76,0,2.0,700,11,512\n"
)


class CompareTest(SimulatorTest):
    def setUp(self):
        super().setUp()
        self.paired = self.pair(self.trace(REQUESTS))
        self.real = as_replay(self.simulate(self.paired)).folder

    def compare(self, simulated, real=None, *words, status=None):
        return self.assay("trace", "compare", simulated, real or self.real, *words, status=status)

    def frontier(self, rows=FRONTIER_ROWS, trace=None):
        if trace:
            config = {"request_generator_config": {"trace_file": str(trace / "frontier.csv")}}
            self.write("frontier/config.json", json.dumps(config))
        return self.write("frontier/request_metrics.csv", FRONTIER_HEADER + rows)

    def test_the_same_costs_agree(self):
        run = self.compare(self.simulate(self.paired).folder, status=0)
        errors = [item for item in run.result["measurements"] if item["name"].endswith("error")]
        self.assertEqual({item["value"] for item in errors}, {0})
        self.assertEqual(run.gates_with("warn"), set())

    def test_errors_are_signed_gated_and_given_by_request(self):
        slow = [{"sequences": 8, "longest": 4096, "others_share": 1, "time_us": 15000}]
        simulated = self.simulate(self.paired, "--no-prefix-cache", costs=self.costs(decode=slow))
        run = self.compare(simulated.folder, status=1)
        self.assertAlmostEqual(run.value("compare.tpot.mean.error"), 50)
        self.assertAlmostEqual(run.value("compare.ttft.mean.error"), 100 * 512 / 1188)
        self.assertAlmostEqual(run.value("compare.ttft.request_error"), 0)
        self.assertAlmostEqual(run.value("compare.hit_ratio.error"), -100 * 512 / 1700)
        self.assertEqual(run.gate("compare.hit_ratio.error")["verdict"], "fail")
        self.assertEqual(column(run, "ttft_error_percent", "errors.csv"), [0, 272.34, 0])
        self.assertEqual(column(run, "ttft_ms", "tables/latency.real.csv")[::50], [188, 400, 600])
        report = (run.folder / "report.html").read_text()
        for words in "Latency by percentile", "Requests in flight", "simulated", "100%":
            self.assertIn(words, report)
        spec = self.write("site.yaml", "thresholds:\n  compare.*error: {min: -99, max: 99}\n")
        self.assay("judge", run.folder, "--spec", spec, status=0)

    def test_two_real_runs_are_no_verdict_on_a_simulator(self):
        words = "nothing of a simulator"
        self.assertIn(words, self.compare(self.real, status=0).stdout)
        self.assertNotIn(words, self.compare(self.simulate(self.paired).folder, status=0).stdout)

    def test_other_requests_are_refused(self):
        other = self.simulate([(0, 600, 11, 7), (2000, 700, 11, 8), (5000, 400, 11)])
        self.assert_refused(self.compare(other.folder), "digest")

    def test_runs_in_the_wrong_order_or_of_the_wrong_kind_are_refused(self):
        simulated = self.simulate(self.paired).folder
        self.assert_refused(self.compare(self.real, simulated), "give it first")
        self.assert_refused(self.compare(simulated, self.paired), "has no requests.csv")
        turns = self.simulate(self.paired)
        turns.result["settings"]["pacing"] = "after-parent"
        as_replay(turns)
        self.assert_refused(self.compare(simulated, turns.folder), "open loop")

    def test_a_replay_that_was_cut_short_or_changed_does_not_pass(self):
        simulated = self.simulate(self.paired).folder
        log = self.real / "requests.csv"
        log.write_text(log.read_text()[:-9])
        self.assertEqual(self.compare(simulated).check_statuses()["evidence"], "error")
        reseal(self.real)
        run = self.compare(simulated, status=1)
        self.assertEqual(run.gates_with("fail"), {("compare.unmatched", "deployment")})
        self.assertEqual(run.value("compare.requests"), 2)

    def test_frontiers_output_is_read_in_any_order(self):
        run = self.compare(self.frontier().parent, status=0)
        for latency in "ttft", "tpot", "e2e":
            self.assertAlmostEqual(run.value(f"compare.{latency}.mean.error"), 2)
        self.assertEqual(run.value("compare.hit_ratio.error"), 0)
        self.assertEqual(run.gate("compare.digests_agree")["verdict"], "warn")
        self.assertEqual(self.compare(self.frontier(trace=self.paired)).gates_with("warn"), set())

    def test_frontier_on_other_requests_is_refused(self):
        shortened = self.frontier(FRONTIER_ROWS.replace("700", "690"))
        self.assert_refused(self.compare(shortened), "max_tokens", "690 + 11")
        hurried = self.frontier(FRONTIER_ROWS.replace("3.0", "1.5"))
        self.assert_refused(self.compare(hurried), "arrives at 3.5 s")
        other = self.pair(self.trace(REQUESTS[:2]))
        self.assert_refused(self.compare(self.frontier(trace=other)), "digest")

    def test_a_measured_run_of_vllm_is_read_as_it_is(self):
        real, simulated = self.simulate_measured("rtx4090-llama-3.1-8b")
        run = self.compare(simulated.folder, real, status=0)
        self.assertAlmostEqual(run.value("serve.ttft.mean", "real"), 65456.57, places=2)
        self.assertEqual(len(rows_of(run.folder / "errors.csv")), 300)
        other = self.shared("traces/measured/rtxpro6000-qwen3-32b-tp2")
        self.assert_refused(self.compare(simulated.folder, other), "request 0 has 2358 + 531")


if __name__ == "__main__":
    unittest.main()
