"""Closed pipes, hang-ups, rivals for one folder, and a user who may do little."""

import fcntl
import os
import shutil
import signal
import subprocess
import time
import unittest

from faulting import XID, FaultTest
from harness import ASSAY, DATA, write_files
from wreckage import corrupt_files, leftovers

STORED = DATA / "format_1_run"
NOBODY = 65534
PORT = "sys/class/infiniband/mlx5_0/ports/1"
ECC = "sys/devices/system/edac/mc/mc0"


def changed(words, flag, value):
    place = words.index(flag) + 1
    return [*words[:place], value, *words[place + 1 :]]


class StreamsTest(FaultTest):
    def test_training_goes_on_when_nobody_reads_its_output(self):
        reading, writing = os.pipe()
        os.close(reading)
        process = self.start(self.job_mt_train().words, stdout=writing, stderr=writing)
        os.close(writing)
        self.assertEqual(process.wait(), 0)
        self.call("verify", self.out, status=0)

    def test_output_to_a_full_disk_is_an_error_that_a_failed_gate_outranks(self):
        with open("/dev/full", "w") as full:
            for words, status in ((["verify", STORED], 3), (self.job_judge().words, 1)):
                process = self.start(words, stdout=full)
                self.assertIn("standard output: No space left", process.stderr.read())
                self.assertEqual(process.wait(), status)
        self.call("verify", self.out, status=0)

    def test_a_pipe_that_does_not_block_is_waited_for(self):
        reading, writing = os.pipe()
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(writing, False)
        process = self.start([*self.job_judge().words, "--json"], stdout=writing)
        os.close(writing)
        with open(reading) as pipe:
            self.assertEqual(pipe.read(), (self.out / "result.json").read_text())
        self.assertEqual((process.wait(), process.stderr.read()), (1, ""))

    def test_a_result_that_cannot_be_stored_is_still_shown(self):
        job = self.job_accept()
        _, calls, _ = self.run_on_faulty_disk(job, "full", 0)
        moment = 1 + calls.index(("create", self.out / "result.json.partial"))
        self.clear_disk(job)
        finished, _, _ = self.run_on_faulty_disk(job, "full", moment)
        self.assertEqual(finished.status, 3)
        self.assertIn("Gates: ", finished.stdout)
        self.assertIn("the result was not saved whole", finished.stderr)
        self.assay("report", self.out, status=0)


