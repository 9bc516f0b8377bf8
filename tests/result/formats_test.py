"""Every format that assay stores has an example in tests/data, written by the release that brought
it in. Never make one again. Here are the bundle, the campaign, and newer versions.

The other examples are opened by result/format_1_test.py (a result and its journal),
train/faults_test.py (checkpoints), tasks/format_1_translation_test.py, tasks/projector_test.py,
trace/paired_test.c (a paired trace and a window) and trace/simulate_test.py (a cost table).
"""

import hashlib
import json
import shutil
import subprocess
import unittest

from harness import DATA, AssayTest
from replaying import free_port

BUNDLE = DATA / "format_1_bundle.tar.gz"
NEWER = "newer"


class FormatsTest(AssayTest):
    def copy(self, name):
        return shutil.copytree(DATA / name, self.new_folder())

    def unpack(self):
        subprocess.run(["tar", "xf", BUNDLE], cwd=self.folder, check=True)
        return self.folder / "format_1_bundle"

    def edit(self, path, **changes):
        """Checksums beside it are kept true, as a newer assay would have them."""
        before = hashlib.sha256(path.read_bytes()).hexdigest()
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
        listing = path.with_name("SHA256SUMS")
        if listing.exists():
            after = hashlib.sha256(path.read_bytes()).hexdigest()
            listing.write_text(listing.read_text().replace(before, after))

    def resume_campaign(self, study, status):
        """No server is there, so it gets as far as the canary."""
        plan = study / "plan/campaign.yaml"
        plan.write_text(plan.read_text().replace("URL", f"http://127.0.0.1:{free_port()}"))
        self.environment["no_proxy"] = "127.0.0.1"
        words = ["trace", "campaign", plan, "--resume", "--out", study]
        return self.call(*words, status=status, folder=study)

    def test_the_stored_bundle_verifies_and_is_judged_as_it_was(self):
        self.call("verify", BUNDLE, status=0)
        run = self.assay("judge", self.unpack(), status=1)
        gate = run.gate("nccl.all_reduce.busbw")
        self.assertEqual((gate["verdict"], gate["value"], gate["min"]), ("fail", 100, 150))
        self.call("bundle", "format_1_bundle", "--out", "again.tar.gz", status=0)

    def test_the_stored_campaign_keeps_its_steps_and_what_it_froze(self):
        study = self.copy("format_1_campaign")
        run = self.resume_campaign(study, status=3)
        self.assertIn("no server is ready", run.select("checks", "canary")[0]["reason"])
        for name in "audit/result.json", "window/result.json":
            stored = DATA / "format_1_campaign" / name
            self.assertEqual((study / name).read_bytes(), stored.read_bytes())
        self.write(study / "plan/criteria.yaml", "thresholds: {compare.hit_ratio.error: {max: 9}}")
        self.assert_refused(self.resume_campaign(study, status=2), "'criteria' has changed")

    def test_a_newer_bundle_is_refused(self):
        top = self.unpack()
        self.edit(top / "manifest.json", schema=2)
        subprocess.run(["tar", "czf", "newer.tar.gz", top.name], cwd=self.folder, check=True)
        for words in ("verify", "newer.tar.gz"), ("verify", top), ("report", top):
            self.assert_refused(self.assay(*words), "schema 2", NEWER)

    def test_a_newer_campaign_is_refused(self):
        study = self.copy("format_1_campaign")
        self.edit(study / "steps.json", format=2)
        self.assert_refused(self.resume_campaign(study, status=2), "format 2", NEWER)

    def test_a_newer_journal_is_refused(self):
        journal = (DATA / "format_1_run/journal.jsonl").read_text()
        self.write("killed/journal.jsonl", journal.replace('"schema":1', '"schema":2'))
        self.assert_refused(self.assay("report", "killed"), "schema is 2", NEWER)

    def test_a_newer_checkpoint_is_refused(self):
        run = self.copy("format_1_training")
        self.edit(run / "checkpoints/step-2/checkpoint.json", format=3)
        self.assert_refused(self.call("sft", "--resume", run), "format 3", NEWER)

    def test_a_newer_translation_model_is_refused(self):
        for name in "recipe.json", "config.json":
            stored = self.copy("format_1_translation")
            self.edit(stored / "models/checkpoint_last" / name, format=2)
            words = ["--path", stored / "models/checkpoint_last", "--device", "cpu"]
            words += ["--input", stored / "valid.en"]
            run = self.assay("mt", "translate", stored / "data", *words)
            self.assert_refused(run, "format is 2", NEWER)

    def test_translations_newer_checkpoint_and_data_are_refused(self):
        words = ["--max-tokens", 64, "--max-update", 151, "--lr", 0.02, "--device", "cpu"]
        for stack in "encoder", "decoder":
            words += [f"--{stack}-embed-dim", 8, f"--{stack}-attention-heads", 1]
        for name in "models/checkpoints/step-150/checkpoint.json", "data/recipe.json":
            stored = self.copy("format_1_translation")
            self.edit(stored / name, format=3)
            run = self.assay(
                "mt", "train", stored / "data", "--save-dir", stored / "models", *words
            )
            self.assert_refused(run, " 3, ", NEWER)


if __name__ == "__main__":
    unittest.main()
