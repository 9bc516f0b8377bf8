"""assay sft --train projector on presets: its data, its memory, resuming and ranks."""

import gzip
import json
import random
import shutil
import unittest

from harness import DATA
from layouts import LayoutCases, weights_of
from training import TrainingTest, steps_of

TINY = ["--preset", "tiny", "--train", "projector", "--encoder", "tiny"]
SMALL_STEPS = ["--max-length", 64, "--batch-tokens", 192]
RECORDS = [("ACGUACGUAGGC", "a hairpin"), ("GGGAAACCC", "5S rRNA, partial"), ("UU", "x")]
FRAME_TOKENS = 3  # the encoder's two, and the stop; without a tokenizer a byte is a token


def as_fasta(records):
    return "".join(f">id{n} {text}\n{letters}\n" for n, (letters, text) in enumerate(records))


def random_records(count):
    draw = random.Random(0)
    return [
        ("".join(draw.choices("ACGU", k=draw.randint(3, 50))), draw.choice(["tRNA", "snoRNA"]))
        for _ in range(count)
    ]


class ProjectorTest(TrainingTest):
    def train(self, contents, *words, name="data.fasta", status=0):
        return self.sft(*TINY, "--data", self.write(name, contents), *words, status=status)


class DataTest(ProjectorTest):
    def loss_on(self, contents, *words, name="data.fasta"):
        return self.train(contents, *words, "--no-save", name=name).value("train.loss")

    def test_every_spelling_of_the_same_records_gives_the_same_loss(self):
        plain = as_fasta(RECORDS)
        expected = self.loss_on(plain)
        untidy = (
            "; a comment\r\n\r\n>a\ta hairpin \r\nacgt acgt\r\n\r\n;more\r\nAGGC\r\n"
            "\ufeff> b 5S rRNA, partial\r\nGGG\r\nAAACCC\r\n>c\u00a0x\r\nTU"
        )
        self.assertEqual(self.loss_on(untidy), expected)
        self.assertEqual(self.loss_on(gzip.compress(plain.encode()), name="data.fa.gz"), expected)
        rows = [{"sequence": letters, "annotation": text} for letters, text in RECORDS]
        self.assertEqual(self.loss_on("\n".join(map(json.dumps, rows)), name="a.jsonl"), expected)
        rows = [{"rna": letters, "text": text} for letters, text in RECORDS]
        fields = ["--input-field", "rna", "--target-field", "text"]
        self.assertEqual(self.loss_on(json.dumps(rows), *fields, name="a.json"), expected)
        self.assertNotEqual(self.loss_on(plain.replace("GGGA", "GGGC")), expected)

    def test_records_survive_the_edges_of_the_readers_buffer(self):
        records = [("ACGU" * 5, "tRNA")] * 9000
        run = self.train(as_fasta(records), *SMALL_STEPS, "--steps", 1, "--no-save")
        self.assertEqual(run.value("data.samples"), 9000)
        self.assertEqual(run.value("data.characters"), 9000 * 20)
        self.assertEqual(run.value("data.unknown_characters"), 0)

    def test_every_row_and_every_unknown_character_is_counted(self):
        records = [("ACé9U", "kept"), ("A" * 100, "cut"), ("AC", "z" * 70), ("AC", ""), ("", "z")]
        run = self.train(as_fasta(records), *SMALL_STEPS)
        room = 64 - FRAME_TOKENS - len("cut")
        expected = {"rows": 5, "samples": 2, "truncated": 1, "dropped": 1, "empty": 2}
        expected |= {"characters": 5 + room, "unknown_characters": 2}
        expected |= {"supervised_tokens": len("kept.cut."), "tokens": 5 + 4 + FRAME_TOKENS + 64}
        self.assertEqual({name: run.value(f"data.{name}") for name in expected}, expected)
        self.assertIn("not in the encoder's vocabulary", run.stderr)
        run = self.train(as_fasta(records), *SMALL_STEPS, "--overlong", "drop")
        self.assertEqual((run.value("data.samples"), run.value("data.dropped")), (1, 2))

    def test_bad_data_is_refused_with_its_line(self):
        for name, contents, parts in (
            ("a.txt", "\nACGU\n", ["a.txt:2", "neither a record of FASTA"]),
            ("a.fa", ">a x\nAC\n>b y\nACGU>c z\nAC\n", ["a.fa:3", "on a new line"]),
            ("a.fa", ">only-a-name\nACGU\n", ["no sample", "follows the name"]),
            (
                "a.jsonl",
                '{"seq": "AC", "annotation": "x"}',
                ["a.jsonl:1", "seq, ", "--input-field"],
            ),
            ("a.jsonl", '{"sequence": "AC", "annotation": 3}', ["'annotation' is a number"]),
        ):
            with self.subTest(contents):
                self.assert_refused(self.train(contents, name=name, status=2), *parts)

    def test_flags_that_do_not_go_together_are_refused(self):
        data = ["--preset", "tiny", "--data", self.write("a.fa", as_fasta(RECORDS))]
        for words, complaint in (
            ([*data, "--train", "projector"], "needs --encoder"),
            ([*data, "--train", "lora", "--encoder", "tiny"], "are for --train projector"),
            ([*data, "--encoder", "tiny", "--lora-rank", 4], "takes no --lora option"),
            ([*data, "--encoder", "rnafm"], "did you mean 'rna-fm'"),
            ([*TINY, "--synthetic", "--steps", 1], "not --synthetic"),
        ):
            with self.subTest(words):
                self.assert_refused(self.sft(*words, status=2), complaint)


