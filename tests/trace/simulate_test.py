"""`assay trace simulate`, on cases that can be worked by hand and on measured runs of vLLM."""

import json
import statistics
import unittest

from harness import ROOT
from simulating import SimulatorTest, as_replay, column, random_requests, rows_of


def layer_tables(attention="0,0,1,4096,100\n1000,4096,0,4096,100"):
    """For the tiny preset's two layers: 11,112 us in a step, apart from attention."""
    dense = {"embedding": 1, "final_layernorm": 1, "layernorm": 2.5, "qk_norm": 50, "o_proj": 500}
    rows = "".join(f"{layer},1000,{time_us}\n" for layer, time_us in dense.items())
    return {
        "dense.csv": "layer,tokens,time_us\n" + rows,
        "per_sequence.csv": "layer,sequences,time_us\nlm_head,8,9000\nsampler,8,1000\n",
        "attention.csv": "prefill_chunk,kv_prefill,n_decode,kv_decode,time_us\n" + attention,
    }


class ClockTest(SimulatorTest):
    def test_a_lone_request_takes_its_chunks_and_then_a_step_a_token(self):
        run = self.simulate([(0, 1500, 4)], "--ledger")
        self.assertEqual(column(run, "time_ms", "steps.csv"), [1000, 500, 10, 10, 10])
        self.assertEqual(column(run, "prefill_tokens", "steps.csv"), [1000, 500, 0, 0, 0])
        for name, expected in {"ttft": 1500, "tpot": 10, "itl": 10, "e2e": 1530}.items():
            self.assertAlmostEqual(run.value(f"serve.{name}.mean"), expected)
        self.assertEqual(run.one("measurements", "serve.e2e.p99")["origin"], "simulated")
        self.assertEqual(run.gates_with("warn"), set())

    def test_an_arrival_waits_for_the_step_that_is_already_queued(self):
        # The first's steps end at 100, 110, 120 and so on. The second's takes 51 + 2 ms.
        requests = [(0, 100, 9), (105, 50, 1)]
        self.assertEqual(column(self.simulate(requests), "ttft_ms"), [100, 120 + 53 - 105])
        in_turn = self.simulate(requests, "--no-async-scheduling")
        self.assertEqual(column(in_turn, "ttft_ms"), [100, 110 + 53 - 105])

    def test_on_a_cpu_a_token_comes_once_the_next_step_has_run(self):
        run = self.simulate([(0, 100, 3)], costs=self.costs(planning="blocking"))
        self.assertEqual(column(run, "ttft_ms") + column(run, "e2e_ms"), [110, 120])

    def test_a_server_takes_in_one_request_at_a_time(self):
        costs = self.costs(intake_us=100000, intake_us_per_token=1000)
        run = self.simulate([(0, 10, 1), (0, 20, 1)], costs=costs)
        self.assertEqual(column(run, "ttft_ms"), [110 + 10, 110 + 120 + 20])

    def test_decoding_slows_as_the_context_grows(self):
        rows = [
            {"sequences": 1, "longest": longest, "others_share": 0, "time_us": longest}
            for longest in (0, 4096)
        ]
        run = self.simulate([(0, 100, 1001)], costs=self.costs(decode=rows))
        self.assertAlmostEqual(
            run.value("serve.tpot.mean"), statistics.mean(range(100, 1100)) / 1e3
        )

    def test_a_chunks_attention_runs_beside_a_long_decode_on_our_gpu(self):
        # A decode at a context of about 100 adds 1 ms. A fitted table has any overlap in it.
        beside = [
            {"sequences": 1, "longest": longest, "others_share": 0, "time_us": 10 * longest}
            for longest in (0, 4096)
        ]
        for attention_us, saved_ms in (0, 0), (400000, 1):
            prefill = [
                {"tokens": tokens, "context": context, "time_us": tokens * (1000 + extra / 1000)}
                for tokens in (0, 1000)
                for context, extra in ((0, 0), (4096, attention_us))
            ]
            times = []
            for method in "fitted", "measured":
                costs = self.costs(beside=beside, prefill=prefill, method=method)
                run = self.simulate([(0, 100, 9), (105, 900, 1)], costs=costs)
                times.append(column(run, "ttft_ms")[1])
            self.assertAlmostEqual(times[0] - times[1], saved_ms, delta=0.05)

    def test_a_cached_prefix_is_not_computed_at_any_block_size(self):
        requests = [(0, 600, 1, 7), (5000, 700, 1, 7)]
        for words, cached in ([], 512), (["--block-size", 100], 500), (["--no-prefix-cache"], 0):
            run = self.simulate(requests, *words)
            self.assertEqual(column(run, "ttft_ms"), [600, 700 - cached])
            self.assertAlmostEqual(run.value("serve.hit_ratio"), cached / 1300)

    def test_a_full_cache_preempts_and_every_token_still_comes(self):
        run = self.simulate([(0, 32, 60), (0, 32, 60)], "--kv-blocks", 8)
        self.assertEqual(run.value("simulate.preemptions"), 1)
        self.assertEqual(run.value("simulate.peak_cache_use"), 100)
        self.assertEqual(column(run, "output_tokens"), [60, 60])

    def test_each_workload_mode_leaves_out_the_other_phase(self):
        trace = self.trace([(0, 600, 3), (5000, 1100, 3)])
        for mode, e2e_ms in ("prefill_only", [600, 1100]), ("decode_only", [30, 30]):
            paired = self.pair(trace, "--workload-mode", mode)
            self.assertEqual(column(self.simulate(paired), "e2e_ms"), e2e_ms)

    def test_the_routers(self):
        # The first is long, and the last is a turn of the second's session.
        turns = [(-1, 0, 1000), (-1, 1, 1), (-1, 2, 1), (-1, 3, 1), (1, 4, 1)]
        rows = [
            {"chat_id": number, "parent_chat_id": parent, "timestamp": time_s}
            | {"input_length": 9, "output_length": output, "turn": 1, "hash_ids": [number]}
            for number, (parent, time_s, output) in enumerate(turns)
        ]
        trace = self.write("chats.jsonl", "\n".join(map(json.dumps, rows)))
        routes = {
            "round-robin": [0, 1, 2, 0, 1],
            "least-loaded": [0, 1, 2, 1, 2],
            "session": [0, 1, 2, 1, 1],
        }
        for router, replicas in routes.items():
            run = self.simulate(trace, "--replicas", 3, "--router", router)
            self.assertEqual(column(run, "replica"), replicas, router)


