"""`assay bundle --redact`."""

import gzip
import json
import re
import stat
import subprocess
import unittest

from harness import DATA
from stored import Page, StoredTest, measurement, record

LONG = "quartz-rack-seventeen-tray-03"  # charts shorten it
HOSTS = ["quartz1.lab.example.de", "quartz10", "quartz2", LONG]
UUID = "01234567-89ab-cdef-0123-456789abcdef"
PRIVATE = ["quartz", "tray", "example.de", "10.1.2.3", "2001:db8", "5e:10", "16529220", UUID]
LOG = f"""\
QUARTZ2:41:77 [0] NCCL INFO Bootstrap: Using eth0:10.1.2.3<0>, cuBLAS version 12.4.5.8
peer quartz1.lab.example.de (quartz1) at 2001:db8::7, ether 02:00:5e:10:00:0a
GPU-{UUID} is card 1652922000002
"""
SPEC = """\
thresholds:
  gemm.bf16.sustained:
    - {min: 600}
    - {min: 450, subject: "quartz2*"}
waivers:
  - {gate: gemm.bf16.sustained, subject: "quartz1*", reason: quartz10 and its twin are old}
"""


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class RedactTest(StoredTest):
    def node(self, host, number=0, files=None):
        result = record(
            [host], measurements=[measurement("gemm.bf16.sustained", f"{host}/gpu0", 500)]
        )
        result["subjects"].append({"name": f"{host}/gpu0", "kind": "gpu"})
        result["environment"] = {
            "gpus": [{"gpu": "gpu0", "serial": f"165292200000{number}", "uuid": f"GPU-{UUID}"}],
            "software": {"plugin": "11.6.1.9"},
        }
        return self.judged(host, result, SPEC, files).folder

    def redact(self, *runs):
        self.said = self.call("bundle", *runs, "--redact", "--out", "out.tar.gz", status=0).stdout
        self.call("verify", "out.tar.gz", status=0)
        subprocess.run(["tar", "xf", "out.tar.gz"], cwd=self.folder, check=True)
        self.key = json.loads((self.folder / "out.key.json").read_text())
        return self.folder / "out"

    def restored(self, text):
        return re.sub(r"[a-z46]+-\d{3}", lambda alias: self.key.get(alias[0], alias[0]), text)

    def verdicts(self, *runs, restore=str):
        gates = self.assay("judge", *runs).result["gates"]
        return sorted((gate["name"], restore(gate["subject"]), gate["verdict"]) for gate in gates)

    def test_nothing_private_is_left_and_the_verdicts_are_the_same(self):
        files = {"logs/quartz2_10.1.2.3.log": LOG}
        runs = [self.node(host, number, files) for number, host in enumerate(HOSTS)]
        before = [contents_of(run) for run in runs]
        top = self.redact(*runs)
        self.assertEqual([contents_of(run) for run in runs], before)
        packed = gzip.decompress((self.folder / "out.tar.gz").read_bytes()).decode().lower()
        self.assertEqual([part for part in PRIVATE if part in packed], [])

        logs = list(top.glob("runs/*/logs/*"))
        self.assertEqual(len(logs), len(HOSTS))
        for log in logs:
            self.assertEqual(self.restored(log.name), "quartz2_10.1.2.3.log")
            self.assertEqual(self.restored(log.read_text()), LOG.replace("QUARTZ", "quartz"))
            self.assertIn("version 12.4.5.8", log.read_text())
            self.call("verify", log.parents[1], status=0)
        self.assertIn('"plugin": "11.6.1.9"', packed)

        verdicts = self.verdicts(top, restore=self.restored)
        self.assertEqual(verdicts, self.verdicts(*runs))
        gemm = [verdict for name, _, verdict in verdicts if name == "gemm.bf16.sustained"]
        self.assertEqual(gemm, ["fail", "waived", "waived", "pass"])

    def test_it_says_so_and_keeps_its_key_outside(self):
        top = self.redact(DATA / "format_1_run")
        self.assertIn("out.key.json", self.said)
        self.assertEqual(stat.S_IMODE((self.folder / "out.key.json").stat().st_mode), 0o600)
        self.assertEqual(list(top.rglob("*key*")), [])
        for page in "handover.html", "report.html", "runs/format_1_run/report.html":
            self.assertIn("This copy is redacted", Page(top / page).text)
        self.assertIn("is redacted", self.call("verify", "out.tar.gz").stdout)
        (self.folder / "out.tar.gz").unlink()
        again = self.call("bundle", DATA / "format_1_run", "--redact", "--out", "out.tar.gz")
        self.assert_refused(again, "out.key.json exists")

    def test_what_is_not_plain_text_is_left_out_and_listed(self):
        run = self.node("quartz2")
        (run / "SHA256SUMS").unlink()
        self.write(run / "quartz2.log.gz", gzip.compress(LOG.encode()))
        self.write(run / "wide.log", LOG.encode("utf-16"))
        self.write(run / "late.bin", LOG.encode() * 1000 + b"\0")
        top = self.redact(run)
        names = ["host-001.log.gz", "late.bin", "wide.log"]
        listed = json.loads((top / "manifest.json").read_text())["redacted"]["left_out"]
        self.assertCountEqual(listed, [f"runs/host-001/{name}" for name in names])
        for name in names:
            self.assertFalse((top / "runs/host-001" / name).exists())
            self.assertIn(name, Page(top / "handover.html").text)

    def test_a_host_that_is_named_like_a_device_keeps_its_devices(self):
        result = json.loads((self.redact(self.node("gpu0")) / "result.json").read_text())
        self.assertIn("host-001/gpu0", [subject["name"] for subject in result["subjects"]])

    def test_a_redaction_that_would_change_a_verdict_is_refused(self):
        run = self.call("bundle", self.node("gemm"), "--redact", "--out", "out.tar.gz")
        self.assert_refused(run, "judged otherwise")
        self.assertEqual(list(self.folder.glob("out.*")), [])


if __name__ == "__main__":
    unittest.main()
