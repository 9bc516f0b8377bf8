"""Open MPI over UCX, as on InfiniBand, which prints on standard output what MPI was left with."""

import json
import subprocess
import unittest

from cluster import ClusterTest
from harness import ASSAY

OVER_UCX = ["--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]


class UcxTest(ClusterTest):
    def test_json_is_all_that_a_job_prints(self):
        self.require_mpi()
        if "pml: ucx" not in subprocess.check_output("ompi_info", text=True):
            self.skip_aloud("this Open MPI has no UCX")
        if b"__asan_init" in ASSAY.read_bytes():
            self.skip_aloud("UCX and AddressSanitizer both replace mmap")
        self.environment["UCX_TLS"] = "self,sm"
        self.program = "mpirun"
        launch = ["--allow-run-as-root", "--oversubscribe", *OVER_UCX, "-np", 2, ASSAY]
        job = ["sft", "--preset", "tiny", "--synthetic", "--max-length", 64, "--batch-tokens", 128]
        run = self.assay(*launch, *job, "--steps", 3, "--device", "cpu", "--json", status=0)
        self.assertEqual(json.loads(run.stdout), run.result)


if __name__ == "__main__":
    unittest.main()
