"""Logs of one node: perftest, ibstat, nvidia-smi, rocm-smi, dcgmi, nvbandwidth, gpu-burn, dmesg."""

import unittest

import logs
from logs import H100, RULE, ImportTest, ibstat, perftest

WRITE = "rdma.write.bandwidth"
WAITING = "* Waiting for client to connect... *\n"


class NodeTest(ImportTest):
    def judged(self, log, alarms=None):
        """Imports logs of the host n, and asserts every gate that does not pass."""
        run = self.load(log, "--host", "n")
        self.assertEqual(self.alarms(run), alarms or {})
        return run


class Perftest(NodeTest):
    def test_the_headline_is_the_average_at_the_largest_size(self):
        for verb in ("Write", "Read"):
            run = self.judged(ibstat(400) + perftest(title=f"RDMA_{verb} BW Test"))
            item = run.one("measurements", f"rdma.{verb.lower()}.bandwidth", "n/mlx5_0:1")
            self.assertEqual((item["value"], item["unit"]), (390.5, "Gb/s"))
            self.assertEqual(item["labels"], {"size": 8 << 20, "memory": "host"})

    def test_megabytes_are_mebibytes(self):
        for unit in ("MB/sec", "MiB/sec"):
            self.assertAlmostEqual(self.load(perftest(46000, unit)).value(WRITE), 385.875968)

    def test_bandwidth_is_held_to_the_rate_that_ibstat_gives(self):
        gate = (WRITE, "n/mlx5_0:1")
        self.judged({"ib": ibstat(400), "bw": perftest(195)}, {gate: "fail"})
        self.judged({"ib": ibstat(200), "bw": perftest(195)})
        run = self.judged(perftest(195), {gate: "warn"})
        self.assertIn("ibstat", run.gate(WRITE)["next_step"])

    def test_both_ways_at_once_is_another_figure(self):
        run = self.judged(perftest(780, title="RDMA_Write Bidirectional BW Test"))
        self.assertEqual(run.value("rdma.write.bidirectional"), 780)

    def test_gpu_memory_is_labelled(self):
        run = self.load("allocated GPU buffer address at 0x7f00 pointer=0x7f00\n" + perftest())
        self.assertEqual(run.one("measurements", WRITE)["labels"]["memory"], "gpu")

    def test_latency_is_the_average_at_the_smallest_size(self):
        run = self.judged(logs.perftest_latency())
        names = [f"rdma.read.latency{suffix}" for suffix in ("", "_p99", "_p999")]
        self.assertEqual([run.value(name) for name in names], [2.5, 30.1, 39.9])

    def test_two_ends_in_a_file_are_one_test(self):
        run = self.load(perftest() + WAITING + perftest(ends=(2, 1)), status=0)
        self.assertEqual(run.value(WRITE), 390.5)

    def test_json_in_either_unit(self):
        self.assertEqual(self.load(logs.perftest_json(), status=0).value(WRITE), 390.5)
        self.assertAlmostEqual(self.load(logs.perftest_json(46000)).value(WRITE), 385.875968)

    def test_failures_never_pass(self):
        open_table = perftest().removesuffix(RULE)
        self.assert_incomplete(open_table + " Completion with error at client\n", "Completion")
        self.assert_incomplete(open_table + perftest(device="mlx5_1"), "inside its table")
        self.assert_incomplete("Unable to init the socket connection\n", "socket")
        self.assert_incomplete(" Couldn't get context for the device\n", "context")
        self.assert_incomplete(WAITING, "no client")
        self.assert_incomplete(perftest() + WAITING, "no client")
        self.assert_incomplete(" Failed to negotiate parameters\n", "negotiate")

    def test_corrupt_data_is_no_pass_though_the_table_is_whole(self):
        self.load(perftest() + "VALIDATION: PASSED (CLIENT) - 9 chunks, 9 bytes\n", status=0)
        verdict = "VALIDATION: FAILED (CLIENT) - 3 error(s), first at QP 0, Chunk 7, Offset 64\n"
        self.assert_incomplete(perftest() + verdict, "3 error(s)")

    def test_an_error_that_overtakes_its_banner_is_not_held_against_the_port_before(self):
        failed = " Unable to Connect the HCA's through the link\n"
        failed += logs.perftest_head("RDMA_Write BW Test", "mlx5_1", ends=(3, 4))
        run = self.assert_incomplete(ibstat(400, 400) + perftest() + failed, "Unable to Connect")
        subjects = {subject.split("/")[-1] for _, subject in self.alarms(run)}
        self.assertEqual(subjects & {"mlx5_0:1", "mlx5_1:1"}, {"mlx5_1:1"})


