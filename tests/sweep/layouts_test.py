"""`assay sweep --plan --gpus N`, held against arithmetic by hand and against real ranks."""

import json
import unittest

from ranks import OnRanks
from sweeping import SweepTest, points_of, recommendation_of

PARAMETERS = 8_190_735_360  # of Qwen3-8B, by its model card's shapes
MODEL = ["--preset", "qwen3-8b", "--max-length", "4096"]
DATA_PARALLEL = "tp=1,cp=1,fsdp=1"
GIB = 1 << 30


class LayoutTest(OnRanks, SweepTest):
    def plan(self, *words, gpus=16, status=0):
        return self.assay("sweep", "--plan", "--gpus", gpus, *words, status=status)

    def fabric_run(self, **busbw_by_subject):
        subjects = {"a": "node", "b": "node", "a+b": "group"}
        measurements = [
            {
                "name": "nccl.all_reduce.busbw",
                "subject": subject.replace("_", "+"),
                "labels": {"nodes": len(subject.split("_")), "gpus_per_node": 8, "size": GIB},
                "value": busbw,
                "unit": "GB/s",
            }
            for subject, busbw in busbw_by_subject.items()
        ]
        result = {
            "schema": 1,
            "command": ["assay", "fabric"],
            "verdict": "pass",
            "subjects": [{"name": name, "kind": kind} for name, kind in subjects.items()],
            "measurements": measurements,
        }
        return self.write(f"fabric{self.run_count}/result.json", json.dumps(result)).parent

    def test_layouts_are_ranked_and_labelled_as_predictions(self):
        run = self.plan(*MODEL, gpus=64)
        names = points_of(run, "layout")
        fits = [run.value("sweep.fits", name) for name in names]
        self.assertEqual(fits, sorted(fits, reverse=True))
        times = run.select("measurements", "sweep.predicted.step_time")
        self.assertEqual([item["value"] for item in times], sorted(item["value"] for item in times))
        self.assertEqual({item["origin"] for item in times}, {"simulated"})
        self.assertEqual(recommendation_of(run)[0], names[0])
        self.assertIn("PREDICTION", run.stdout)
        self.assertNotIn("tp=16,cp=1,fsdp=1", names)  # it has 8 key heads

        self.assertEqual(run.value("sweep.fits", DATA_PARALLEL), 0)
        memory = [run.value("sweep.planned_memory", f"tp=1,cp=1,fsdp={n}") for n in (8, 16)]
        saved_gib = 18 * PARAMETERS * (1 / 8 - 1 / 16) / GIB
        self.assertAlmostEqual((memory[0] - memory[1]) / saved_gib, 1, delta=0.01)

        # Shards and replicas have a communicator each.
        (plan,) = run.select("measurements", "sweep.planned_memory", "tp=1,cp=1,fsdp=8")
        self.assertIn(f"context {(700 + 2 * 450) / 1024:.3g}", plan["detail"])

    def test_time_follows_the_card_and_the_measured_bandwidth(self):
        model = [*MODEL, "--memory", "200GiB"]
        run = self.plan(*model, "--fabric", self.fabric_run(a=400, a_b=50), "--mfu", "40")
        sent_gb = 2 * 15 / 16 * 4 * PARAMETERS / 1e9
        figures = {
            name: run.value(f"sweep.predicted.{name}", DATA_PARALLEL)
            for name in ("sent", "communication", "compute", "exposed", "step_time")
        }
        in_products = PARAMETERS - 151_936 * 4096
        flops = 6 * in_products * 4096 + 36 * 12 * 4096 * (4096 * 4097 / 2)
        compute_s = flops / (0.4 * 989e12)
        exposed_s = sent_gb / 50 - 2 / 3 * compute_s
        expected = [sent_gb, sent_gb / 50, compute_s, exposed_s, compute_s + exposed_s]
        for (name, value), wanted in zip(figures.items(), expected, strict=True):
            self.assertAlmostEqual(value / wanted, 1, delta=0.01, msg=name)

    def test_slow_rails_keep_the_shards_inside_a_node(self):
        spec = self.write("site.yaml", "extends: a100-sxm\nfabric: {rails: 1, rail_gbps: 10}\n")
        run = self.plan(*MODEL, "--spec", spec, "--batches", "256")
        layout = dict(part.split("=") for part in recommendation_of(run)[0].split(","))
        self.assertLessEqual(int(layout["tp"]) * int(layout["fsdp"]), 8)
        self.assertIn("a100-sxm", run.stdout)

    def test_a_run_with_no_collective_is_refused(self):
        run = self.plan(*MODEL, "--fabric", self.fabric_run(), status=2)
        self.assert_refused(run, "no bandwidth of a collective")

    def test_the_recommended_command_runs_on_that_many_ranks(self):
        run = self.plan("--preset", "tiny", "--max-length", "32", "--batches", "1", gpus=2)
        self.on_ranks(2)
        real = self.assay(*recommendation_of(run)[1], "--device", "cpu", "--no-save", status=0)
        self.assertEqual(real.value("train.tokens"), 20 * 32)


if __name__ == "__main__":
    unittest.main()
