"""What NVML and the kernel log say of an 8-GPU node, and the verdicts that follow.

gpu_node.py says which answers are recorded and which derived. Every fault here is derived.
"""

import unittest

from gpu_node import (
    EVENTS,
    HOST,
    HW_SLOWDOWN,
    HW_THERMAL,
    LOST,
    NO_PERMISSION,
    NOT_SUPPORTED,
    POWER_BRAKE,
    RESET_REQUIRED,
    SW_THERMAL,
    GpuNodeTest,
    Node,
    link_states,
    recorded_gpu,
)

GPUS = [f"gpu{index}" for index in range(8)]
ECC_CORRECTABLE, ECC_UNCORRECTABLE = "FieldValues:3", "FieldValues:4"
LIFETIME_CORRECTABLE, LIFETIME_UNCORRECTABLE = "FieldValues:5", "FieldValues:6"
REPLAYS = "FieldValues:94"
UNKNOWN_ERROR = {"code": 999}
NO_LINKS = dict.fromkeys(link_states(0), NOT_SUPPORTED)


def on(subject, *names):
    return [(name, subject) for name in names]


def on_all(*names):
    return [(name, gpu) for name in names for gpu in GPUS]


class NvLinkTest(GpuNodeTest):
    def test_dead_links_fail_the_gpus_that_have_them(self):
        node = Node()
        node.answer(2, link_states(17))
        node.answer(5, link_states(0))
        node.answer_once_loaded(6, link_states(16))
        run = self.accept(node)
        faulty = ["gpu2", "gpu5", "gpu6"]
        self.assert_findings(
            run,
            fail=[(name, gpu) for name in ("nvlink.active", "nvlink.missing") for gpu in faulty],
            warn=[("nvlink.inactive", gpu) for gpu in faulty],
        )
        self.assertEqual([run.value("nvlink.active", gpu) for gpu in faulty], [17, 0, 16])

    def test_not_supported_fails_beside_other_gpus(self):
        node = Node()
        for gpu in range(8):
            node.answer(gpu, {**NO_LINKS, "GpuFabricInfoV": NOT_SUPPORTED})
        self.assert_findings(self.accept(node), fail=on_all("nvlink.active"))

    def test_not_supported_fails_even_if_one_of_eight_is_chosen(self):
        node = Node()
        node.answer(3, {**NO_LINKS, "GpuFabricInfoV": NOT_SUPPORTED})
        self.assert_findings(
            self.accept(node, "--device", "cuda:3"),
            fail=on("gpu3", "nvlink.active"),
            warn=on(HOST, "accelerators.untested"),
        )

    def test_not_supported_is_not_applicable_to_the_recorded_lone_gpu(self):
        run = self.accept(Node(recorded_gpu()))
        self.assert_findings(run)
        self.assertEqual(run.gate("nvlink.active")["verdict"], "not_applicable")
        self.assertEqual(run.value("gpu.memory_temperature"), 47)

    def test_a_card_without_a_spec_is_held_to_its_neighbours(self):
        node = Node()
        node.make_unknown_card()
        node.answer(4, link_states(12))
        run = self.accept(node)
        self.assert_findings(
            run, fail=on("gpu4", "nvlink.missing"), warn=on("gpu4", "nvlink.inactive")
        )
        self.assertEqual(run.value("nvlink.missing", "gpu4"), 6)

    def test_a_card_without_a_spec_needs_links_to_reach_its_switches(self):
        node = Node()
        node.make_unknown_card()
        for gpu in range(8):
            node.answer(gpu, NO_LINKS)
        self.assert_findings(self.accept(node), fail=on_all("nvlink.missing"))

    def test_cards_without_nvlink_pass(self):
        node = Node()
        node.make_unknown_card()
        for gpu in range(8):
            node.answer(gpu, {**NO_LINKS, "GpuFabricInfoV": {"state": 0, "status": 0}})
        self.assert_findings(self.accept(node))

    def test_link_counters_are_summed_and_judged_by_their_change(self):
        node = Node()
        node.answer(0, {"FieldValues:162:3": 40, "FieldValues:163:3": 900})
        node.answer_once_loaded(1, {"FieldValues:162:0": 1, "FieldValues:162:17": 2})
        node.answer_once_loaded(2, {"FieldValues:163:9": 5})
        node.answer(3, {"FieldValues:162:0": NOT_SUPPORTED, "FieldValues:215:0": 0})
        node.answer_once_loaded(3, {"FieldValues:215:0": 1})
        node.answer(4, {"FieldValues:162:5": UNKNOWN_ERROR})
        node.answer(5, {"FieldValues:162:20": UNKNOWN_ERROR})  # a link that the card lacks
        run = self.accept(node)
        self.assert_findings(
            run,
            fail=on("gpu1", "nvlink.recoveries.new") + on("gpu3", "nvlink.recoveries.new"),
            warn=on("gpu2", "nvlink.errors.new"),
            incomplete=on("gpu4", "nvlink.recoveries.new"),
        )
        self.assertEqual(run.value("nvlink.recoveries.new", "gpu1"), 3)

    def test_fabric_must_be_completed_successful_and_healthy(self):
        node = Node()
        node.answer(1, {"GpuFabricInfoV": {"state": 3, "status": 999}})
        node.answer(2, {"GpuFabricInfoV": {"state": 2, "status": 0}})
        node.answer(3, {"GpuFabricInfoV": {"state": 3, "status": 0, "health": 1}})
        node.answer(4, {"GpuFabricInfoV": {"state": 3, "status": 0, "health": 0x1AA}})
        node.answer(6, {"GpuFabricInfoV": {"state": 3, "status": 0, "health": 0x19A}})  # a route
        node.answer(7, {"GpuFabricInfoV": {"state": 3, "status": 0, "health": 0x5AA}})  # few links
        node.answer(5, {"GpuFabricInfoV": NO_PERMISSION})
        self.assert_findings(
            self.accept(node),
            fail=[("nvlink.fabric_ready", f"gpu{index}") for index in (1, 2, 3, 6, 7)],
            incomplete=on("gpu5", "nvlink.fabric_ready"),
        )

    def test_an_old_driver_is_asked_by_its_older_calls(self):
        node = Node()
        node.library = "old_nvml"
        node.answer(1, {"GpuFabricInfoV": {"state": 3, "status": 999}})
        node.answer(2, {EVENTS: HW_SLOWDOWN}, acts=["before"])
        run = self.accept(node)
        self.assert_findings(
            run, fail=on("gpu1", "nvlink.fabric_ready") + on("gpu2", "clock_event.hw_slowdown")
        )
        self.assertEqual(run.value("gpu.temperature", "gpu0"), 37)

    def test_slowdowns_are_counted_in_the_fields_of_the_drivers_own_header(self):
        for driver, counter, other in (("575.57.08", 252, 270), ("580.105.08", 270, 252)):
            node = Node()
            for recording in node.acts.values():
                recording["driver"] = driver
            for gpu, field in enumerate((counter, other)):
                node.answer(gpu, {f"FieldValues:{field}": {"per_second": 1e8}})
            run = self.accept(node, only="health")
            self.assert_findings(run, fail=on("gpu0", "clock_event.hw_thermal"))