class RivalsTest(FaultTest):
    def test_a_second_resume_is_refused_and_a_hang_up_saves_the_first(self):
        words = changed(changed(self.job_sft().words, "--steps", 10**5), "--save-every", 10**5)
        first = self.start(words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
        self.wait_for(self.out / "metrics.jsonl", first)
        self.assert_refused(self.call("sft", "--resume", self.out), "another run is writing")
        while not (self.out / "metrics.jsonl").stat().st_size:
            time.sleep(0.01)
        first.send_signal(signal.SIGHUP)
        self.assertIn("stopped by SIGHUP", first.stdout.read())
        self.assertEqual(first.wait(), 3)
        self.assertEqual(len(list(self.out.glob("checkpoints/step-*"))), 1)
        self.assertEqual(corrupt_files(self.disk), [])

    def test_two_runs_cannot_share_a_save_folder(self):
        words = [*self.job_mt_train().words[:-2], "--save-dir", self.disk / "models"]
        first = self.start(changed(words, "--max-epoch", 10**6), stderr=subprocess.DEVNULL)
        self.wait_for(self.disk / "models/checkpoint_last", first)
        self.assert_refused(self.assay(*words), "another run is saving")

    def test_of_several_bundles_of_one_name_one_is_written(self):
        twin = shutil.copytree(STORED, self.folder / "twin")
        path = self.disk / "all.tar.gz"
        rivals = [self.start(["bundle", run, "--out", path]) for run in (STORED, twin)]
        self.assertEqual(sorted(rival.wait() for rival in rivals), [0, 2])
        self.assertEqual(list(self.disk.iterdir()), [path])
        self.call("verify", path, status=0)

    def test_two_downloads_of_one_model_both_get_it(self):
        job = self.prepare("download")
        rivals = [self.start(job.words) for _ in range(2)]
        self.assertEqual([rival.wait() for rival in rivals], [0, 0])
        self.assertEqual(len(list(self.disk.glob("*/snapshots/*/*"))), 3)
        self.assertEqual(leftovers(self.disk) + corrupt_files(self.disk), [])

    def test_a_draft_is_swept_only_once_its_process_has_gone(self):
        hideout = write_files(self.out / ".assay-draft-abcdef", {"lock": "", "files/half": ""})
        with open(hideout / "lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.assert_refused(self.call(*self.job_judge().words), "another run is writing")
        self.call(*self.job_judge().words, status=1)
        self.assertEqual(leftovers(self.disk), [])

    def test_a_finished_draft_that_cannot_join_its_folder_is_kept_until_it_can(self):
        files = {"lock": "", "whole/a": "first", "whole/b": "second", "whole/c": "third"}
        write_files(self.disk / ".assay-draft-abcdef", files)
        write_files(self.disk, {"b": "another's"})
        run = self.call("bundle", STORED, "--out", self.disk / "one.tar.gz", status=0)
        self.assertIn("finished files stay in", run.stderr)
        self.assertEqual((self.disk / "b").read_text(), "another's")
        (self.disk / "b").unlink()
        self.call("bundle", STORED, "--out", self.disk / "two.tar.gz", status=0)
        texts = [(self.disk / name).read_text() for name in "abc"]
        self.assertEqual(texts, ["first", "second", "third"])
        self.assertEqual(leftovers(self.disk), [])


class OrdinaryUserTest(FaultTest):
    """Root becomes nobody. There is no HOME, and the working folder cannot be written."""

    def setUp(self):
        super().setUp()
        self.program = shutil.copy(ASSAY, self.folder)
        kept = ("PATH", "OMP_NUM_THREADS")
        self.environment = {name: self.environment[name] for name in kept}
        self.disk.chmod(0o777)
        self.folder.chmod(0o755)
        self.addCleanup(subprocess.run, ["chmod", "-R", "u+rwX", self.folder], check=True)

    def call_as_user(self, *words, status):
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        self.folder.chmod(0o555)
        process = self.start(words, **user)
        said = " ".join("".join(process.communicate()).split())
        self.folder.chmod(0o755)
        self.assertEqual(process.returncode, status, said)
        return said

    def test_a_folder_that_cannot_be_written_is_found_before_the_work(self):
        words = self.job_mt_train().words
        self.assertIn("choose a folder with --out", self.call_as_user(*words[:-2], status=3))
        (self.disk / "models").mkdir(0o555)
        said = self.call_as_user(*words, "--save-dir", self.disk / "models", status=3)
        self.assertIn("cannot write to", said)
        self.assertNotIn("epoch", said)

    def test_a_destdir_that_cannot_be_written_is_a_mistake_of_usage(self):
        self.write("text.en", "a b\n")
        words = ["mt", "prepare", "-s", "en", "--only-source", "--trainpref", "text"]
        said = self.call_as_user(*words, "--destdir", "data", "--out", self.disk / "run", status=2)
        self.assertIn("cannot write in", said)

    def test_checkpoints_out_of_reach_are_not_taken_for_none(self):
        words = self.job_sft().words
        self.call_as_user(*words, status=0)
        for mode, status, part in ((0, 2, "cannot read the folder"), (0o555, 3, "cannot write to")):
            (self.out / "checkpoints").chmod(mode)
            self.assertIn(part, self.call_as_user(*changed(words, "--steps", 6), status=status))
        self.assertEqual((self.out / "metrics.jsonl").read_text().count('"grad_norm"'), 4)

    def test_a_node_passes_unless_a_file_that_is_judged_is_refused(self):
        files = {f"{PORT}/state": "4: ACTIVE\n", f"{PORT}/rate": "400 Gb/sec\n"}
        files |= {f"{PORT}/link_layer": "InfiniBand\n", f"{PORT}/counters/symbol_error": "0\n"}
        write_files(self.sysroot, files | {f"{ECC}/ce_count": "0\n", f"{ECC}/ue_count": "0\n"})
        words = self.job_accept().words[:-1]
        self.call_as_user(*words, self.out, status=0)
        names = ("sys/class/infiniband", f"{PORT}/counters/symbol_error", f"{ECC}/ue_count")
        for number, name in enumerate(names):
            with self.subTest(name):
                mode = (self.sysroot / name).stat().st_mode
                (self.sysroot / name).chmod(0)
                said = self.call_as_user(*words, self.disk / str(number), status=3)
                (self.sysroot / name).chmod(mode)
                self.assertIn(f"may not read {self.sysroot / name}", said)

    def test_an_unreadable_log_is_named_and_its_import_does_not_pass(self):
        write_files(self.folder, {"logs/a/dmesg.txt": XID.replace("79", "13"), "logs/b/x": XID})
        (self.folder / "logs/b").chmod(0)
        said = self.call_as_user("import", "logs", "--out", self.out, status=3)
        self.assertIn("logs/b: Permission denied", said)

    def test_a_run_that_cannot_be_read_whole_is_neither_verified_nor_judged(self):
        run = shutil.copytree(STORED, self.folder / "stored")
        (run / "spec.yaml").chmod(0)
        for words in (["verify", run], ["judge", run, "--out", self.out]):
            self.assertIn("spec.yaml: Permission denied", self.call_as_user(*words, status=2))
        self.assertFalse(self.out.exists())


if __name__ == "__main__":
    unittest.main()
