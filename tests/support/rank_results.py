"""What a run on several ranks says of them, on any device."""

from declared import undeclared_measurements
from ranks import OnRanks

SMALL = ["--preset", "tiny", "--synthetic", "--max-length", 32, "--batch-tokens", 128, "--no-save"]


def by_rank(run, name, **labels):
    items = run.select("measurements", name)
    chosen = [item for item in items if labels.items() <= item["labels"].items()]
    return [item["value"] for item in sorted(chosen, key=lambda item: item["labels"]["rank"])]


class RankResultCases(OnRanks):
    """For a TrainingTest."""

    def test_the_result_has_the_jobs_figures_and_each_ranks_traffic(self):
        self.on_ranks(2)
        run = self.sft(*SMALL, "--steps", 14)
        self.assertEqual(undeclared_measurements(run.result), set())
        self.assertEqual(run.value("train.tokens", "job"), 14 * 128)
        self.assertAlmostEqual(run.value("train.tokens_per_s") * run.value("train.step_time"), 128)
        self.assertEqual(run.value("train.peak_memory"), max(by_rank(run, "rank.peak_memory")))
        peak = run.value("train.planned_peak_memory", "job")
        self.assertGreater(peak, run.value("train.planned_memory"))
        self.assertIn(
            f"2 ranks with --fsdp 1 --tp 1 --cp 1; each will take up to {peak:.3g} GiB", run.stderr
        )
        self.assertEqual(len(run.select("gates", "rank.slowdown")), 2)

        # Between two ranks, an all-reduce sends each gradient once. Tensors have gaps between them.
        flow = {"axis": "replica", "collective": "all_reduce"}
        sent = by_rank(run, "comm.bytes", **flow)
        self.assertEqual(sent[0], sent[1])
        self.assertGreaterEqual(sent[0], 4 * run.value("model.parameters"))
        self.assertLess(sent[0], 4.04 * run.value("model.parameters"))
        times = [by_rank(run, f"comm.{name}", **flow) for name in ("time", "hidden", "exposed")]
        for whole, hidden, exposed in zip(*times, strict=True):
            self.assertGreater(whole, 0)
            self.assertGreaterEqual(min(hidden, exposed), 0)
            self.assertAlmostEqual(whole, hidden + exposed)

        # No waiting is counted twice, so some of each step is left for the arithmetic.
        self.assertGreater(min(by_rank(run, "rank.busy") + by_rank(run, "rank.host_wait")), 0)

        self.assertEqual(run.stdout.count("Report:"), 1)
        self.assertRegex(run.stdout, r"all_reduce .* replica")
        for row in run.result["environment"]["placement"]:
            self.assertRegex(run.stderr, rf"{row['device']} +{row['rank']} .*{row['cpus']}")
        self.assertEqual([row["rank"] for row in run.result["environment"]["placement"]], [0, 1])