class TrainTest(LayoutCases, ProjectorTest):
    def test_the_loss_falls_on_rnacentrals_sample(self):
        text = self.shared("finetuning/rna/rnacentral_sample.fasta").read_text()
        records = [">" + record for record in text.split(">")[1:]]
        self.assertEqual(len(records), 1400)
        held_out = self.write("held-out.fasta", "".join(records[::40]))
        del records[::40]
        words = ["--eval-data", held_out, "--max-length", 128, "--batch-tokens", 1024]
        run = self.train("".join(records), *words, "--steps", 30, "--lr", 1e-2, "--no-save")
        before, after = run.value("eval.initial_loss"), run.value("eval.loss")
        print(f"held-out loss on RNAcentral: {before:.3f} to {after:.3f}")
        self.assertLess(after, before - 0.1)
        self.assertLess(run.value("train.loss"), run.value("train.initial_loss") - 0.1)

    def test_only_the_projector_has_gradients_and_state(self):
        run = self.train(as_fasta(RECORDS))
        length = 128 * 64 + 128
        self.assertEqual(run.value("model.trainable_parameters"), length)
        self.assertEqual(sum(map(len, weights_of(run).values())), length)
        detail = run.one("measurements", "train.planned_memory")["detail"]
        sizes = {use: float(size) * 2**30 for use, size in map(str.split, detail.split(", "))}
        frozen = run.value("model.parameters") + run.value("encoder.parameters")
        self.assertAlmostEqual(sizes["weights"] / (4 * (frozen + length)), 1, delta=0.02)
        self.assertAlmostEqual(sizes["gradients"] / (4 * length), 1, delta=0.02)
        self.assertAlmostEqual(sizes["optimizer"] / (8 * length), 1, delta=0.05)

    def test_flops_are_those_of_the_three_models(self):
        rows, targets = 20 + 2, len("tRNA") + 1
        tokens = rows + targets
        encoder = 2 * (2 * rows * (4 * 64 * 64 + 2 * 64 * 128) + 4 * 64 * rows**2)
        projector = 4 * rows * 64 * 128
        block = 128 * (128 + 64 + 64) + 128 * 128 + 3 * 128 * 384
        decoder = 2 * (4 * block * tokens + 12 * 128 * tokens * (tokens + 1) // 2)
        head = 4 * 1024 * 128 * targets
        (step,) = steps_of(self.train(as_fasta([("ACGU" * 5, "tRNA")]), "--no-save"))
        self.assertEqual(step["flops"], encoder + projector + decoder + head)

    def test_a_resumed_run_equals_an_unbroken_one(self):
        job = [as_fasta(random_records(12)), *SMALL_STEPS, "--projector-type", "mlp"]
        whole, broken = self.train(*job, "--steps", 7), self.train(*job, "--steps", 3)
        self.call("sft", "--resume", broken.folder, "--steps", 7, status=0)
        self.assertEqual(weights_of(broken), weights_of(whole))
        for change in (["--projector-type", "linear"], ["--instruction", "Name it"]):
            self.call("sft", "--resume", broken.folder, "--steps", 8, *change, status=2)

    def test_data_ranks_train_as_one_does_and_other_layouts_are_refused(self):
        data = self.write("a.fa", as_fasta(random_records(12)))
        job = [*TINY, "--data", data, *SMALL_STEPS, "--steps", 6, "--projector-type", "mlp"]
        job += ["--eval-data", self.write("one.fa", as_fasta(RECORDS[:1]))]
        alone, shared = self.sft_on(1, *job), self.sft_on(2, *job)
        self.assert_same_training(shared, alone)
        self.assertTrue((shared.folder / "model" / "projector_config.json").exists())
        for flag in ("--tp", "--cp", "--fsdp"):
            self.assert_refused(self.sft_on(2, *job, flag, 2, status=2), "takes no --tp")

    def test_a_preset_generates_with_the_weights_of_its_seed(self):
        """Its one target is learnt, and so the loss is the mean of the output's scores."""
        data = as_fasta([("ACGUAC", "x")])
        words = ["--seed", 7, "--eval-data", self.write("same.fa", data)]
        run = self.train(data, *words, "--steps", 30, "--lr", 1e-2)
        rows = self.write("rows.jsonl", '{"rna": "ACGUAC", "id": 5}\n')
        generate = ["generate", "--projector", run.folder / "model", "--device", "cpu"]
        self.assert_refused(self.assay(*generate, "--input", rows), "rows.jsonl:1", "--input-field")
        self.assert_refused(self.assay(*generate, "--prompt", " "), "is empty")
        words = ["--input", rows, "--input-field", "rna", "--max-new-tokens", 4]
        output = self.assay(*generate, *words, status=0).folder / "generations.jsonl"
        answer = json.loads(output.read_text())
        self.assertEqual((answer["id"], answer["token_ids"]), (5, [ord("x"), 256]))
        self.assertAlmostEqual(-sum(answer["logprobs"]) / 2, run.value("eval.loss"), delta=1e-4)


class StoredTest(TrainingTest):
    """Between two presets, this projector was taught that ACGUAC is an "x"."""

    def generate(self, *words):
        return self.assay("generate", "--prompt", "ACGUAC", "--device", "cpu", *words)

    def test_format_1_still_gives_what_it_learnt(self):
        run = self.generate("--projector", DATA / "format_1_projector")
        answer = json.loads((run.folder / "generations.jsonl").read_text())
        self.assertEqual(answer["token_ids"], [ord("x"), 256])

    def test_what_does_not_fit_it_is_refused(self):
        folder = shutil.copytree(DATA / "format_1_projector", self.folder / "stored")
        self.assert_refused(self.generate("--model", folder), "it is a projector")
        self.assert_refused(self.generate("--projector", self.folder), "no projector_config.json")
        self.assert_refused(self.generate("--projector", folder, "--chat"), "takes no --chat")
        self.assert_refused(self.generate("--projector", folder, "--encoder", "rna-fm"), "not fit")
        card = json.loads((folder / "projector_config.json").read_text())
        for change, complaint in (
            ({"format": 2}, "newer assay"),
            ({"type": "conv"}, "damaged"),
            ({"ids_before": [-1]}, "damaged"),
            ({"ids_after": [1024]}, "ids that the model lacks"),
            ({"type": "mlp"}, "projector.linear_2.weight"),
        ):
            with self.subTest(change):
                self.write("stored/projector_config.json", json.dumps(card | change))
                self.assert_refused(self.generate("--projector", folder), complaint)


if __name__ == "__main__":
    unittest.main()
