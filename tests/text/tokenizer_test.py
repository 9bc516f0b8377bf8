"""The tokenizer against llama.cpp's vectors, the `tokenizers` library and transformers."""

import json
import random
import shutil
import unicodedata
import unittest
from copy import deepcopy

from text_harness import TextTest, edit_json

FRAGMENTS = [
    *["the", " The", "don't", "I'LL", "it'ſ", "'K", " measurement", "x" * 40, "-" * 33, "...", "_"],
    *[" ", "  ", "\t", "\n", "\r\n", "\n\n", " \n ", "\x0b", "\x85", "\xa0", "\u180e", "\u2028"],
    *["\u3000", "\u200b", "\u200d", "\ufeff", "\0", "\x04", "\x1c", "\x7f", "\xad", "\ufffd"],
    *["1", "2024", "3.14159", "½", "²", "Ⅷ", "٣٤", "１２"],
    *["é", "e\u0301", "\u0301", "\u0323", "\u0344", "\u212b", "\u0958", "\u0f73", "\u09c7\u09be"],
    *["한글", "\u1112", "\u1161", "\u11ab", "\u11a7", "\uf900", "\u0338", "="],
    *["中文", "かな", "\u3099", "Привет", "مرحبا", "ไทย", "हिन्दी", "👩‍👩‍👧", "🇩🇪", "\U0010ffff"],
    *["<|im_end|>", "<|im_end", "<think>", "</think>", "<|eot_id|>", "<|endoftext|>", "<", "|>"],
]


def awkward_texts(fragments=FRAGMENTS, count=3000):
    chance = random.Random(1)
    mixes = ["".join(chance.choices(fragments, k=chance.randint(2, 9))) for _ in range(count)]
    return ["", *fragments, *mixes]


def old_characters():
    """Those of Unicode 3.2, on which every library's tables agree, in a changing context."""
    points = [chr(point) for point in range(0x30000)]
    known = [c for c in points if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]
    return [
        "".join(f"{c}{'a 1'[ord(c) % 3]}" for c in known[first : first + 500])
        for first in range(0, len(known), 500)
    ]