class MeasurementsTest(SimulatorTest):
    def test_percentiles_and_goodput_are_vllms(self):
        lengths = [100, 200, 400, 800, 900]
        requests = [(2000 * place, length, 1 + place) for place, length in enumerate(lengths)]
        run = self.simulate(requests, "--slo-ttft-ms", 850, "--slo-tpot-ms", 9)
        percentiles = statistics.quantiles(lengths, n=100, method="inclusive")
        for percent in 50, 90, 95, 99:
            self.assertAlmostEqual(run.value(f"serve.ttft.p{percent}"), percentiles[percent - 1])
        self.assertAlmostEqual(run.value("serve.itl.p50"), 10, delta=0.01)
        self.assertAlmostEqual(run.value("serve.duration"), 8.94)
        self.assertAlmostEqual(run.value("serve.goodput"), 1 / 8.94)  # one token has no TPOT
        self.assertEqual(run.value("serve.slo_attainment"), 20)
        queue = {row["time_s"]: row for row in rows_of(run.folder / "tables/queue.csv")}
        depths = [(queue[at]["waiting"], queue[at]["in_flight"]) for at in ("6.5", "6.82", "7")]
        self.assertEqual(depths, [("1.000", "1.000"), ("0.000", "1.000"), ("0.000", "0.000")])

    def test_the_queues_curve_is_a_mean_over_each_interval(self):
        run = self.simulate([(0, 250, 1), (0, 250, 1), (150250, 1000, 1)])
        waiting = column(run, "waiting", "tables/queue.csv")
        self.assertEqual(waiting[:2] + waiting[150:152], [2 * 0.5, 0, 0.75, 0.25])

    def test_a_queue_grows_by_the_share_that_is_offered_too_much(self):
        run = self.simulate([(1000 * n, 1200, 1) for n in range(30)], "--max-num-seqs", 1)
        self.assertAlmostEqual(run.value("serve.queue_growth"), 20)
        self.assertEqual(run.gate("serve.queue_growth")["verdict"], "warn")

    def test_a_sites_spec_judges_it(self):
        spec = self.write("site.yaml", "thresholds:\n  serve.ttft.p99: {max: 99}\n")
        run = self.simulate([(0, 100, 2)], "--spec", spec, status=1)
        self.assertEqual(run.gates_with("fail"), {("serve.ttft.p99", "deployment")})

    def test_the_knee_holds_and_a_little_more_does_not(self):
        trace = self.trace(random_requests(1, 600, rate=20))
        run = self.roofline(trace, "--find-knee", "--slo-ttft-ms", 1000)
        rhos = {
            item["labels"]["load"]: item["value"] for item in run.select("measurements", "knee.rho")
        }
        self.assertIn("near-knee", run.stdout)
        self.assertEqual(sorted(rhos, key=rhos.get), ["low", "middle", "near-knee", "knee"])
        for rho, holds in (rhos["knee"], True), (round(1.3 * rhos["knee"], 3), False):
            again = self.roofline(self.pair(trace, rho=rho), "--slo-ttft-ms", 1000)
            self.assertEqual(again.value("serve.slo_attainment") >= 90, holds)

    def test_a_knee_that_is_out_of_reach_is_not_made_up(self):
        trace = self.trace(random_requests(1, 50, rate=0.1))
        easy = self.roofline(trace, "--find-knee", "--slo-ttft-ms", 1e6)
        self.assertEqual(easy.gate("knee.reached")["verdict"], "warn")
        hard = self.roofline(trace, "--find-knee", "--slo-ttft-ms", 1, status=1)
        self.assertEqual(hard.select("measurements", "knee.rho"), [])