class Inventories(NodeTest):
    def test_a_port_that_is_down_has_no_rate(self):
        run = self.judged(ibstat(400, 0, 100), {("port.active", "n/mlx5_1:1"): "warn"})
        self.assertEqual(list(self.values(run, "port.rate").values()), [400, 0, 100])
        self.assertEqual(run.value("count.infiniband_ports"), 2)

    def test_each_form_of_nvidia_smi_gives_the_same_gpus(self):
        for log in (logs.smi_query(), logs.smi_xml(), logs.smi_csv()):
            run = self.judged(log)
            self.assertEqual(self.values(run, "gpu.temperature"), {"n/gpu0": 30, "n/gpu1": 31})
            self.assertEqual(run.value("count.gpus"), 2)
            self.assertEqual(
                [gpu["model"] for gpu in run.result["environment"]["gpus"]], [H100] * 2
            )

    def test_each_form_puts_a_fault_on_its_gpu(self):
        for reasons in ("Event", "Throttle"):
            log = logs.smi_query(brake="Active", reasons=reasons)
            self.judged(log, {("clock_event.hw_power_brake", "n/gpu1"): "fail"})
        self.judged(logs.smi_xml(pending="Yes"), {("remap.pending", "n/gpu1"): "fail"})
        self.judged(logs.smi_csv(errors=2), {("ecc.uncorrectable.earlier", "n/gpu1"): "warn"})

    def test_a_narrow_link_condemns_only_a_busy_gpu(self):
        self.judged(logs.smi_query(width=8), {("pcie.idle_width", "n/gpu1"): "warn"})
        self.judged(logs.smi_query(width=8, load=99), {("pcie.width", "n/gpu1"): "fail"})

    def test_of_many_readings_the_worst_counts(self):
        log = logs.smi_query(brake="Active") + logs.smi_query()
        run = self.judged(log, {("clock_event.hw_power_brake", "n/gpu1"): "fail"})
        self.assertEqual(run.value("count.gpus"), 2)

    def test_csv_as_a_spreadsheet_saves_it(self):
        run = self.judged(logs.smi_csv().replace(", ", ";").replace("699.50", "699,50"))
        self.assertEqual(run.value("gpu.power_limit", "gpu1"), 699.5)

    def test_what_pasting_leaves_on_the_last_line_is_no_cut(self):
        run = self.judged(f"```csv\n{logs.smi_csv()}```")
        self.assertEqual(run.value("count.gpus"), 2)
        run = self.judged(logs.smi_nvlink() + "   ")
        self.assertEqual(self.values(run, "nvlink.active"), {"n/gpu0": 18, "n/gpu1": 18})

    def test_a_power_limit_is_held_to_its_default_where_that_was_queried(self):
        log = "index, power.limit [W], power.default_limit [W]\n0, 500.00 W, 700.00 W\n"
        self.judged(log, {("gpu.power_limit", "n/gpu0"): "warn"})
        run = self.load(logs.smi_csv(), spec="thresholds: {gpu.power_limit: {min: 700}}")
        self.assertEqual(run.gate("gpu.power_limit", "gpu0")["min"], 700)

    def test_mig_devices_are_counted(self):
        slices = "    MIG Device\n        Index : 0\n" * 3
        run = self.judged(logs.smi_query(gpus=1).replace("    PCI\n", slices + "    PCI\n"))
        self.assertEqual(run.value("gpu.mig_devices"), 3)

    def test_a_driver_that_does_not_answer_fails(self):
        run = self.load("Failed to initialize NVML: Driver/library version mismatch\n", status=1)
        self.assertIn("version mismatch", run.gate("accelerators.unusable")["reason"])

    def test_counts_are_held_to_the_spec(self):
        run = self.load(logs.smi_xml(gpus=7), "--host", "n", spec="counts: {gpus: 8}", status=1)
        self.assertEqual(self.alarms(run), {("count.gpus", "n"): "fail"})

    def test_nvlinks_that_are_down_or_slow(self):
        run = self.judged(logs.smi_nvlink())
        self.assertEqual(self.values(run, "nvlink.active"), {"n/gpu0": 18, "n/gpu1": 18})
        self.judged(logs.smi_nvlink("13.281 GB/s"), {("nvlink.slowest_rate", "n/gpu1"): "fail"})
        self.judged(
            logs.smi_nvlink("<inactive>"),
            {("nvlink.active", "n/gpu1"): "fail", ("nvlink.inactive", "n/gpu1"): "warn"},
        )

    def test_topology(self):
        places = self.judged(logs.smi_topology()).result["environment"]["topology"]
        self.assertEqual(
            [(place["near_adapters"], place["numa_node"]) for place in places],
            [(["mlx5_4"], 0), ([], 0), ([], 1)],
        )
        alarms = {("topology.missing_nvlinks", f"n/gpu{gpu}"): "warn" for gpu in (1, 2)}
        self.judged(logs.smi_topology("SYS"), alarms)

    def test_rocm_smi(self):
        run = self.judged("WARNING: a low-power state\n" + logs.rocm_smi())
        self.assertEqual(self.values(run, "gpu.temperature"), {"n/gpu0": 41, "n/gpu1": 42})
        self.assertEqual(run.result["environment"]["software"], {"amdgpu_driver": "6.8.5"})

    def test_blanks_round_a_cards_name_make_no_other_model(self):
        run = self.judged(logs.rocm_smi().replace("MI300X", "MI300X ", 1))
        self.assertEqual(run.value("count.gpu_models"), 1)


