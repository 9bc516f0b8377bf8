"""assay diff: equivalence of environments, and figures that moved."""

import unittest

from stored import StoredTest, h100_environment, measurement, record

REFERENCE = """\
environment:
  gpus: 8
  gpu_model: NVIDIA H100*
  rails: 8
  rail_gbps: 400
  driver: 550.*
  cuda: 12.4
  nccl: 2.21.5
"""


class DiffTest(StoredTest):
    def diff(self, first, second, *words, status=None):
        """Each side is a result, the text of a spec, or a path."""
        paths = []
        for side, given in zip("ab", (first, second), strict=True):
            name = f"{side}{self.run_count}"
            if isinstance(given, dict):
                given = self.store(name, given)
            paths.append(self.write(f"{name}.yaml", given) if isinstance(given, str) else given)
        return self.assay("diff", *paths, *words, status=status)

    def items(self, run, state):
        rows = run.result["environment"]["comparison"]["items"]
        return {row["item"]: (row["a"], row["b"]) for row in rows if row["state"] == state}


class Environments(DiffTest):
    def test_twins_are_equivalent_whatever_their_names_and_serial_numbers(self):
        twin = record(["node2"])
        twin["environment"]["numa"][0]["memory_gib"] = 1006.9
        run = self.diff(record(["node1"]), twin, status=0)
        self.assertEqual(self.items(run, "different") | self.items(run, "unknown"), {})
        self.assertEqual(self.items(run, "same")["rails"], ("8", "8"))
        self.assertIn("Equivalent:", run.stdout)

    def test_each_difference_is_named_with_both_values(self):
        other = record(["node2"], environment=h100_environment("node2", 4, "535.104.05"))
        other["environment"]["gpus"][3]["vbios"] = "96.00.99.00.01"
        other["environment"]["nccl"]["variables"]["NCCL_ALGO"] = "Ring"
        other["environment"]["numa"][1]["memory_gib"] = 944.7  # one module of 32 is gone
        run = self.diff(record(), other, status=1)
        expected = {
            "rails": ("8", "4"),
            "rdma_ports": ("9", "5"),
            "driver": ("550.54.15", "535.104.05"),
            "gpu_vbios": ("96.00.74.00.01", "96.00.74.00.01, 96.00.99.00.01"),
            "nccl_variables.NCCL_ALGO": ("unset", "Ring"),
            "memory_gib": ("2015", "1952"),
        }
        self.assertEqual(self.items(run, "different"), expected)
        self.assertEqual(run.value("items.different"), len(expected))
        self.assert_fits_a_screen(run.stdout)

    def test_what_one_run_does_not_know_leaves_it_incomplete(self):
        other = record()
        del other["environment"]["system"]["bios"]
        run = self.diff(record(), other, status=3)
        self.assertEqual(self.items(run, "unknown"), {"bios": ("1.2", "unknown")})

    def test_what_neither_run_knows_is_not_the_same(self):
        both = record()
        del both["environment"]["system"]["bios"]
        run = self.diff(both, both, status=0)
        self.assertEqual(run.gates_with("warn"), {("environment.bios", "a0 (A) against b0 (B)")})
        self.assertNotIn("bios", self.items(run, "same"))

    def test_runs_without_an_inventory_are_not_known_to_be_equivalent(self):
        run = self.diff(record(environment={}), record(environment={}), status=3)
        self.assertEqual(self.items(run, "same"), {})

    def test_gpus_that_the_driver_does_not_show_are_unknown_and_not_none(self):
        broken = record()
        broken["environment"]["gpus"] = []
        self.assertIn("gpus", self.items(self.diff(broken, broken, status=3), "unknown"))

    def test_a_real_run_on_a_cpu_is_equivalent_to_itself(self):
        folder = self.accept_on_cpu("--only", "inventory").folder
        run = self.diff(folder, folder)
        self.assertEqual(self.items(run, "different"), {})
        self.assertIn("kernel", self.items(run, "same"))

    def test_what_nccl_used_is_compared(self):
        first, second = record(), record()
        first["environment"]["nccl_used"] = {"transport": "IB"}
        second["environment"]["nccl_used"] = {"ring": {"transport": "Socket"}}
        run = self.diff(first, second, status=1)
        self.assertEqual(self.items(run, "different"), {"nccl_used.transport": ("IB", "Socket")})

    def test_an_altered_run_is_refused(self):
        altered = self.store("altered", record(), {"log.txt": "one"})
        (altered / "log.txt").write_text("two")
        self.assert_refused(self.diff(record(), altered), "differs from its checksums")


class Fleets(DiffTest):
    def fleet_with_odd_node(self, odd):
        fleet = record([f"node{number}" for number in range(1, 9)])
        fleet["environment"]["nodes"][odd]["software"]["nvidia_driver"] = "535.1"
        return fleet

    def test_a_uniform_fleet_equals_one_node_like_it(self):
        self.diff(record(["golden"]), record(["node1", "node2", "node3"]), status=0)

    def test_the_odd_node_of_a_fleet_is_named(self):
        run = self.diff(record(["golden"]), self.fleet_with_odd_node("node3"), status=1)
        self.assertEqual(
            self.items(run, "different"),
            {"driver": ("550.54.15", "550.54.15 on 7 nodes; 535.1 on node3")},
        )

    def test_mixed_fleets_are_the_same_only_host_by_host(self):
        self.diff(self.fleet_with_odd_node("node3"), self.fleet_with_odd_node("node3"), status=0)
        self.diff(self.fleet_with_odd_node("node3"), self.fleet_with_odd_node("node4"), status=1)

    def test_in_a_merged_run_an_inventory_stands_in_for_a_log_of_the_same_host(self):
        runs = [
            self.store("inventory", record(["node1"])),
            self.store("log", record(["node1"], environment={})),
        ]
        self.diff(record(), self.assay("report", *runs).folder, status=0)
        runs.append(self.store("stranger", record(["node2"], environment={})))
        run = self.diff(record(), self.assay("report", *runs).folder, status=3)
        self.assertEqual(self.items(run, "unknown")["gpus"], ("8", "8 on node1; unknown on node2"))


