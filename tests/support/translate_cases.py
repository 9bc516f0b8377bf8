"""assay mt translate on a random model, against a search of it in PyTorch. For any device."""

import json
import random
import signal
import struct
import subprocess
import time

from declared import undeclared_measurements
from harness import write_files
from translating import DEFAULTS, EOS, UNK, TranslatingTest, join_lines, search

try:
    import torch
    import translator_reference
    from translator_parity import make_config
except ImportError:
    torch = None

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
ENGLISH = [*SPECIALS, "the", "dog", "d@@", "o@@", "g@@", "s", ",", "!", "&apos;s", *"abcdefghijk"]
GERMAN = [
    *SPECIALS,
    "der",
    "Hun@@",
    "de@@",
    "ä",
    ".",
    ",",
    "&quot;",
    "@-@",
    *"ABCDEFGHIJKLMNOPQRST",
]
MOST_POSITIONS = 40
SHORT = {"beam": 3, "max_len_b": 12}


def flags_of(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def dictionary_of(words):
    return join_lines(f"{word} 1" for word in words[len(SPECIALS) :])


def spell(ids, unknown="<unk>", removes_bpe=False):
    words = [unknown if token == UNK else GERMAN[token] for token in ids if token not in (0, EOS)]
    return (" ".join(words) + " ").replace("@@ " if removes_bpe else "\0", "").strip()


def lines_of(path):
    return path.read_text().split("\n")[:-1]


class TranslateTest(TranslatingTest):
    device = "cpu"

    def setUp(self):
        super().setUp()
        if torch is None:
            self.skip_aloud("PyTorch is not installed; scripts/test gets it")
        stacks = [(len(words), 64, 96, 2, 2) for words in (ENGLISH, GERMAN)]
        self.config = make_config("none", *stacks, max_positions=MOST_POSITIONS)
        self.weights = translator_reference.random_weights(self.config, seed=1)
        # With small biases and sharp attention, the source and the history decide each token.
        for name, values in self.weights.items():
            if name.endswith("bias"):
                values *= 0.1
            elif name.endswith(("q_proj.weight", "k_proj.weight", "output_projection.weight")):
                values *= 3
        dictionaries = {"dict.en.txt": dictionary_of(ENGLISH), "dict.de.txt": dictionary_of(GERMAN)}
        self.data = write_files(self.folder / "data", dictionaries)
        self.model = write_files(self.folder / "model", dictionaries)
        self.save_model()
        chance = random.Random(1)
        self.sources = [
            [*chance.choices(range(UNK, len(ENGLISH)), k=length), EOS]
            for length in (5, 1, 12, 3, 9, 2, 7, 15, 4, 6, 10, 8)
        ]
        self.write_side("en", self.sources)

    def save_model(self):
        (self.model / "config.json").write_text(json.dumps(self.config))
        translator_reference.write_weights(self.model, self.weights)

    def write_side(self, language, sentences):
        count, ids = len(sentences), sum(sentences, [])
        offsets = [2 * sum(map(len, sentences[:index])) for index in range(count)]
        index = struct.pack(f"<QBQ{count}i{count}q", 1, 8, count, *map(len, sentences), *offsets)
        self.write(f"data/test.en-de.{language}.idx", b"MMIDIDX\0\0" + index)
        self.write(f"data/test.en-de.{language}.bin", struct.pack(f"<{len(ids)}H", *ids))

    def expected(self, source, settings, width=None):
        peer = translator_reference.Reference(self.config, self.weights, "cpu")

        def predict(ids):
            with torch.no_grad():
                return peer.log_probabilities([source], [ids])[0, -1].tolist()

        return search(predict, width or len(source), **(DEFAULTS | settings))[1]

    def words(self, *flags):
        return ["mt", "translate", self.data, "--path", self.model, "--device", self.device, *flags]

    def translate(self, *flags, settings=SHORT, status=0):
        run = self.assay(*self.words(*flags_of(settings), *flags), status=status)
        run.lines = lines_of(run.folder / "translations.txt") if status == 0 else None
        return run


class TranslateCases:
    def test_translations_are_those_of_a_search_in_pytorch(self):
        results = []
        for settings in (
            {"beam": 1, "max_len_b": 12},
            {"beam": 5, "max_len_a": 1.2, "max_len_b": 3},
            {"beam": 3, "max_len_b": 12, "lenpen": 0.3, "unkpen": 4, "min_len": 3},
        ):
            wanted = [self.expected(source, settings) for source in self.sources]
            run = self.translate(settings=settings)
            self.assertEqual(run.lines, list(map(spell, wanted)), settings)
            self.assertEqual(run.value("translate.tokens"), sum(map(len, wanted)))
            results += wanted
        self.assertGreater(len(set(map(tuple, results))), 20)
        self.assertGreater(len(set(map(len, results))), 6)

    def test_the_size_of_a_batch_changes_nothing(self):
        whole = self.translate().lines
        for flags in (["--batch-size", 1], ["--batch-size", 5], ["--max-tokens", 3]):
            self.assertEqual(self.translate(*flags).lines, whole, flags)

    def test_the_length_limit_comes_from_the_longest_source_of_fairseqs_batch(self):
        self.write_side("de", [[4, EOS]] * len(self.sources))
        settings = {"beam": 2, "max_len_a": 0.5, "max_len_b": 0}
        lengths = sorted(map(len, self.sources))
        widths = {length: lengths[rank // 4 * 4 + 3] for rank, length in enumerate(lengths)}
        wanted = [self.expected(ids, settings, widths[len(ids)]) for ids in self.sources]
        self.assertNotEqual(wanted, [self.expected(ids, settings) for ids in self.sources])
        run = self.translate("--batch-size", 4, settings=settings)
        self.assertEqual(run.lines, list(map(spell, wanted)))

    def test_a_split_is_scored_on_tokens_or_detokenised(self):
        sacrebleu = self.require("sacrebleu")
        moses = self.require("sacremoses").MosesDetokenizer("de")
        found = [self.expected(source, SHORT) for source in self.sources]
        references = [[*ids[1:-1], 5, 7, 8, UNK, EOS] for ids in found]
        self.write_side("de", references)

        def text(sentences, unknown, flags):
            lines = [spell(ids, unknown, removes_bpe=bool(flags)) for ids in sentences]
            return [moses.detokenize(x.split()) for x in lines] if "--sacrebleu" in flags else lines

        for flags, tokenizer in (
            ([], "none"),
            (["--remove-bpe"], "none"),
            (["--sacrebleu"], "13a"),
        ):
            wanted = sacrebleu.corpus_bleu(
                text(found, "HYP", flags), [text(references, "REF", flags)], tokenize=tokenizer
            )
            run = self.translate(*flags)
            self.assertGreater(min(wanted.counts), 0)
            self.assertAlmostEqual(run.value("bleu"), wanted.score)
            self.assertEqual(run.lines, text(found, "<unk>", flags))
            self.assertEqual(
                lines_of(run.folder / "references.txt"), text(references, "<<unk>>", flags)
            )
        self.assertEqual(undeclared_measurements(run.result), set())
        self.call("verify", run.folder, status=0)
        floor = self.write("site.yaml", "thresholds:\n  bleu: {min: 99}\n")
        self.translate("--spec", floor, status=1)

    def test_a_floor_on_bleu_is_not_met_without_references(self):
        self.translate(
            "--spec", self.write("site.yaml", "thresholds:\n  bleu: {min: 1}\n"), status=3
        )

    def test_raw_text_goes_through_the_models_recipe_and_back(self):
        moses = self.require("sacremoses").MosesDetokenizer("de")
        steps = {"lowercase": True, "normalize": True, "tokenize": True, "split-hyphens": False}
        self.write("model/recipe.json", json.dumps({"format": 1, "bpe": True, **steps}))
        self.write("model/bpe.codes", "#version: 0.2\nt h\nth e</w>\n")
        source = [*map(ENGLISH.index, ["the", "d@@", "o@@", "g@@", "s", ",", "a", "!"]), EOS]
        wanted = moses.detokenize(spell(self.expected(source, SHORT), removes_bpe=True).split())
        run = self.translate("--input", self.write("input.en", "The dogs, a!\r\n"))
        self.assertEqual(run.lines, [wanted])
        self.data = self.model
        command = self.words("-s", "en", "-t", "de", "--input", "-", "--output", "/dev/stderr")
        piped = subprocess.run(
            [self.program, *command, *flags_of(SHORT), "--out", self.new_folder()],
            input="The dogs, a!",
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertIn(wanted, piped.stderr.split("\n"))

    def test_the_output_may_lie_in_the_new_run_folder(self):
        folder = self.new_folder()
        words = self.words(*flags_of(SHORT), "--out", folder, "--output", folder / "output.de")
        self.call(*words, status=0)
        self.assertEqual(lines_of(folder / "output.de"), lines_of(folder / "translations.txt"))

    def test_empty_and_overlong_lines_keep_their_places_and_are_counted(self):
        text = self.write("input.en", join_lines(["", "dog zebra", " \t", "a " * 100, ""]))
        run = self.translate("--input", text, "--output", "output.de")
        short = self.expected([ENGLISH.index("dog"), UNK, EOS], SHORT)
        cut = self.expected([ENGLISH.index("a")] * (MOST_POSITIONS - 1) + [EOS], SHORT)
        self.assertEqual(run.lines, ["", spell(short), "", spell(cut), ""])
        self.assertEqual(lines_of(self.folder / "output.de"), run.lines)
        counts = {"sentences": 2, "empty": 3, "truncated": 1, "unknown_words": 1}
        self.assertEqual({name: run.value(f"translate.{name}") for name in counts}, counts)
        self.assertIn("line 4", " ".join(run.result["notes"]))
        self.assertAlmostEqual(
            run.value("translate.tokens_per_s") / run.value("translate.sentences_per_s"),
            (len(short) + len(cut)) / 2,
        )

    def test_a_translation_ends_within_the_models_positions(self):
        run = self.translate(settings={"beam": 2, "min_len": MOST_POSITIONS - 1})
        self.assertEqual(run.value("translate.tokens"), len(self.sources) * MOST_POSITIONS)

    def test_half_precision_mostly_agrees_on_the_first_word(self):
        settings = {"beam": 1, "max_len_b": 1}
        wanted = [spell(self.expected(source, settings)) for source in self.sources]
        for flag in ("--fp16", "--bf16"):
            found = self.translate(flag, settings=settings).lines
            self.assertGreaterEqual(sum(map(str.__eq__, found, wanted)), len(wanted) - 2, flag)

    def test_damaged_weights_never_pass(self):
        self.weights["decoder.layers.1.fc2.weight"] *= 1e38
        self.weights["decoder.layers.1.fc1.weight"] *= 1e38
        self.save_model()
        run = self.translate(status=3)
        self.assertIn("finite probability", run.one("checks", "translate")["reason"])
        self.assertFalse((run.folder / "translations.txt").exists())

    def test_a_signal_leaves_an_incomplete_run(self):
        text = self.write("input.en", "the dog\n" * 100_000)
        folder = self.new_folder()
        words = self.words("--input", text, "--batch-size", "1", "--out", folder)
        quiet = subprocess.DEVNULL
        with subprocess.Popen([self.program, *words], stdout=quiet, stderr=quiet) as process:
            self.addCleanup(process.kill)
            while process.poll() is None and not catches(process.pid, signal.SIGTERM):
                time.sleep(0.05)
            process.terminate()
        self.assertEqual(process.returncode, 3)
        checks = json.loads((folder / "result.json").read_text())["checks"]
        self.assertEqual([check["status"] for check in checks], ["interrupted"])

    def test_bad_requests_are_refused_before_any_work(self):
        text = self.write("input.en", "a\n")
        for flags, part in (
            (["--gen-subset", "valid"], "no split 'valid'"),
            (["--gen-subset", "test", "--input", text], "not both"),
            (["--fp16", "--bf16"], "not both"),
            (["--beam", 0], "from 1 to 125"),
            (["--batch-size", 0], "at least 1"),
            (["--min-len", MOST_POSITIONS], "40 positions"),
            (["--sampling"], "--sampling"),
            (["--input", self.write("blank.en", "\n \n")], "all 2 lines are empty"),
            (["--input", text, "--output", text], "replace the input"),
            (["--output", "missing/output.de"], "cannot write"),
            (["-s", "de", "-t", "en"], "is not the dictionary"),
        ):
            with self.subTest(flags):
                run = self.translate(*flags, settings={}, status=None)
                self.assert_refused(run, part)
                self.assertFalse(run.folder.exists())
        self.assert_refused(self.assay("mt", "translate", self.data), "give --path")
        self.assert_refused(self.assay("mt", "translate", self.data, "--path", text), ".pt files")

    def test_a_dictionary_of_the_same_size_and_other_words_is_refused(self):
        self.write("data/dict.de.txt", dictionary_of(GERMAN).replace("der ", "die "))
        self.assert_refused(self.translate(status=None), "dict.de.txt", "is not the dictionary")


def catches(process_id, number):
    with open(f"/proc/{process_id}/status") as status:
        mask = next(line.split()[1] for line in status if line.startswith("SigCgt"))
    return int(mask, 16) >> (number - 1) & 1