class CostsTest(SimulatorTest):
    def by_layer(self, *words, tables=None, folder="layers", status=0):
        for name, rows in (tables or layer_tables()).items():
            self.write(f"{folder}/{name}", rows)
        words += ("--model-config", "tiny", "--kv-blocks", 100)
        return self.simulate([(0, 100, 2)], *words, costs="layers", status=status)

    def test_layers_are_counted_as_often_as_they_run(self):
        self.assertAlmostEqual(self.by_layer().value("serve.tpot.mean"), 11.312)

    def test_tensor_ranks_add_two_all_reduces_a_layer(self):
        link = ["--link-gbytes", 0.001, "--link-latency-us", 50]
        run = self.by_layer("--tp", 4, *link, folder="layers/tp4")
        all_reduce_ms = 0.05 + 1.5 * 256 / 1e3
        self.assertAlmostEqual(run.value("serve.tpot.mean"), 11.312 + 4 * all_reduce_ms)
        self.assertEqual(self.by_layer("--tp", 4).gate("simulate.guesses")["verdict"], "warn")

    def test_a_step_beyond_the_table_is_extrapolated_and_flagged(self):
        run = self.simulate([(0, 3000, 101)], "--max-num-batched-tokens", 3000)
        self.assertAlmostEqual(run.value("serve.ttft.mean"), 3000)
        self.assertAlmostEqual(run.value("simulate.extrapolated"), 75)
        self.assertEqual(run.gate("simulate.extrapolated")["verdict"], "warn")

    def test_a_roofline_reads_the_weights_once_a_token_and_says_what_it_is(self):
        run = self.roofline([(0, 2, 2)])
        weights = 8.19e9 - 151936 * 4096  # Qwen3-8B's, less its embedding
        self.assertAlmostEqual(
            run.value("serve.tpot.mean"), 2e3 * weights / (0.75 * 3350e9), delta=0.01
        )
        self.assertIn("roofline", run.stdout)
        self.assertEqual(run.gate("simulate.guesses")["verdict"], "warn")

    def test_every_card_that_is_offered_has_a_roofline(self):
        trace = self.trace([(0, 100, 2)])
        refusal = self.roofline(trace, card="abacus", status=2).stderr
        for card in refusal.strip().split("use one of ")[1].split(", "):
            self.assertTrue((ROOT / f"specs/cards/{card}.yaml").exists(), card)
            self.assertGreater(self.roofline(trace, card=card).value("serve.ttft.mean"), 1)

    def test_limits_come_from_flags_then_the_replay_then_the_table(self):
        requests = [(0, 100, 2)]
        replay = as_replay(self.simulate(requests), kv_blocks=50, block_size=32, max_num_seqs=3)
        run = self.simulate(requests, "--from-replay", replay.folder, "--block-size", 8)
        names = ["block-size", "kv-blocks", "max-num-seqs", "max-num-batched-tokens"]
        self.assertEqual([run.result["settings"][name] for name in names], [8, 200, 3, 1000])

    def test_bad_tables_are_refused(self):
        cases = {
            "use a newer assay": {"version": 2},
            "no table that assay trace profile wrote": {"format": "other"},
            "kv_blocks must be a whole number": {"kv_blocks": 1.024},
            "decode has no rows": {"decode": []},
            "row 1 of beside: longest": {"beside": [{"sequences": 1, "time_us": 1}]},
        }
        for message, changes in cases.items():
            run = self.simulate([(0, 9, 1)], costs=self.costs(**changes), status=2)
            self.assert_refused(run, "costs.json", message)
        bad_row = self.by_layer(tables=layer_tables("0,0,1,16,1\n0,0,1,32,fast\n"), status=2)
        self.assert_refused(bad_row, "attention.csv:3", "time_us")
        totalled = {"per_sequence.csv": "layer,sequences,time_us\n" + 3 * "a,1,1\n" + "Total,3,3\n"}
        self.assert_refused(self.by_layer(tables=layer_tables() | totalled, status=2), "line 5")

    def test_what_cannot_be_simulated_is_refused_and_writes_nothing(self):
        cases = {
            "raise --kv-blocks to 7": ["--kv-blocks", 6],
            "--max-model-len; raise it to 110": ["--max-model-len", 109],
            "is for TP 1, not 2": ["--tp", 2],
            "another shape": ["--model-config", "qwen3-8b"],
            "--replicas must be above 0": ["--replicas", 0],
            "--find-knee needs an objective": ["--find-knee"],
        }
        for message, words in cases.items():
            run = self.simulate([(0, 100, 10)], *words, status=2)
            self.assert_refused(run, message)
            self.assertFalse(run.folder.exists())
        self.assert_refused(self.simulate([(0, 9, 1)], costs=None, status=2), "--costs", "--gpu")


