"""A node with an accelerator that cannot be used never passes, and never as a CPU node."""

import unittest

from gpu_node import HOST, LOST, GpuNodeTest, Node, node_without_driver, pci_device, recorded_gpu
from harness import NO_SPEED_LIMITS

ADDRESS = "0000:41:00.0"
UNUSABLE = [("accelerators.unusable", HOST)]
AMD_INSTINCT = pci_device(ADDRESS, 0x1002, 0x74A1, 0x120000, "amdgpu")
ACCELERATORS = [
    (pci_device(ADDRESS, 0x10DE, 0x2330, 0x030200), "no driver is bound"),
    (pci_device(ADDRESS, 0x10DE, 0x2330, 0x030200, "nouveau"), "bound to nouveau"),
    (pci_device(ADDRESS, 0x10DE, 0x2330, 0x030200, "vfio-pci"), "bound to vfio-pci"),
    (pci_device(ADDRESS, 0x10DE, 0x2684, 0x030000, "nvidia"), "Driver Not Loaded"),
    (AMD_INSTINCT, "no back end for AMD"),
    (pci_device(ADDRESS, 0x1002, 0x740C, 0x038000, "amdgpu"), "no back end for AMD"),
    (pci_device(ADDRESS, 0x1D94, 0x55B7, 0x0B4000), "no back end for Hygon"),
    (pci_device(ADDRESS, 0x19E5, 0xD802, 0x120000), "no back end for Huawei Ascend"),
    (pci_device(ADDRESS, 0xABCD, 0x0001, 0x120000), "no back end for unknown"),
]
NO_CPU_FLOOR = "thresholds:\n  gemm.*.[bs]*: {min: none}\n"


def kinds(run):
    return [subject["kind"] for subject in run.result["subjects"]]


class NoDriverTest(GpuNodeTest):
    def test_each_kind_of_accelerator_fails_and_the_cpu_is_not_tested_instead(self):
        for files, reason in ACCELERATORS:
            with self.subTest(reason):
                run = self.accept(node_without_driver(files), only="stress")
                self.assert_findings(run, fail=UNUSABLE, incomplete=[("check.stress", HOST)])
                self.assertIn(reason, run.gate("accelerators.unusable")["reason"])
                self.assertIn(ADDRESS, run.stdout)
                self.assertIn("--device cpu", run.stdout)
                self.assertEqual(kinds(run), ["node"])

    def test_no_choice_of_checks_or_devices_hides_it(self):
        node = node_without_driver(AMD_INSTINCT)
        self.assert_findings(self.accept(node, only="inventory"), fail=UNUSABLE)
        run = self.accept(node, "--device", "cpu", spec=NO_CPU_FLOOR)
        self.assert_findings(run, fail=UNUSABLE)
        self.assertEqual(run.value("stress.errors", "cpu0"), 0)

    def test_a_waiver_sets_it_aside_only_for_a_run_on_the_cpu(self):
        node = node_without_driver(AMD_INSTINCT)
        spec = NO_CPU_FLOOR + "waivers: [{gate: accelerators.unusable, reason: a spare}]\n"
        self.assert_findings(self.accept(node, "--device", "cpu", spec=spec))
        self.assert_findings(self.accept(node, spec=spec), incomplete=[("check.stress", HOST)])

    def test_an_unreadable_device_does_not_hide_those_after_it(self):
        node = node_without_driver({**AMD_INSTINCT, "sys/bus/pci/devices/0000:01:00.0/irq": "0"})
        self.assert_findings(self.accept(node, only="inventory"), fail=UNUSABLE)

    def test_a_management_controller_or_a_desktop_display_is_no_accelerator(self):
        node = node_without_driver(
            {
                **pci_device("0000:02:00.0", 0x1A03, 0x2000, 0x030000, "ast"),
                **pci_device("0000:03:00.0", 0x19E5, 0x1711, 0x030000, "hibmc-drm"),
                **pci_device("0000:04:00.0", 0x1002, 0x164E, 0x030000, "amdgpu"),
                "sys/bus/pci/devices/0000:04:00.0/boot_vga": "1\n",
            }
        )
        run = self.accept(node, spec=NO_CPU_FLOOR)
        self.assert_findings(run)
        self.assertEqual(kinds(run), ["node", "cpu"])

    def test_asking_for_cuda_where_there_is_none_is_incomplete(self):
        run = self.accept(node_without_driver({}), "--device", "cuda", spec=NO_SPEED_LIMITS)
        self.assert_findings(run, incomplete=[("check.survey", HOST), ("check.stress", HOST)])