class MemoryHealthTest(GpuNodeTest):
    def test_new_errors_count_and_old_ones_only_warn(self):
        node = Node()
        node.answer(0, {ECC_CORRECTABLE: 5000, LIFETIME_UNCORRECTABLE: 7, "FieldValues:143": 2})
        node.answer(1, {ECC_UNCORRECTABLE: 2})
        node.answer(2, {ECC_UNCORRECTABLE: 2})
        node.answer_once_loaded(2, {ECC_UNCORRECTABLE: 5})
        node.answer_once_loaded(3, {ECC_CORRECTABLE: 1})
        run = self.accept(node)
        self.assert_findings(
            run,
            fail=on("gpu2", "ecc.uncorrectable.new"),
            warn=on("gpu1", "ecc.uncorrectable.earlier")
            + on("gpu2", "ecc.uncorrectable.earlier")
            + on("gpu3", "ecc.correctable.new"),
        )
        self.assertEqual(run.value("ecc.uncorrectable.new", "gpu2"), 3)

    def test_errors_are_found_though_the_driver_unloads_between_checks(self):
        node = Node()
        node.answer(6, {"PersistenceMode": 0, LIFETIME_CORRECTABLE: 10})
        node.answer(6, {ECC_UNCORRECTABLE: 1, ECC_CORRECTABLE: 4}, acts=["during"])
        node.answer_once_loaded(6, {LIFETIME_UNCORRECTABLE: 1, LIFETIME_CORRECTABLE: 14})
        self.assert_findings(
            self.accept(node),
            fail=on("gpu6", "ecc.uncorrectable.new"),
            warn=on("gpu6", "ecc.correctable.new", "gpu.persistence_enabled"),
        )

    def test_a_counter_that_fell_or_cannot_be_read_is_no_pass(self):
        node = Node()
        node.answer(1, {REPLAYS: 30}, acts=["before"])
        node.answer(2, {"FieldValues:144": NO_PERMISSION})
        node.answer(3, {ECC_CORRECTABLE: NOT_SUPPORTED})
        self.assert_findings(
            self.accept(node),
            incomplete=on("gpu1", "pcie.replays.new")
            + on("gpu2", "remap.pending")
            + on("gpu3", "ecc.correctable.new"),
        )

    def test_errors_of_the_hosts_memory_are_judged_by_their_change(self):
        node = Node()
        controller = "sys/devices/system/edac/mc/mc0"
        for act, count in {"before": "5", "during": "5", "after": "7"}.items():
            node.changing_files[act][f"{controller}/ue_count"] = count
        node.files[f"{controller}/ce_count"] = "900"
        run = self.accept(node)
        self.assert_findings(run, fail=on(HOST, "host.ecc.uncorrectable.new"))
        self.assertEqual(run.value("host.ecc.uncorrectable.new"), 2)

    def test_remapping_and_ecc_mode(self):
        node = Node()
        node.answer(0, {"FieldValues:144": 1})
        node.answer(1, {"FieldValues:145": 1})
        node.answer_once_loaded(2, {"FieldValues:143": 1})
        node.answer(3, {"EccMode": 0})
        self.assert_findings(
            self.accept(node),
            fail=on("gpu0", "remap.pending")
            + on("gpu1", "remap.failed")
            + on("gpu2", "remap.uncorrectable.new")
            + on("gpu3", "ecc.enabled"),
        )