class Ids(TextTest):
    def assert_ids_match(self, folder, texts, reference=None):
        from tokenizers import Tokenizer

        reference = reference or Tokenizer.from_file(str(folder / "tokenizer.json"))
        replies = self.ask(folder, [{"encode": text, "with_bos": True} for text in texts])
        for text, reply, expected in zip(
            texts, replies, reference.encode_batch(texts), strict=True
        ):
            self.assert_same(reply["ids"], expected.ids, text)

    def real_texts(self):
        chat = self.shared("finetuning/chat")
        files = [path.read_text()[:200_000] for path in sorted(chat.iterdir())]
        contents = {message["content"] or "" for row in self.taubench() for message in row}
        return files + sorted(contents)

    def test_the_46_qwen_vectors(self):
        vectors = self.shared("finetuning/tokenizer_vectors")
        inputs = (vectors / "ggml-vocab-qwen2.gguf.inp").read_bytes().decode()
        texts = inputs.split("\n__ggml_vocab_test__\n")[:-1]
        lines = (vectors / "ggml-vocab-qwen2.gguf.out").read_text().splitlines()
        self.assertEqual(len(texts), 46)
        replies = self.ask(self.qwen(), [{"encode": text} for text in texts])
        self.assertEqual(
            [reply["ids"] for reply in replies], [list(map(int, line.split())) for line in lines]
        )

    def test_qwen_from_vocabulary_and_merges(self):
        for name, more in (("qwen3-tokenizer", self.real_texts()), ("qwen2.5-tokenizer", [])):
            folder = self.qwen(name)
            texts = awkward_texts() + old_characters() + more
            self.assert_ids_match(folder, texts, self.peer(folder).backend_tokenizer)

    def test_qwen_as_transformers_saves_it(self):
        self.peer(self.qwen()).save_pretrained(self.folder / "saved")
        self.assert_ids_match(self.folder / "saved", awkward_texts())

    def test_smollm2(self):
        self.require_peers()
        texts = awkward_texts() + old_characters()
        self.assert_ids_match(self.smollm2(), texts + self.real_texts())

    def test_llama_with_both_forms_of_merges(self):
        folder = self.llama()
        self.assert_ids_match(folder, awkward_texts() + old_characters())

        def join_merges(description):
            description["model"]["merges"] = list(map(" ".join, description["model"]["merges"]))

        edit_json(folder / "tokenizer.json", join_merges)
        self.assert_ids_match(folder, awkward_texts())

    def test_llama_on_real_chats_with_and_without_ignore_merges(self):
        folder = self.llama()
        texts = self.real_texts()
        self.assert_ids_match(folder, texts)
        [ignoring] = self.ask(folder, [{"encode": texts[1]}])
        edit_json(folder / "tokenizer.json", lambda d: d["model"].update(ignore_merges=False))
        self.assert_ids_match(folder, texts[:3])
        [merging] = self.ask(folder, [{"encode": texts[1]}])
        self.assertLess(len(ignoring["ids"]), len(merging["ids"]))

    def test_the_options_of_added_tokens(self):
        folder = self.llama()
        from tokenizers import AddedToken, Tokenizer, normalizers

        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.normalizer = normalizers.NFC()
        added = [
            AddedToken("<l>", lstrip=True, normalized=False),
            AddedToken("<r>", rstrip=True, normalized=False),
            AddedToken("<b>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("word", single_word=True, normalized=False),
            AddedToken("cafe\u0301", normalized=True),
            AddedToken("te\u0301", normalized=False),
            AddedToken("<l>x", normalized=False),
            AddedToken("a<", normalized=True),
        ]
        tokenizer.add_tokens(added)
        tokenizer.save(str(folder / "tokenizer.json"))
        fragments = [token.content for token in added] + ["café", "té", *" \n\xa0ax1_-é\u0301½"]
        self.assert_ids_match(folder, awkward_texts(fragments))

    def test_huge_words_take_no_quadratic_time(self):
        folder = self.llama()
        edit_json(folder / "tokenizer.json", lambda d: d.update(normalizer={"type": "NFC"}))
        units = ["the", " ", "\n ", "=", "\u0301\u0323"]
        self.assert_ids_match(folder, [unit * 5000 for unit in units])
        for reply in self.ask(folder, [{"encode": unit * 200_000} for unit in units]):
            self.assertNotIn("error", reply)
            self.assertLess(reply["time_s"], 30)  # 10^11 steps would take minutes


class Spans(TextTest):
    def test_spans_are_those_of_tokenizers_in_bytes(self):
        folder = self.qwen()
        reference = self.peer(folder).backend_tokenizer
        texts = [text for text in awkward_texts() if unicodedata.is_normalized("NFC", text)]
        for text, reply in zip(
            texts, self.ask(folder, [{"encode": t} for t in texts]), strict=True
        ):
            owners = [index for index, c in enumerate(text) for _ in c.encode()]
            spans = zip(reply["begins"], reply["ends"], strict=True)
            in_characters = [(owners[begin], owners[end - 1] + 1) for begin, end in spans]
            self.assertEqual(in_characters, reference.encode(text).offsets, repr(text))

    def test_spans_point_into_the_text_before_normalisation(self):
        text = "Cafe\u0301 \u212b<|im_end|> end"
        [reply] = self.ask(self.qwen(), [{"encode": text}])
        spans = zip(reply["begins"], reply["ends"], strict=True)
        pieces = [text.encode()[begin:end].decode() for begin, end in spans]
        self.assertEqual(pieces, ["C", "af", "e\u0301", " \u212b", "<|im_end|>", " end"])

    def test_decoding_gives_back_the_normal_text(self):
        texts = awkward_texts()
        replies = self.ask(self.llama(), [{"encode": text} for text in texts])
        self.assertEqual([reply["decoded"] for reply in replies], texts)

    def test_decoding_skips_special_tokens_only(self):
        request = {"encode": "<think>a</think><|im_end|>", "skip_special": True}
        self.assertEqual(self.ask(self.qwen(), [request])[0]["decoded"], "<think>a</think>")


class Folders(TextTest):
    def assert_roles_match(self, folder):
        [ours] = self.ask(folder, [{"describe": True}])
        peer = self.peer(folder)
        self.assertEqual(ours["size"], len(peer))
        for role in ("bos_token", "eos_token", "pad_token"):
            text = getattr(peer, role)
            expected = {"id": getattr(peer, f"{role}_id"), "text": text} if text else {"id": -1}
            self.assertEqual(ours[role], expected)

    def test_roles_are_those_of_transformers(self):
        for make in (self.llama, self.qwen, self.smollm2):
            self.assert_roles_match(make())

    def test_what_is_not_implemented_is_refused_by_name(self):
        folder = self.llama()
        path = folder / "tokenizer.json"
        original = path.read_text()

        def step(description, index):
            return description["pre_tokenizer"]["pretokenizers"][index]

        changes = {
            "NFKC": lambda d: d.update(normalizer={"type": "NFKC"}),
            "Metaspace": lambda d: d.update(pre_tokenizer={"type": "Metaspace"}),
            "without a ByteLevel": lambda d: d.update(pre_tokenizer=step(d, 0)),
            "Removed": lambda d: step(d, 0).update(behavior="Removed"),
            "invert": lambda d: step(d, 0).update(invert=True),
            "cannot be compiled": lambda d: step(d, 0).update(pattern={"Regex": "(a"}),
            "add_prefix_space": lambda d: step(d, 1).update(add_prefix_space=True),
            "Unigram": lambda d: d["model"].update(type="Unigram"),
            "byte_fallback": lambda d: d["model"].update(byte_fallback=True),
            "dropout": lambda d: d["model"].update(dropout=0.1),
            "end_of_word_suffix": lambda d: d["model"].update(end_of_word_suffix="</w>"),
            "merge 1, ": lambda d: d["model"]["merges"].insert(0, "no such"),
            "each once": lambda d: d["model"]["vocab"].update(extra=0),
            "the vocabulary implies": lambda d: d["added_tokens"][-1].update(id=99999),
            "WordPiece": lambda d: d.update(decoder={"type": "WordPiece"}),
            "BertProcessing": lambda d: d.update(post_processor={"type": "BertProcessing"}),
            "TemplateProcessing": lambda d: d["post_processor"]["processors"][1][
                "single"
            ].reverse(),
        }
        for name, change in changes.items():
            path.write_text(original)
            edit_json(path, change)
            finished = self.run_driver(folder, [])
            self.assertEqual(finished.returncode, 2, name)
            self.assertIn(str(path), finished.stderr.decode())
            self.assertIn(name, finished.stderr.decode())

    def test_damaged_merges_are_refused(self):
        folder = self.qwen()
        for merges, part in (("", "holds no merges"), ("i n\nin", "merges.txt:2: expected two")):
            (folder / "merges.txt").write_text(merges)
            self.assertIn(part, self.run_driver(folder, []).stderr.decode())

    def test_a_folder_without_a_tokenizer_is_refused(self):
        self.assertIn(b"needs tokenizer.json", self.run_driver(self.folder, []).stderr)

    def test_a_copy_loads_in_transformers_with_the_given_template(self):
        source = "{% for message in messages %}\n\t«{{ message.content }}»\n{% endfor %}"
        template = self.write("own.jinja", source)
        for make in (self.llama, self.qwen, self.smollm2):
            folder, copy = make(), self.new_folder()
            self.assertEqual(self.ask(folder, [{"copy_to": str(copy)}], template=template), [{}])
            if (folder / "config.json").exists():
                shutil.copyfile(folder / "config.json", copy / "config.json")
            original, loaded = self.peer(folder), self.peer(copy)
            texts = awkward_texts(count=300)
            replies = self.ask(folder, [{"encode": text, "with_bos": True} for text in texts])
            self.assertEqual(loaded.chat_template, source)
            self.assert_same(loaded(texts)["input_ids"], [reply["ids"] for reply in replies])
            self.assertEqual(loaded.special_tokens_map, original.special_tokens_map)

    def test_a_copy_avoids_the_forms_that_only_transformers_5_reads(self):
        saved, copy = self.folder / "saved", self.folder / "copy"
        peer = deepcopy(self.peer(self.llama()))
        peer.add_special_tokens({"extra_special_tokens": ["<|extra|>"]})
        peer.save_pretrained(saved)
        self.ask(saved, [{"copy_to": str(copy)}])
        config = json.loads((copy / "tokenizer_config.json").read_text())
        self.assertEqual(config["tokenizer_class"], "PreTrainedTokenizerFast")
        self.assertEqual(config["additional_special_tokens"], ["<|extra|>"])
        self.assertNotIn("extra_special_tokens", config)
        self.assertEqual(config["chat_template"], peer.chat_template)
        self.assertEqual(self.peer(copy).all_special_tokens, peer.all_special_tokens)


if __name__ == "__main__":
    unittest.main()