class MeasuredRunsTest(SimulatorTest):
    def assert_predicted(self, name, latencies, tolerance):
        real, run = self.simulate_measured(name)
        rows = list(map(json.loads, (real / "requests.jsonl").read_text().splitlines()))
        seconds = {
            "ttft": [row["first_token_ts"] - row["queued_ts"] for row in rows],
            "tpot": [
                (row["last_token_ts"] - row["first_token_ts"]) / (row["output_toks"] - 1)
                for row in rows
            ],
            "e2e": [row["last_token_ts"] - row["queued_ts"] for row in rows],
        }
        for latency in latencies:
            ratio = run.value(f"serve.{latency}.mean") / 1e3 / statistics.mean(seconds[latency])
            self.assertAlmostEqual(ratio, 1, delta=tolerance, msg=latency)
        self.assertEqual(run.value("simulate.guesses"), 0)

    def test_the_rtx_4090_run_with_nothing_fitted(self):
        self.assert_predicted("rtx4090-llama-3.1-8b", ["ttft", "tpot", "e2e"], 0.03)

    def test_the_run_on_two_tensor_ranks(self):
        self.assert_predicted("rtxpro6000-qwen3-32b-tp2", ["tpot", "e2e"], 0.07)


if __name__ == "__main__":
    unittest.main()