class PcieTest(GpuNodeTest):
    def test_the_link_is_judged_under_load(self):
        node = Node()
        node.answer(0, {"CurrPcieLinkGeneration": 1}, acts=["before", "after"])
        node.answer(1, {"CurrPcieLinkWidth": 8})
        node.answer(2, {"CurrPcieLinkGeneration": 3}, acts=["during"])
        self.assert_findings(
            self.accept(node, only="health"),
            fail=on("gpu1", "pcie.width") + on("gpu2", "pcie.generation"),
        )

    def test_a_slot_too_narrow_for_the_card_is_unreachable(self):
        node = Node()
        node.answer(1, {"CurrPcieLinkWidth": 8, "MaxPcieLinkWidth": 8})
        run = self.accept(node, only="health", status=1)
        self.assertEqual(run.gates_with("unreachable"), {("pcie.width", "gpu1")})

    def test_more_than_eighty_new_replays_fail(self):
        node = Node()
        node.answer(0, {REPLAYS: 100000})
        node.answer_once_loaded(1, {REPLAYS: 80})
        node.answer_once_loaded(2, {REPLAYS: 81})
        self.assert_findings(self.accept(node), fail=on("gpu2", "pcie.replays.new"))


class ClockEventTest(GpuNodeTest):
    def test_the_software_power_cap_is_normal_unless_a_spec_limits_it(self):
        run = self.accept(Node())
        self.assert_findings(run)
        self.assertGreater(run.value("stress.clock_event.sw_power_cap", "gpu0"), 0)
        strict = self.write(
            "strict.yaml", "thresholds: {stress.clock_event.sw_power_cap: {max: 0}}"
        )
        self.assert_findings(
            self.assay("judge", run.folder, "--spec", strict),
            fail=on_all("stress.clock_event.sw_power_cap"),
        )

    def test_hardware_events_under_load_fail_and_software_thermal_warns(self):
        node = Node()
        node.answer(1, {EVENTS: HW_SLOWDOWN | POWER_BRAKE}, acts=["during"])
        node.answer(2, {EVENTS: HW_THERMAL}, acts=["during"])
        node.answer(3, {EVENTS: SW_THERMAL}, acts=["during"])
        self.assert_findings(
            self.accept(node),
            fail=on("gpu1", "stress.clock_event.hw_slowdown", "stress.clock_event.hw_power_brake")
            + on("gpu2", "stress.clock_event.hw_thermal"),
            warn=on("gpu3", "stress.clock_event.sw_thermal"),
        )

    def test_a_brake_too_brief_to_poll_is_found_by_its_counter(self):
        node = Node()
        node.answer(0, {"FieldValues:271": 9_000_000_000})
        node.answer_once_loaded(7, {"FieldValues:271": {"per_second": 1e6}})
        self.assert_findings(
            self.accept(node),
            fail=on("gpu7", "clock_event.hw_power_brake", "stress.clock_event.hw_power_brake"),
        )

    def test_a_burn_that_draws_little_power_fails(self):
        node = Node()
        node.answer(4, {"PowerUsage": 524000}, acts=["during"])
        node.answer(5, {"PowerUsage": 526000}, acts=["during"])
        node.answer(6, {"EnforcedPowerLimit": 500000})
        self.assert_findings(
            self.accept(node), fail=on("gpu4", "stress.power"), warn=on("gpu6", "gpu.power_limit")
        )


