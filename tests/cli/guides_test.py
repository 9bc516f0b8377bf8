"""The guides' commands, as they are written. Only options that they leave out are made shorter."""

import json
import os
import shlex
import socket
import unittest

from cluster import ClusterTest
from cpu_node import SYSROOT
from generating import write_small_model
from harness import ASSAY, ROOT, write_files

SHORTER = {
    "accept": "gemm-time: 0.1\nstress-time: 0.3\nskip: [memory, link, training]\nsysroot: sysroot",
    "fabric": "iters: 2\nwarmup-iters: 1\nsysroot: sysroot",
}
STAND_IN = f"""#!/bin/sh
if [ -e "$1.shorter" ] && [ "$2" != ceiling ]; then set -- "$@" --config "$1.shorter"; fi
exec {shlex.quote(str(ASSAY))} "$@"
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class GuidesTest(ClusterTest):
    def follow(self, guide):
        write_files(self.folder, {f"{name}.shorter": text for name, text in SHORTER.items()})
        write_files(self.folder / "sysroot", SYSROOT)
        self.write("bin/assay", STAND_IN).chmod(0o755)
        self.environment["PATH"] = f"{self.folder / 'bin'}:{os.environ['PATH']}"
        page = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
        self.program = ROOT / "scripts" / "follow-guide"
        return self.call(self.write("guide.md", page.replace("8000", str(free_port()))), status=0)

    def result(self, name):
        return json.loads((self.folder / name / "result.json").read_text())

    def value(self, run, name):
        return [item["value"] for item in self.result(run)["measurements"] if item["name"] == name]

    def gates(self, run, verdict):
        return {gate["name"] for gate in self.result(run)["gates"] if gate["verdict"] == verdict}

    def test_accept_a_node(self):
        self.follow("accept-a-node")
        self.assertEqual(self.result("node")["verdict"], "fail")
        self.assertIn("gemm.fp32.sustained", self.gates("agreed", "waived"))
        self.assertEqual(self.result("agreed")["verdict"], "pass")
        self.assertIn("gemm.fp32.errors", self.gates("planted", "fail"))

    def test_test_a_cluster(self):
        self.require_mpi()
        self.environment |= {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }
        self.follow("test-a-cluster")
        self.assertEqual(self.gates("ceiling", "unreachable"), {"nccl.alltoall.busbw"})
        self.assertEqual(self.value("ceiling", "ceiling.alltoall.busbw"), [46.875])
        self.assertEqual(self.gates("planted", "fail"), {"nccl.all_reduce.errors"})

    def test_fine_tune_and_serve(self):
        # A folder wins over the hub's model of that name.
        write_small_model(self.folder / "HuggingFaceTB" / "SmolLM2-135M-Instruct")
        printed = self.follow("fine-tune-and-serve").stdout
        self.assertIn('"chat.completion"', printed)

    def test_translate(self):
        self.follow("translate")
        self.assertGreater(self.value("bleu", "bleu")[0], 90)

    def test_predict_traffic(self):
        self.follow("predict-traffic")
        self.assertIn("knee.reached", self.gates("estimate", "pass"))
        self.assertEqual(self.value("real", "serve.failed"), [0])
        self.assertEqual(len(self.value("verdict", "compare.ttft.p50.error")), 1)


if __name__ == "__main__":
    unittest.main()
