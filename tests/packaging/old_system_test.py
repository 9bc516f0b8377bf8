"""The tarball in a root laid out like RHEL 9's, which holds only glibc 2.34 and GCC 11's runtime.

.ci/run puts those in build/old-system.
"""

import platform
import shlex
import shutil
import ssl
import subprocess
import sys
import unittest

from generating import write_small_model
from harness import BUILD, ROOT
from packages import PackageTest, output_of

sys.path.extend(str(ROOT / "tests" / folder) for folder in ("import", "net"))
from logs import nccl
from mock_hub import NAME, MockHub, Server

OLD = BUILD / "old-system"
GLIBC = OLD / f"{platform.machine()}-conda-linux-gnu/sysroot/lib64"
RHEL_CERTIFICATES = "/etc/pki/tls/certs/ca-bundle.crt"


class OldSystemTest(PackageTest):
    def setUp(self):
        super().setUp()
        if not GLIBC.exists() or not shutil.which("bwrap"):
            self.skip_aloud("there is no glibc 2.34 to try the tarball on; .ci/run gets one")
        if subprocess.run(["bwrap", "--bind", "/", "/", "true"], check=False).returncode != 0:
            self.skip_aloud("this user may not make namespaces")
        self.environment = {"OMP_NUM_THREADS": "1", "HOME": str(self.folder)}
        self.enter()

    def enter(self, *mounts, program="/opt/assay/bin/assay"):
        """From here on, `self.program` runs in that root."""
        words = [shutil.which("bwrap"), "--proc", "/proc", "--dev", "/dev"]
        words += ["--ro-bind", self.unpack_tarball(), "/opt/assay", "--ro-bind", "/sys", "/sys"]
        for library in [*GLIBC.iterdir(), OLD / "lib/libstdc++.so.6", OLD / "lib/libgcc_s.so.1"]:
            words += ["--ro-bind", library, f"/lib64/{library.name}"]
        words += ["--bind", self.folder, self.folder, *mounts, program]
        script = f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'
        self.program = self.write("in-old-system", script)
        self.program.chmod(0o755)

    def test_its_glibc_is_2_34(self):
        self.enter(program="/lib64/libc.so.6")
        self.assertIn("release version 2.34", self.call(status=0).stdout)

    def test_it_accepts_the_node_and_packs_the_evidence(self):
        run = self.accept("--only", "inventory,stress", status=0)
        self.assertGreater(run.value("gemm.fp32.stress"), 0)
        self.call("bundle", run.folder, "--out", "delivery.tar.gz", status=0)
        self.call("verify", "delivery.tar.gz", status=0)

    def test_it_imports_an_archive_of_logs(self):
        self.write("all_reduce.log", nccl(busbw=123))
        output_of("tar", "-cJf", "logs.tar.xz", "all_reduce.log", cwd=self.folder)
        self.assertEqual(self.assay("import", "logs.tar.xz").value("nccl.all_reduce.busbw"), 123)

    def test_the_cuda_module_loads_and_finds_what_the_tarball_has_of_nvidias(self):
        carried = {path.name.split(".")[0] for path in self.unpack_tarball().glob("lib/assay/*")}
        if "libassay-cuda" not in carried:
            self.skip_aloud("the tarball has no CUDA module")
        source = ROOT / "tests" / "packaging" / "list_libraries.c"
        output_of("cc", "-I", ROOT / "src", source, "-o", self.folder / "list")
        self.enter(program=self.folder / "list")
        listing = self.call("/opt/assay/lib/assay/libassay-cuda.so", status=0).stdout
        versions = dict(line.split("=") for line in listing.splitlines())
        self.assertEqual(versions["cublaslt"] != "", "libcublasLt" in carried)
        self.assertEqual(versions["nccl"] != "", "libnccl" in carried)

    def start_hub(self):
        """Over TLS, under a certificate that it returns. It has one small model."""
        command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -keyout key -out hub.crt"
        names = "subjectAltName=IP:127.0.0.1"
        output_of(*command.split(), "-addext", names, cwd=self.folder, stderr=subprocess.STDOUT)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "hub.crt", self.folder / "key")
        hub = MockHub(tls)
        self.addCleanup(hub.stop)
        hub.storage.stop()
        hub.storage = Server(hub.send_blob, tls)
        model = write_small_model(self.folder / "model")
        hub.push({path.name: path.read_bytes() for path in model.iterdir()})
        self.environment["HF_ENDPOINT"] = hub.url
        return self.folder / "hub.crt"

    def test_it_trusts_rhels_certificates_and_fine_tunes_what_it_downloads(self):
        certificate = self.start_hub()
        data = self.write("data.jsonl", '{"prompt": "one two", "completion": " three"}\n')
        words = ["sft", "--model", NAME, "--data", data, "--device", "cpu", "--max-length", 64]
        self.assertIn("certificate", self.assay(*words, status=3).stderr.lower())
        self.enter("--ro-bind", certificate, RHEL_CERTIFICATES)
        run = self.assay(*words, status=0)
        self.assertTrue((run.folder / "model" / "model.safetensors").exists())


if __name__ == "__main__":
    unittest.main()