class MissingGpuTest(GpuNodeTest):
    def test_a_gpu_lost_before_the_run_fails_once_and_the_rest_are_tested(self):
        for is_on_bus in (True, False):
            with self.subTest(is_on_bus=is_on_bus):
                node = Node()
                node.answer(3, {"Handle": LOST})
                node.model(3, hidden=True)
                if not is_on_bus:
                    node.take_off_bus(3)
                run = self.accept(node)
                self.assert_findings(run, fail=UNUSABLE)
                self.assertEqual(run.value("accelerators.unusable"), 1)
                self.assertIn("GPU is lost", run.gate("accelerators.unusable")["reason"])
                self.assertEqual(run.value("count.gpus"), 7)
                self.assertEqual(run.value("stress.errors", "gpu7"), 0)

    def test_a_gpu_that_mig_keeps_from_cuda_is_told_so(self):
        node = Node()
        node.model(5, hidden=True)
        node.answer(5, {"MigMode": 1})
        run = self.accept(node, only="inventory", status=1)
        self.assertIn("turn MIG off", run.gate("accelerators.unusable")["reason"])

    def test_a_gpu_that_only_the_bus_shows_fails(self):
        node = Node()
        node.files |= pci_device("0000:e1:00.0", 0x10DE, 0x2330, 0x030200, "nvidia")
        self.assert_findings(self.accept(node), fail=UNUSABLE)

    def test_a_gpu_that_cuda_cannot_use_fails_and_still_has_its_health_read(self):
        node = Node()
        node.model(5, hidden=True)
        node.answer(5, {"FieldValues:145": 1})
        run = self.accept(node, status=1)
        self.assertEqual(run.gates_with("fail"), {*UNUSABLE, ("remap.failed", "gpu5")})
        self.assertIn(("stress.errors", "gpu5"), run.gates_with("incomplete"))

    def test_a_gpu_that_only_cuda_counts_does_not_leave_a_cpu_node(self):
        node = Node(recorded_gpu())
        node.take_off_bus(0)
        node.model(0, refused=True)
        node.acts["before"]["Init"] = {"code": 9}
        run = self.accept(node, only="inventory")
        self.assert_findings(run, fail=UNUSABLE)
        self.assertEqual(kinds(run), ["node"])

    def test_gpus_that_nvml_cannot_watch_are_no_pass(self):
        node = Node()
        for recording in node.acts.values():
            recording["Init"] = {"code": 9}
        run = self.accept(node, status=3)
        self.assertIn("Driver Not Loaded", run.gate("check.health")["reason"])
        self.assertIn(("stress.power", "gpu0"), run.gates_with("incomplete"))

    def test_a_gpu_that_nvml_misses_does_not_borrow_the_health_of_another(self):
        self.environment["CUDA_VISIBLE_DEVICES"] = "1,2,3,4,5,6,7"
        node = Node()
        node.model(0, hidden=True)
        node.answer(2, {"Handle": LOST})
        run = self.accept(node, only="health", status=3)
        names = [subject["name"] for subject in run.result["subjects"]]
        self.assertEqual(len(names), len(set(names)))

    def test_hidden_gpus_warn_unless_cuda_shows_fewer_than_were_named(self):
        node = Node()
        for gpu in range(2, 8):
            node.model(gpu, hidden=True)
        self.environment["CUDA_VISIBLE_DEVICES"] = "0,1,-1,2"
        self.assert_findings(self.accept(node), warn=[("accelerators.untested", HOST)])
        self.environment["CUDA_VISIBLE_DEVICES"] = "0,1,2"
        self.assertEqual(self.accept(node, status=1).gates_with("fail"), {*UNUSABLE})

    def test_hiding_every_gpu_passes_nothing(self):
        node = Node()
        for gpu in range(8):
            node.model(gpu, hidden=True)
        self.environment["CUDA_VISIBLE_DEVICES"] = ""
        run = self.accept(node, only="health", status=3)
        self.assertIn("CUDA_VISIBLE_DEVICES", run.gate("check.survey")["reason"])

    def test_a_device_number_that_is_not_there_is_incomplete(self):
        run = self.accept(Node(), "--device", "cuda:0,8", only="health", status=3)
        self.assertIn("there is no cuda:8", run.gate("check.survey")["reason"])


if __name__ == "__main__":
    unittest.main()
