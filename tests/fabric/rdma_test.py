"""RDMA in a node and across nodes, against a stand-in for perftest, with no RDMA hardware."""

import unittest

from cluster import ClusterTest, Host, hosts, port, ports, rows_of

FIGURES = ["write.bandwidth", "read.bandwidth", "write.latency", "read.latency"]


class RdmaTest(ClusterTest):
    def loop_back(self, files, status, level="standard"):
        self.environment["PERFTEST_HOST"] = "node1"
        words = ["accept", "--level", level, "--only", "rdma", "--device", "cpu"]
        return self.assay(*words, "--sysroot", self.sysroot_of(Host("node1", files)), status=status)

    def test_each_active_port_is_tested_and_held_to_its_rate(self):
        self.install_perftest(gbps={"node1/mlx5_1": 200, "node1/mlx5_3": 190})
        run = self.loop_back(ports(2) | port(2, is_up=False) | port(3, gbps=200), 1)
        values = [run.value(f"rdma.{name}", "mlx5_0:1") for name in FIGURES]
        self.assertEqual(values, [390, 390, 1.95, 1.95])
        slow = {(f"rdma.{verb}.bandwidth", "mlx5_1:1") for verb in ("write", "read")}
        self.assertEqual(run.gates_with("fail"), slow)
        self.assertEqual(
            {call.split()[3] for call in self.perftest_calls()}, {"mlx5_0", "mlx5_1", "mlx5_3"}
        )

    def test_real_logs_give_their_figures(self):
        folder = self.shared("acceptance/perftest")
        logs = {
            "ib_write_bw": "ib_write_bw_cpu_freq_warning_gbsec.log",
            "ib_read_bw": "ib_read_bw_all_sizes_gbsec.log",
            "ib_read_lat": "ib_read_lat.log",
        }
        self.install_perftest(logs={name: str(folder / log) for name, log in logs.items()})
        run = self.loop_back(port(0, gbps=100), 0)
        self.assertEqual(run.value("rdma.write.bandwidth"), 92.40)
        self.assertEqual(
            (run.value("rdma.read.bandwidth"), run.value("rdma.read.latency")), (197.48, 5.5)
        )

    def test_a_real_log_that_fails_after_its_figure_is_no_pass(self):
        log = self.shared("acceptance/perftest/ib_write_bw_failed_roce.log")
        self.install_perftest(logs={"ib_write_bw": str(log)})
        self.assertEqual(
            self.loop_back(port(0), 3).select("measurements", "rdma.write.bandwidth"), []
        )

    def test_one_broken_port_does_not_keep_the_others_from_being_tested(self):
        self.install_perftest(broken=["node1/mlx5_0"])
        run = self.loop_back(ports(2), 3, level="quick")
        self.assertIn(
            "mlx5_0:1: perftest failed, saying last: Failed to modify",
            run.gate("check.rdma")["reason"],
        )
        self.assertEqual(run.value("rdma.write.bandwidth", "mlx5_1:1"), 390)

    def test_the_gid_is_the_one_that_nccl_would_use(self):
        self.install_perftest()
        self.loop_back(port(0) | {"etc/nccl.conf": "NCCL_IB_GID_INDEX=3\n"}, 0, level="quick")
        self.assertEqual([" -x 3" in call for call in self.perftest_calls()], [True, True])

    def test_ports_without_perftest_are_no_pass(self):
        self.environment["PATH"] = str(self.folder)
        self.assertIn("install perftest", self.loop_back(port(0), 3).gate("check.rdma")["reason"])

    def counter(self, host, name):
        return str(
            self.folder / f"hosts/{host}/sys/class/infiniband/mlx5_0/ports/1/counters/{name}"
        )

    def test_counters_are_judged_by_their_change(self):
        self.install_perftest(write={self.counter("node1", "link_downed"): "8\n"})
        files = port(0)
        files |= {name: "7\n" for name in files if "counters" in name}
        run = self.loop_back(files, 1, level="quick")
        self.assertEqual((run.value("port.errors.new"), run.value("port.flaps.new")), (0, 1))

    def test_across_nodes_every_port_is_a_client_once_for_every_figure(self):
        self.install_perftest()
        run = self.fabric(hosts(3, ports(2)), "--only", "rdma", status=0)
        self.assertEqual(self.findings(run), {})
        for name in FIGURES[1:]:
            items = run.select("measurements", f"rdma.{name}")
            self.assertEqual((len(items), len({item["subject"] for item in items})), (6, 6))
        self.assertIn(
            "$ ib_read_lat -d mlx5_1", (run.folder / "nodes/node2/logs/rdma.log").read_text()
        )

    def test_a_slow_port_is_named_with_its_rail_and_its_errors(self):
        self.install_perftest(
            gbps={"node2/mlx5_1": 190}, write={self.counter("node4", "symbol_error"): "3\n"}
        )
        run = self.fabric(hosts(4, ports(2)), "--only", "rdma", status=1)
        failed = run.gates_with("fail")
        self.assertEqual({subject for name, subject in failed if name == "node"}, {"node2"})
        self.assertIn("on rail mlx5_1:1", run.gate("node", "node2")["reason"])
        self.assertEqual(run.gate("port.errors.new", "node4/mlx5_0:1")["verdict"], "fail")

    def test_a_port_that_cannot_connect_is_common_to_the_incomplete_pairs(self):
        self.install_perftest(broken=["node3/mlx5_0"])
        run = self.fabric(hosts(4, ports(1)), "--only", "rdma", status=3)
        self.assertEqual({key[1] for key in self.findings(run) if key[0] == "node"}, {"node3"})
        outcomes = [
            row["outcome"] for row in rows_of(run.folder / "pairs.csv") if row["attempt"] == "1"
        ]
        self.assertEqual(sorted(outcomes), ["incomplete"] * 3 + ["measured"] * 3)


if __name__ == "__main__":
    unittest.main()