class StateTest(GpuNodeTest):
    def test_foreign_processes_mig_and_recovery_actions_fail(self):
        node = Node()
        node.answer(0, {"ComputeRunningProcesses_v3": [[4242, 3 << 30]]}, acts=["before"])
        node.answer(1, {"ComputeRunningProcesses_v3": [[1, 0]] * 100}, acts=["before"])
        node.answer(2, {"MigMode": 1})
        node.answer(3, {"FieldValues:230": 2})
        run = self.accept(node, only="health")
        self.assert_findings(
            run,
            fail=on("gpu0", "gpu.foreign_processes")
            + on("gpu1", "gpu.foreign_processes")
            + on("gpu2", "gpu.mig_enabled")
            + on("gpu3", "gpu.recovery_action"),
        )
        self.assertIn("pid 4242 (3072 MiB)", run.gate("gpu.foreign_processes", "gpu0")["reason"])

    def test_a_gpu_lost_under_load_fails_and_the_others_are_still_measured(self):
        node = Node()
        node.answer_once_loaded(3, {"Handle": LOST})
        node.model(3, lost=True)
        node.log("NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus.", acts=["after"])
        run = self.accept(node, status=1)
        self.assertEqual(run.gates_with("fail"), {("gpu.lost", "gpu3"), ("xid.new", "gpu3")})
        self.assertIn("node1/gpu3: the GPU is gone", run.gate("check.stress")["reason"])
        self.assertEqual(len(run.select("measurements", "gemm.bf16.stress")), 7)

    def test_a_gpu_that_leaves_the_list_is_blamed_and_not_the_one_that_takes_its_number(self):
        node = Node()
        node.answer(4, {REPLAYS: 500})
        del node.acts["after"]["gpus"][3]
        run = self.accept(node, status=1)
        self.assertEqual(run.gates_with("fail"), {("gpu.lost", "gpu3")})
        self.assertEqual(run.value("pcie.replays.new", "gpu4"), 0)

    def test_a_check_never_tests_one_gpu_under_the_name_of_another(self):
        node = Node()
        for act in ("during", "after"):
            del node.acts[act]["gpus"][3]
        run = self.accept(node, only="memory,stress", status=3)
        self.assertIn("gpu3: its number now means 0000:9a:00.0", run.gate("check.stress")["reason"])
        self.assertEqual(run.select("measurements", "stress.errors", "gpu3"), [])

    def test_readings_stay_with_their_gpu_when_only_nvmls_numbers_move(self):
        self.environment["CUDA_VISIBLE_DEVICES"] = "1,2,3,4,5,6,7"
        node = Node()
        node.model(0, hidden=True)
        node.answer(2, {"Temperature:0": 71, "CurrPcieLinkWidth": 8}, acts=["during"])
        for act in ("during", "after"):
            del node.acts[act]["gpus"][0]
        run = self.accept(node, only="memory,stress,health", status=1)
        self.assertEqual(run.gates_with("fail"), {("pcie.width", "gpu2")})
        self.assertEqual([run.value("stress.temperature", gpu) for gpu in GPUS[1:3]], [68, 71])

    def test_any_answer_that_asks_for_a_reset_counts_as_lost(self):
        node = Node()
        node.make_unknown_card()
        node.answer_once_loaded(1, {ECC_UNCORRECTABLE: RESET_REQUIRED})
        node.answer_once_loaded(2, {"FieldValues:215:7": LOST, "FieldValues:162:7": LOST})
        run = self.accept(node, status=1)
        self.assertEqual(run.gates_with("fail"), {("gpu.lost", "gpu1"), ("gpu.lost", "gpu2")})


