"""Nodes that train together in `assay accept`, and the placement that a cluster's run reports."""

import unittest

from cluster import ClusterTest, hosts
from declared import undeclared_measurements
from harness import BRIEF, DATA

GROUP = "node1+node2"


class ClusterTrainingTest(ClusterTest):
    def accept(self, *words, status):
        self.start(hosts(2), "accept", *BRIEF, "--device", "cpu", "--only", "training", *words)
        return self.finish(status)

    def verdicts(self, run):
        gates = [gate for gate in run.result["gates"] if gate["subject"] == GROUP]
        return {gate["name"].split(".")[1]: gate["verdict"] for gate in gates}

    def test_sound_nodes_learn_and_agree(self):
        run = self.accept(status=0)
        self.assertEqual(run.one("checks", "cluster_training", GROUP)["status"], "completed")
        names = ("loss_fall", "repeat_errors", "replica_errors")
        self.assertEqual(self.verdicts(run), dict.fromkeys(names, "pass"))
        self.assertIn("2 ranks", run.one("measurements", "cluster_training.tokens_per_s")["detail"])
        self.assertEqual(undeclared_measurements(run.result), set())

    def test_one_node_that_corrupts_spoils_the_whole(self):
        run = self.accept("--inject", "bit-flip", status=1)
        self.assertEqual(self.verdicts(run)["repeat_errors"], "fail")

    def test_fabric_shows_where_each_device_belongs(self):
        cluster = hosts(2, {"hwloc.xml": (DATA / "made_up_hwloc.xml").read_text()})
        run = self.fabric(cluster, "--only", "preflight", device="cpu:0,1")
        self.assertRegex(run.stdout, r"node2/cpu1 +2-3,6-7 +1 +mlx5_3")
        self.assertIn("## Placement", (run.folder / "report.md").read_text())


if __name__ == "__main__":
    unittest.main()
