"""What a run, a bundle or a checkpoint names cannot lie outside its folder."""

import hashlib
import io
import shutil
import tarfile
import unittest

from generating import write_small_model
from harness import DATA
from stored import StoredTest, record, table

EMPTY_SHA256 = hashlib.sha256(b"").hexdigest()


class ConfinementTest(StoredTest):
    def pack(self, listed, names):
        """Empty files, or folders where names end in a slash, and a listing."""
        listing = "".join(f"{EMPTY_SHA256}  {name}\n" for name in listed).encode()
        with tarfile.open(self.folder / "packed.tar.gz", "w:gz") as archive:
            member = tarfile.TarInfo("top/SHA256SUMS")
            member.size = len(listing)
            archive.addfile(member, io.BytesIO(listing))
            for name in names:
                member = tarfile.TarInfo(name)
                member.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                archive.addfile(member)
        return "packed.tar.gz"

    def test_verify_fails_an_archive_that_would_unpack_elsewhere(self):
        self.call("verify", self.pack(["a"], ["top/a"]), status=0)
        for listed, name, finding in (
            ("../../beside", "top/../../beside", "file.outside"),
            (f"../{self.folder}/beside", f"{self.folder}/beside", "file.outside"),
            ("../beside", "beside", "file.added"),
            ("a", "../beside/", "file.outside"),
        ):
            run = self.assay("verify", self.pack([listed], [name]), status=1)
            self.assertIn(finding, [gate["name"] for gate in run.result["gates"]])

    def test_a_listing_cannot_vouch_for_a_file_beside_its_folder(self):
        self.write("beside", "")
        for name in "../beside", self.folder / "beside":
            self.write("run/SHA256SUMS", f"{EMPTY_SHA256}  {name}\n")
            self.assertEqual(self.assay("verify", "run", status=1).value("files.intact"), 0)

    def test_a_result_names_no_file_outside(self):
        beside = self.write("beside.csv", "from,a\na,1\n")
        for index, path in enumerate(["../beside.csv", "a/../../beside.csv", str(beside)]):
            check = {"name": "a", "subject": "node1", "status": "error", "log": path}
            for key, item in (
                ("tables", table("a", "node1", "matrix", path)),
                ("checks", check),
                ("runs", {"name": "a", "path": path, "verdict": "pass"}),
            ):
                stored = self.store(f"{key}{index}", record(**{key: [item]}))
                self.assert_refused(self.assay("report", stored), "outside")

    def test_no_link_in_a_run_is_followed_outside(self):
        private = self.store("private", record(), {"spec.yaml": "name: private"})
        member = {"name": "a", "path": "member", "verdict": "pass"}
        for link, target, result in (
            ("member", private, record(runs=[member])),
            ("spec.yaml", private / "spec.yaml", record()),
            ("result.json", private / "result.json", record()),
        ):
            stored = self.store(f"with-{link}", result)
            (stored / "SHA256SUMS").unlink()
            (stored / link).unlink(missing_ok=True)
            (stored / link).symlink_to(target)
            for words in ["judge"], ["diff", private]:
                self.assert_refused(self.assay(*words, stored), link, "outside")
            self.assert_refused(self.call("bundle", stored), link, "outside")

    def test_import_follows_no_link_in_an_archive(self):
        line = "[1.5] NVRM: Xid (PCI:0000:3b:00): {}, pid=1, an error\n"
        beside = self.write("beside.log", line.format(79))
        with tarfile.open(self.folder / "logs.tar", "w") as archive:
            archive.add(self.write("own.log", line.format(13)), "own.log")
            for name, kind in ("soft.log", tarfile.SYMTYPE), ("hard.log", tarfile.LNKTYPE):
                member = tarfile.TarInfo(name)
                member.type, member.linkname = kind, str(beside)
                archive.addfile(member)
        run = self.assay("import", "logs.tar", "--host", "node1")
        codes = {item.get("labels", {}).get("code") for item in run.result["measurements"]}
        self.assertEqual(codes - {None}, {13})
        self.assertFalse(any(path.is_symlink() for path in run.folder.rglob("*")))

    def test_a_model_cannot_link_a_private_file_into_the_one_that_is_trained(self):
        model = write_small_model(self.folder / "model")
        (model / "merges.txt").symlink_to(self.write("private.txt", "private"))
        (model / "vocab.json").symlink_to(self.write("base/vocab.json", "{}"))
        (model / "special_tokens_map.json").symlink_to(self.write("hub/blobs/ab/abcd", "{}"))
        words = ["--model", model, "--synthetic", "--steps", 1, "--max-length", 16]
        run = self.assay("sft", *words, "--batch-tokens", 16, "--device", "cpu", status=0)
        self.assertFalse((run.folder / "model/merges.txt").exists())
        for name in "vocab.json", "special_tokens_map.json":
            self.assertEqual((run.folder / "model" / name).read_text(), "{}")

    def test_a_checkpoint_reads_no_file_outside(self):
        for way in "name", "link":
            run = shutil.copytree(DATA / "format_1_training", self.folder / way)
            step = run / "checkpoints/step-2"
            moved = (step / "state-0.safetensors").rename(run / "state-0.safetensors")
            if way == "link":
                (step / moved.name).symlink_to(moved)
            else:
                listing = (step / "SHA256SUMS").read_text()
                (step / "SHA256SUMS").write_text(listing.replace("  state", "  ../../state"))
            self.assert_refused(self.call("sft", "--resume", run), "damaged", moved.name)


if __name__ == "__main__":
    unittest.main()