class KernelLogTest(GpuNodeTest):
    def test_xids_are_judged_by_code_and_age(self):
        node = Node()
        fault = "NVRM: Xid (PCI:0000:{}:00): 31, pid=7, MMU Fault"
        node.log(fault.format("18"))
        node.log(fault.format("2a"))
        node.log(fault.format("2a"), acts=["after"])
        node.log("NVRM: Xid (PCI:0000:3a:00): 48, An uncorrectable double bit error")
        node.log("NVRM: Xid (PCI:0000:9a:00): 43, pid=7, Ch 00000008", acts=["after"])
        node.log("NVRM: Xid (PCI:0000:ff:00): 999, of a GPU that is not under test")
        self.assert_findings(
            self.accept(node),
            fail=on("gpu1", "xid.new") + on("gpu2", "xid.earlier") + on(HOST, "xid.earlier"),
            warn=on("gpu0", "xid.earlier") + on("gpu1", "xid.earlier") + on("gpu4", "xid.new"),
        )

    def test_a_new_xid_is_found_after_the_ring_buffer_dropped_an_old_one(self):
        node = Node()
        node.log("[1.0] NVRM: Xid (PCI:0000:18:00): 13, Graphics Exception", acts=["before"])
        node.log("[9.0] NVRM: Xid (PCI:0000:18:00): 13, Graphics Exception", acts=["after"])
        self.assert_findings(
            self.accept(node), fail=on("gpu0", "xid.new"), warn=on("gpu0", "xid.earlier")
        )

    def test_a_switch_error_fails_only_if_it_is_fatal(self):
        node = Node()
        node.log("nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32")
        node.log("nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 20034, Severity 1", acts=["after"])
        node.log("nvidia-nvswitch0: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 3", acts=["after"])
        self.assert_findings(
            self.accept(node), fail=on(HOST, "sxid.new"), warn=on(HOST, "sxid.earlier")
        )


if __name__ == "__main__":
    unittest.main()