class Diagnostics(NodeTest):
    def test_dcgm_counts_what_passed(self):
        self.assertEqual(self.judged(logs.dcgm()).value("dcgm.tests_passed"), 2)
        self.assertEqual(self.judged(logs.dcgm_json()).value("dcgm.tests_passed"), 1)

    def test_dcgm_names_the_gpu_and_keeps_the_message(self):
        warning = ("Warning", "a memory mismatch")
        for log in (
            logs.dcgm(("GPU Memory", "Pass - GPU: 0"), ("", "Fail - GPU: 1"), warning),
            logs.dcgm(("memory", "Fail"), ("", "GPU0: Pass"), ("", "GPU1: Fail"), warning),
            logs.dcgm_json("Fail", version=3),
            logs.dcgm_json("Fail", version=4),
        ):
            run = self.judged(log, {("dcgm.failed", "n/gpu1"): "fail"})
            self.assertIn("a memory mismatch", run.gate("dcgm.failed", "gpu1")["reason"])

    def test_what_dcgm_skipped_is_not_a_pass(self):
        self.judged(logs.dcgm(("GPU Memory", "Skip - All")), {("dcgm.skipped", "n"): "warn"})
        self.assert_incomplete(logs.dcgm_json().replace("Pass", "Skip"), "no test ran")
        self.assert_incomplete("Error: Unable to complete diagnostic for group 2\n", "group 2")

    def test_nvbandwidth_is_judged_like_the_link_check(self):
        for log in (logs.nvbandwidth(), logs.nvbandwidth_json()):
            rates = self.values(self.judged(log), "link.host_to_device")
            self.assertEqual(rates, {"node7/gpu0": 55.25, "node7/gpu1": 54.75})
        self.judged(logs.nvbandwidth(peer=120.5), {("link.peer", "node7/gpu1"): "fail"})
        self.assert_incomplete(logs.nvbandwidth_json("Error"), "no result")

    def test_gpu_burn(self):
        run = self.judged(logs.gpu_burn())
        self.assertEqual(self.values(run, "gpu_burn.speed"), {"n/gpu0": 51.25, "n/gpu1": 50.5})
        self.assertEqual(self.values(run, "stress.temperature"), {"n/gpu0": 71, "n/gpu1": 66})

    def test_gpu_burn_fails_on_errors_whatever_its_verdict(self):
        for log in (logs.gpu_burn("FAULTY"), logs.gpu_burn(errors="17  (WARNING!)")):
            self.judged(log, {("stress.errors", "n/gpu1"): "fail"})

    def test_gpu_burns_ok_after_no_work_is_not_a_pass(self):
        for work in ("0 (0 Gflop/s)", "-1 (49000 Gflop/s)"):
            self.judged(logs.gpu_burn(work=work), {("stress.products", "n/gpu1"): "fail"})

    def test_kernel_logs_in_each_dress(self):
        for stamp in ("[  812.345678]", "[Sun Feb 23 16:24:18 2025]", "Feb 23 16:24:18 n kernel:"):
            self.assertEqual(self.judged(logs.kernel_log(stamp=stamp)).value("xid.log_read"), 1)
            log = logs.kernel_log(logs.XID_79, logs.XID_79, stamp=stamp)
            fault = self.judged(log, {("xid.earlier", "n"): "fail"}).gate("xid.earlier")
            self.assertEqual((fault["value"], fault["labels"]["code"]), (2, 79))

    def test_an_xid_goes_to_the_gpu_that_nvidia_smi_shows_at_its_address(self):
        files = {"a-dmesg": logs.kernel_log(logs.XID_79), "b-smi": logs.smi_query()}
        self.judged(files, {("xid.earlier", "n/gpu1"): "fail"})


if __name__ == "__main__":
    unittest.main()
