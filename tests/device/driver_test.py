"""The real CUDA module and runtime, over stand-ins for a driver that they cannot use."""

import re
import unittest

from generating import write_small_model
from gpu_node import STAND_INS, Node, pci_device, recorded_gpu
from harness import BUILD, AssayTest, write_files

TOO_OLD = (
    r"driver 520\.61\.05: .* too old: it supports CUDA 11\.8, and this assay needs "
    r"(12\.0 \(driver 525|13\.0 \(driver 580) or later\); update the driver"
)
NEW_ENOUGH = 99000
GENERATE = ["generate", "--preset", "tiny", "--prompt", "a"]


class DriverTest(AssayTest):
    def setUp(self):
        super().setUp()
        if not (BUILD / "libassay-cuda.so").exists():
            self.skip_aloud("this build has no CUDA module")
        self.environment.pop("CUDA_VISIBLE_DEVICES", None)
        self.environment["LD_LIBRARY_PATH"] = f"{STAND_INS / 'driver'}:{STAND_INS / 'nvml'}"

    def install(self, version, code=0, **changes):
        """Returns the node's captured /sys."""
        cuda = {"Cuda": {"version": version, "code": code}, "driver": "520.61.05"}
        scene = self.new_folder()
        Node(recorded_gpu() | cuda | changes).write(scene)
        self.environment["ASSAY_SCENE"] = str(scene)
        return scene / "sysroot"

    def test_each_command_names_the_driver_the_one_needed_and_the_remedy(self):
        sysroot = self.install(11080)
        model = write_small_model(self.folder / "model")
        synthetic = ["--preset", "tiny", "--synthetic"]
        for words in (
            ["accept", "--level", "quick", "--only", "inventory", "--sysroot", sysroot],
            GENERATE,
            ["serve", "--preset", "tiny", "--port", 0],
            ["sft", *synthetic, "--steps", 1],
            ["sweep", *synthetic],
            ["rl", "--model", model, "--env-command", "true"],
            ["wordle", "eval", "--model", model],
            ["trace", "profile", "--preset", "tiny"],
        ):
            with self.subTest(words[0]):
                run = self.call(*words)
                self.assertRegex(re.sub(r"\s+", " ", run.stdout + run.stderr), TOO_OLD)
                self.assertEqual(run.status, 1 if words[0] == "accept" else 3)

    def test_each_fault_of_an_installation_has_its_remedy(self):
        for code, remedy in (
            (34, "stubs folder"),
            (36, "update the driver"),
            (46, "compute mode"),
            (209, "no kernels for the card"),
            (221, "libnvidia-ptxjitcompiler"),
            (222, "update the driver, or build assay with CUDA"),
            (223, "CUDA_DISABLE_PTX_JIT"),
            (802, "nvidia-fabricmanager"),
            (803, "reboot"),
            (804, "cuda-compat"),
        ):
            self.install(NEW_ENOUGH, code)
            self.assertRegex(self.call(*GENERATE, status=3).stderr, f"520.61.05: .*{remedy}")

    def test_cudas_account_is_not_lost_behind_nvmls(self):
        sysroot = self.install(11080, Init={"code": 18})
        run = self.assay("accept", "--only", "inventory", "--sysroot", sysroot, status=1)
        self.assertRegex(run.gate("accelerators.unusable")["reason"], "so reboot.*too old")

    def test_nor_behind_a_gpu_that_is_kept_from_this_container(self):
        sysroot = self.install(11080)
        write_files(sysroot, pci_device("0000:00:01.0", 0x10DE, 0x2330, 0x030200, "nvidia"))
        run = self.assay("accept", "--only", "inventory", "--sysroot", sysroot, status=1)
        self.assertIn("container; and driver", run.gate("accelerators.unusable")["reason"])


if __name__ == "__main__":
    unittest.main()