class References(DiffTest):
    def test_patterns_match_and_what_is_not_stated_stays_unknown(self):
        for run in (
            self.diff(REFERENCE, record(), status=0),
            self.diff(record(), REFERENCE, status=0),
        ):
            self.assertEqual(len(self.items(run, "same")), 7)
            self.assertIn("kernel", self.items(run, "unknown"))

    def test_half_the_rails_are_not_equivalent(self):
        run = self.diff(REFERENCE, record(environment=h100_environment("node1", 4)), status=1)
        self.assertEqual(self.items(run, "different"), {"rails": ("8", "4")})

    def test_silence_about_the_rails_is_incomplete(self):
        for line in "", "  rails: unknown\n", "  rails: null\n":
            run = self.diff(REFERENCE.replace("  rails: 8\n", line), record(), status=3)
            self.assertEqual(run.gate("environment.rails")["verdict"], "incomplete")

    def test_a_pattern_must_match_every_gpu(self):
        mixed = record()
        mixed["environment"]["gpus"][7]["model"] = "NVIDIA H200"
        self.assertIn("gpu_model", self.items(self.diff(REFERENCE, mixed, status=1), "different"))

    def test_versions_are_not_compared_as_numbers(self):
        self.diff(REFERENCE.replace("12.4", "12.40"), record(), status=1)

    def test_a_list_of_variables_is_complete(self):
        run = self.diff(REFERENCE + "  nccl_variables: {NCCL_ALGO: Tree}\n", record(), status=1)
        self.assertEqual(
            self.items(run, "different"),
            {
                "nccl_variables.NCCL_ALGO": ("Tree", "unset"),
                "nccl_variables.NCCL_IB_HCA": ("unset", "mlx5"),
            },
        )

    def test_mistakes_are_refused_with_their_line(self):
        for spec, parts in [
            (REFERENCE + "  kernal: 6.8\n", [".yaml:9", "did you mean 'kernel'"]),
            (REFERENCE + "  kernel:\n", [".yaml:9", "needs a value"]),
            (REFERENCE + "  modules: loaded\n", [".yaml:9", "name: value"]),
            ("counts: {gpus: 8}\n", ["describes no environment"]),
        ]:
            run = self.diff(spec, record())
            self.assert_refused(run, *parts)
            self.assertFalse(run.folder.exists())


class Figures(DiffTest):
    def run_of(self, host, samples):
        figure = measurement("gemm.bf16.sustained", f"{host}/gpu0", samples[1], samples=samples)
        return record([host], measurements=[figure])

    def change(self, first, second, *words):
        run = self.diff(self.run_of("node1", first), self.run_of("node2", second), *words, status=0)
        return run.gate("change.gemm.bf16.sustained", "gpu0")

    def test_a_change_beyond_steady_samples_is_reported(self):
        change = self.change([699, 700, 701], [664, 665, 666])
        self.assertEqual((change["verdict"], change["value"]), ("warn", -35))
        self.assertIn("fell 5.0%, from 700 to 665 TFLOP/s", change["reason"])

    def test_the_same_change_within_scattered_samples_is_noise(self):
        change = self.change([690, 700, 710], [655, 665, 675])
        self.assertEqual(change["verdict"], "pass")
        self.assertAlmostEqual(change["max"], 3 * 1.4826 * 10 * 2**0.5)

    def test_the_floor_holds_however_steady_the_samples(self):
        self.assertEqual(self.change([700] * 3, [693] * 3)["verdict"], "pass")
        self.assertEqual(self.change([700] * 3, [693] * 3, "--floor", "0.5")["verdict"], "warn")
        self.assert_refused(self.diff(record(), record(), "--floor", "much"), "--floor")

    def test_a_label_matches_whether_or_not_it_has_a_decimal_point(self):
        sides = [
            record(measurements=[measurement("speed", "node1", value, labels={"size": size})])
            for value, size in ((700, 1024), (500, 1024.0))
        ]
        self.assertEqual(self.diff(*sides).gate("change.speed")["value"], -200)

    def test_the_same_hosts_are_compared_one_by_one_and_the_rest_is_counted(self):
        hosts = ["node1", "node2", "node3"]
        before = [measurement("speed", f"{host}/gpu0", 700) for host in hosts]
        after = [measurement("speed", "node1/gpu0", 700), measurement("speed", "node2/gpu0", 500)]
        run = self.diff(record(hosts, measurements=before), record(hosts, measurements=after))
        self.assertEqual(run.gate("change.speed", "node1/gpu0")["verdict"], "pass")
        self.assertEqual(run.gate("change.speed", "node2/gpu0")["verdict"], "warn")
        self.assertIn("1 of 2 figures moved", run.result["notes"][0])
        self.assertIn("1 more are on one side only", run.result["notes"][0])


if __name__ == "__main__":
    unittest.main()
