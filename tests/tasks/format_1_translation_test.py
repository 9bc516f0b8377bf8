"""data/format_1_translation is what the first release of translation stored: a data folder, a
model and a checkpoint. Every later release must open them whole. Never make them again.

The run was in fp16 up to its checkpoint. metrics.jsonl is of its next four updates, in fp32, and
translations.txt is what that release made of valid.en.
"""

import json
import shutil
import unittest

from harness import DATA
from mt_training import MtTrainingTest, log_fields

STORED = DATA / "format_1_translation"
MODEL = ["--path", STORED / "models/checkpoint_last", "--device", "cpu", "--remove-bpe"]
RECIPE = ["--share-all-embeddings", "--lr", 0.02, "--max-tokens", 64, "--dropout", 0.01]
for stack in ("encoder", "decoder"):
    RECIPE += [f"--{stack}-embed-dim", 8, f"--{stack}-ffn-embed-dim", 8]
    RECIPE += [f"--{stack}-layers", 1, f"--{stack}-attention-heads", 1]


def lines_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


class Format1TranslationTest(MtTrainingTest):
    def resume(self, *words):
        models = shutil.copytree(STORED / "models", self.folder / "models")
        return self.train(STORED / "data", *RECIPE, "--save-dir", models, *words)

    def test_the_checkpoint_goes_on_over_its_data_as_it_did(self):
        run = self.resume("--max-update", 154)
        self.assertIn("in epoch 38, after update 150", run.stderr)
        for line, stored in zip(lines_of(run.folder), lines_of(STORED), strict=True):
            for key in stored.keys() & {"step", "tokens", "loss", "grad_norm", "eval_loss"}:
                self.assertAlmostEqual(line[key], stored[key], delta=1e-4, msg=key)
        self.assertEqual(log_fields(run, "valid")[0]["best_loss"], 0.436)

    def test_the_checkpoint_keeps_its_loss_scale(self):
        run = self.resume("--max-update", 151, "--fp16", "--fp16-init-scale", 4)
        self.assertEqual(log_fields(run, "train")[0]["loss_scale"], 128)

    def test_the_model_translates_raw_text_as_it_did(self):
        words = [*MODEL, "--input", STORED / "valid.en", "--sacrebleu"]
        run = self.assay("mt", "translate", STORED / "data", *words, status=0)
        name = "translations.txt"
        self.assertEqual((run.folder / name).read_bytes(), (STORED / name).read_bytes())

    def test_the_model_scores_the_data_as_it_did(self):
        words = [*MODEL, "--gen-subset", "valid"]
        run = self.assay("mt", "translate", STORED / "data", *words, status=0)
        self.assertAlmostEqual(run.value("bleu"), 44.06, delta=0.005)


if __name__ == "__main__":
    unittest.main()
