"""Launching training on CPU ranks, and what comes of it."""

import os
import re
import shutil
import unittest

from cluster import MPIRUN, ON_ONE_MACHINE, ClusterTest
from gpu_node import STAND_INS, GpuNodeTest, Node
from harness import ASSAY, BUILD
from mt_training import MtTrainingTest, small_model
from rank_results import SMALL, RankResultCases
from training import TrainingTest

TRANSLATION = ["--synthetic", "--synthetic-vocab", 16, "--max-tokens", 64, "--max-update", 2]


class RanksTest(RankResultCases, TrainingTest, MtTrainingTest):
    def test_report_tabulates_speed_up_and_efficiency(self):
        runs = {}
        for count in (2, 1):
            self.on_ranks(count)
            runs[count] = self.sft(*SMALL, "--steps", 4)
        other = self.sft(*SMALL, "--steps", 4, "--train", "lora")
        report = self.assay("report", runs[2].folder, other.folder, runs[1].folder, status=0)

        def figures(name):
            items = report.select("measurements", f"scaling.{name}")
            return {item["labels"]["run"]: item["value"] for item in items}

        ratio = runs[2].value("train.tokens_per_s") / runs[1].value("train.tokens_per_s")
        self.assertEqual(figures("speedup"), {"run2": 1, "run1": ratio})
        self.assertAlmostEqual(figures("efficiency")["run1"], 100 * ratio / 2)
        self.assertRegex(report.stdout, r"run2 +1 +fp32.*\n +run1 +2 +fp32")
        self.assertIn("of 2 kinds", " ".join(report.result["notes"]))
        self.assertIn("## Scaling of tiny", (report.folder / "report.md").read_text())

        # Two ranks of one thread have twice the peak of one.
        peaks = {n: run.value("train.tflops") / run.value("train.mfu") for n, run in runs.items()}
        self.assertAlmostEqual(peaks[2] / peaks[1], 2, delta=0.5)

    def test_ranks_get_cores_of_their_own_from_what_the_launcher_allows(self):
        allowed = sorted(os.sched_getaffinity(0))
        if len(allowed) < 2:
            self.skip_aloud("there is only one core")
        cores = ",".join(map(str, allowed))
        self.environment["HWLOC_SYNTHETIC"] = f"core:{len(allowed)} pu:1(indexes={cores})"
        self.on_ranks(2)
        rows = self.sft(*SMALL, "--steps", 1).result["environment"]["placement"]
        firsts = [int(re.match(r"\d+", row["cpus"])[0]) for row in rows]
        self.assertEqual(firsts, [allowed[0], allowed[(len(allowed) + 1) // 2]])

    def test_a_layout_that_does_not_divide_the_ranks_is_refused_with_those_that_do(self):
        self.assert_refused(self.sft(*SMALL, "--steps", 1, "--fsdp", 2, status=2), "mpirun -np 2")
        self.on_ranks(2)
        self.assert_refused(self.sft(*SMALL, "--steps", 1, "--fsdp", 3, status=2), "1 or 2")

    def test_ranks_that_have_no_room_are_told_of_fsdp(self):
        self.on_ranks(2)
        words = ["--preset", "tiny", "--synthetic", "--steps", 1, "--max-length", 64]
        words += ["--batch-tokens", 1 << 30, "--micro-batch-tokens", 1 << 30]
        run = self.sft(*words, status=2)
        self.assertRegex(run.stderr, r"does not fit.* with --fsdp 2 --micro-batch-tokens \d+")

    def test_a_timeout_shorter_than_healthy_ranks_can_keep_is_refused(self):
        run = self.sft(*SMALL, "--steps", 1, "--rank-timeout", 0.01, status=2)
        self.assert_refused(run, "at least 1 s")

    def test_fairseqs_flags_must_agree_with_the_launcher(self):
        line = f'exec "{ASSAY}" "$@" --distributed-rank $OMPI_COMM_WORLD_RANK'
        wrapper = self.write("wrapper", f"#!/bin/sh\n{line}\n")
        wrapper.chmod(0o755)
        words = [*TRANSLATION, *small_model(), "--lr", 1e-3, "--distributed-no-spawn"]
        words += ["--ddp-backend", "no_c10d", "--distributed-backend", "nccl"]
        self.on_ranks(2, wrapper)
        run = self.train(*words, "--distributed-world-size", 2)
        self.assertEqual((run.folder / "train.log").read_text().count("| train | epoch 001"), 1)
        self.assertEqual(run.stderr.count("| train | epoch 001"), 1)
        self.on_ranks(2)
        run = self.train(*words, "--distributed-rank", 0, status=2)
        self.assert_refused(run, "--distributed-rank is 0, and this is rank 1")
        words[words.index("no_c10d")] = "fully_sharded"
        self.assert_refused(self.train(*words, status=2), "needs --fsdp N")
        self.assertEqual(self.train(*words, "--fsdp", 2).result["environment"]["layout"]["fsdp"], 2)


class EightGpusTest(ClusterTest, GpuNodeTest):
    def test_ranks_that_outnumber_the_chosen_gpus_are_refused(self):
        self.require_mpi()
        node = Node()
        node.write(self.folder / "scene")
        shutil.copy(BUILD / "libassay-mpi.so", self.folder / "bin")
        self.environment["ASSAY_SCENE"] = str(self.folder / "scene")
        self.environment["LD_LIBRARY_PATH"] = str(STAND_INS / node.library)
        launch = [*MPIRUN[1:], *ON_ONE_MACHINE, "-np", 3, self.program]
        self.program = MPIRUN[0]
        run = self.assay(*launch, "sft", *SMALL, "--steps", 1, "--device", "cuda:5,2")
        self.assert_refused(run, "rank 2 on", f"share the GPU at {node.address(5)} with rank 0")


if __name__ == "__main__":
    unittest.main()
