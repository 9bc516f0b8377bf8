"""assay tokenize, and through it every format of data. Most tests use a tokenizer whose ids are
bytes, so that what is expected can be written out."""

import gzip
import json
import unittest

from harness import AssayTest, write_files

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}{{ preamble }}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_vocabulary():
    """GPT-2's stand-ins: a printable byte is itself, and the others count up from U+0100."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    return {
        chr(byte if byte in printable else 256 + others.index(byte)): byte for byte in range(256)
    }


def chat(*turns):
    """The turns are the user's and the assistant's by turns."""
    roles = ("user", "assistant")
    return [{"role": roles[index % 2], "content": turn} for index, turn in enumerate(turns)]


def context(role, content):
    return f"{START}{role}\n{content}{END}\n"


def answer(content):
    return f"{START}assistant\n⟦{content}{END}⟧\n"


def marked(sample):
    text = sample["text"].encode()
    for begin, end in reversed(sample["spans"]):
        text = text[:begin] + "⟦".encode() + text[begin:end] + "⟧".encode() + text[end:]
    return text.decode()


def lines_of(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


class TokenizeTest(AssayTest):
    def setUp(self):
        super().setUp()
        added = {256: {"content": START, "special": True}, 257: {"content": END, "special": True}}
        config = {
            "tokenizer_class": "GPT2Tokenizer",
            "added_tokens_decoder": added,
            "bos_token": START,
            "eos_token": END,
            "unk_token": END,
            "chat_template": TEMPLATE,
        }
        files = {"vocab.json": byte_vocabulary(), "tokenizer_config.json": config}
        self.config = config
        self.model = write_files(
            self.folder / "model",
            {"merges.txt": "#version: 0.2\n"} | {name: json.dumps(files[name]) for name in files},
        )

    def tokenize(self, *words, status=0):
        return self.call("tokenize", "--model", self.model, *words, status=status)

    def ids_of(self, contents, *words):
        run = self.tokenize("--text", self.write("text", contents), "--json", *words)
        return json.loads(run.stdout)["ids"]

    def scan(self, path, *words):
        return json.loads(self.tokenize("--data", path, "--json", *words).stdout)

    def assert_reads(self, row, format_name, expected):
        result = self.scan(self.write("data", lines_of(row)))
        self.assertEqual([marked(sample) for sample in result["samples"]], [expected])
        self.assertEqual(result["format"], format_name)

    def assert_data_refused(self, contents, *parts, name="data"):
        self.write(name, contents)
        self.assert_refused(self.tokenize("--data", name, status=2), *parts)


class TextTest(TokenizeTest):
    def test_a_files_bytes_are_tokenized_as_they_are(self):
        for contents in (b"", b"\n", "\ufeff é\r\n\0 ".encode()):
            self.assertEqual(self.ids_of(contents), list(contents))
            self.assertEqual(self.ids_of(gzip.compress(contents)), list(contents))
        self.assertEqual(self.ids_of("hé".encode("utf-16")), list("hé".encode()))
        self.assertEqual(self.ids_of(f"a{END}"), [97, 257])
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"model", "text"})

    def test_a_bos_comes_only_when_it_is_asked_for(self):
        self.write("model/tokenizer_config.json", json.dumps(self.config | {"add_bos_token": True}))
        self.assertEqual(self.ids_of("a"), [97])
        self.assertEqual(self.ids_of("a", "--special-tokens"), [256, 97])

    def test_tokens_are_listed_with_what_cannot_be_shown_escaped(self):
        listing = self.tokenize("--text", self.write("text", "a\n\x1bé")).stdout.split()
        expected = r'97 "a" 10 "\n" 27 "\x1b" 195 "\xc3" 169 "\xa9" Tokens: 5'
        self.assertEqual(listing, expected.split())

    def test_mistakes_are_refused(self):
        self.write("text", b"one\ncaf\xe9")
        for words, message in (
            ([], "one of --text and --data"),
            (["--text", "text", "--data", "text"], "one of --text and --data"),
            (["--text", "text", "--limit", "1"], "go with --data"),
            (["--data", "text", "--max-length", "1"], "2 or more"),
            (["--text", "absent"], "absent: No such file"),
            (["--text", "text"], "text:2: byte 0xe9"),
        ):
            self.assert_refused(self.tokenize(*words, status=2), message)

    def test_the_46_qwen_vectors_match(self):
        self.model = self.shared("finetuning/models/qwen3-0.6b-base")
        vectors = self.shared("finetuning/tokenizer_vectors")
        texts = (vectors / "ggml-vocab-qwen2.gguf.inp").read_bytes()
        texts = texts.split(b"\n__ggml_vocab_test__\n")[:-1]
        lines = (vectors / "ggml-vocab-qwen2.gguf.out").read_text().splitlines()
        self.assertEqual((len(texts), len(lines)), (46, 46))
        # An added token parts texts as the end of a file does, so one loading serves them all.
        ids = self.ids_of(b"<|endoftext|>".join(texts))
        self.assertEqual(ids, list(map(int, " 151643 ".join(lines).split())))


class FormatsTest(TokenizeTest):
    def test_messages_come_with_their_tools_and_variables(self):
        tools = [{"name": "f"}]
        row = {"messages": chat("Hé", "A", "Q", "B"), "chat_template_kwargs": {"preamble": "!"}}
        turns = context("user", "Hé") + answer("A") + context("user", "Q") + answer("B")
        for stored in (tools, json.dumps(tools)):
            extra = {"tools": stored, "text": "ignored"}
            self.assert_reads(row | extra, "messages", '[{"name": "f"}]!' + turns)

    def test_only_the_completion_of_a_prompt_is_supervised(self):
        name = "prompt-completion"
        self.assert_reads({"prompt": "a\0b", "completion": " c"}, name, f"a\0b⟦ c{END}⟧")
        turns = chat("Q", "A", "R", "B")
        start = context("user", "Q") + context("assistant", "A") + context("user", "R")
        for completion in (turns[3:], "B"):
            row = {"prompt": turns[:3], "completion": completion}
            self.assert_reads(row, name, start + answer("B"))

    def test_sharegpt_has_a_system_message_and_calls_tools(self):
        call = '{"name": "f", "arguments": {"x": 1}}'
        turns = [("human", "Q"), ("function_call", call), ("observation", "2"), ("GPT", "A")]
        row = {
            "system": "S",
            "conversations": [{"from": who, "value": text} for who, text in turns],
        }
        start = context("system", "S") + context("user", "Q")
        self.assert_reads(row, "sharegpt", start + answer(call) + context("tool", 2) + answer("A"))
        row["conversations"] = chat("Q", "A")
        self.assert_reads(row, "sharegpt", start + answer("A"))

    def test_alpaca_joins_instruction_and_input(self):
        row = {"instruction": "Do", "input": "", "output": "A", "text": "ignored"}
        self.assert_reads(row, "alpaca", context("user", "Do") + answer("A"))
        row |= {"input": "this", "system": "S", "history": [["Q", "B"]]}
        start = context("system", "S") + context("user", "Q") + answer("B")
        self.assert_reads(row, "alpaca", start + context("user", "Do\n\nthis") + answer("A"))

    def test_text_is_a_field_or_a_line(self):
        self.assert_reads({"text": "ab\nc"}, "text", f"a⟦b\nc{END}⟧")
        result = self.scan(self.write("book", "[Chapter 1]\r\n \r\n{x}"))
        expected = [f"[⟦Chapter 1]{END}⟧", f"{{⟦x}}{END}⟧"]
        self.assertEqual([marked(sample) for sample in result["samples"]], expected)
        self.assertEqual(result["left_out"], [{"line": 2, "full_length": 0, "reason": "empty"}])

    def test_ids_are_shown_as_their_text(self):
        row = {"input_ids": [97, 0xC3, 0xA9, 0xC3, 257], "labels": [-100, -100, -100, -100, 257]}
        self.assert_reads(row, "ids", f"aé?⟦{END}⟧")

    def test_the_way_that_a_file_is_saved_changes_nothing(self):
        rows = [{"messages": chat(f'{number} 😀 "{{' * 40, "é")} for number in range(600)]
        expected = [context("user", row["messages"][0]["content"]) + answer("é") for row in rows]
        for contents in (
            lines_of(*rows).replace("\n", "\r\n").encode("utf-8-sig"),
            gzip.compress(json.dumps(rows, indent=1, ensure_ascii=False).encode("utf-16")),
            json.dumps(rows),
        ):
            samples = self.scan(self.write("data", contents))["samples"]
            self.assertEqual([marked(sample) for sample in samples], expected)

    def test_a_bad_row_is_refused_with_its_line(self):
        good = {"messages": chat("Q", "A")}
        for row, cause in (
            ({"mesages": [], "text": "a"}, "in the format 'text', and those before it in"),
            ({"messages": None}, "(messages (null)) fit no format"),
            ({"messages": {}}, "'messages' is an object; it must be a list"),
            ({"messages": [{"content": "Q"}]}, "message 1"),
            ({"messages": [{"role": "user", "text": "Q"}]}, "message 1 has no 'content'"),
            (good | {"tools": "f("}, "'tools' is a string that is not JSON"),
            ({"prompt": 1, "completion": "A"}, "'prompt' is a number"),
            ({"instruction": "Q", "output": ["A"]}, "'output' is a list; it must be a string"),
            ({"instruction": "Q", "output": "A", "history": ["x"]}, "item 1 of 'history'"),
            ({"conversations": [{"from": "cat", "value": ""}]}, "turn 1: it is from 'cat'"),
            ({"conversations": [{"from": "function_call", "value": "f()"}]}, "'name'"),
        ):
            self.assert_data_refused(lines_of(good, row, good), "data:2: ", cause)

    def test_what_is_not_prose_is_never_taken_for_it(self):
        rows = "# my chats\n" + lines_of({"text": "a"})
        self.assert_data_refused(rows, "a.jsonl:1: '# my chats' is not the start", name="a.jsonl")
        self.assert_data_refused("{'text': a}", "data:1: not valid JSON")
        self.assert_data_refused("prompt,completion\n", "export it as JSONL", name="a.CSV")
        self.assert_data_refused(b"PAR1\x15\0", "export it as JSONL", name="a.parquet")


class SamplesTest(TokenizeTest):
    def setUp(self):
        super().setUp()
        chats = [chat("Q", "\x1b"), chat("Q", "A" * 20), chat("Q" * 20, "A"), chat("Q"), []]
        self.data = self.write("data", lines_of(*({"messages": turns} for turns in chats)))

    def test_over_long_and_empty_samples_are_counted(self):
        """Around its two texts a chat has 21 tokens, of which 19 come before the answer."""
        result = self.scan(self.data, "--max-length", 25)
        expected = {"rows": 5, "samples": 2, "truncated": 1, "dropped": 1, "empty": 2}
        expected |= {"tokens": 23 + 25, "supervised_tokens": 2 + 5, "longest": 42}
        self.assertEqual({key: result["counts"][key] for key in expected}, expected)
        cut = result["samples"][1]
        self.assertEqual(marked(cut), context("user", "Q") + f"{START}assistant\n⟦AAAAA⟧")
        self.assertEqual(cut["ids"][-7:], list(b"t\nAAAAA"))
        self.assertEqual(cut["supervised"], [0] * 20 + [1] * 5)
        reasons = [(item["line"], item["reason"]) for item in result["left_out"]]
        self.assertEqual(reasons, [(3, "overlong"), (4, "empty"), (5, "empty")])
        result = self.scan(self.data, "--max-length", 5, "--overlong", "drop")
        self.assertEqual((result["samples"], result["counts"]["dropped"]), ([], 3))

    def test_the_listing_marks_the_spans_and_stops_at_the_limit(self):
        listing = self.tokenize("--data", self.data, "--limit", 1).stdout
        sample = context("user", "Q") + answer(r"\x1b")
        self.assertIn(f"--- line 1: 23 tokens, 2 supervised\n{sample}\nFormat: messages", listing)
        self.assertRegex(listing, r"\n +1  rows\n")

    def test_reasoning_that_a_template_leaves_out_splits_a_chat_or_is_counted(self):
        words = ["--chat-template", self.shared("finetuning/templates/qwen3.jinja")]
        turns = chat("Q", "<think>\none\n</think>\n\nA", "R", "<think>\ntwo\n</think>\n\nB")
        data = self.write("data", lines_of({"messages": turns}))
        result = self.scan(data, *words)
        first, second = map(marked, result["samples"])
        self.assertIn(answer(turns[1]["content"]), first)
        self.assertIn(context("assistant", "A"), second)
        self.assertEqual((result["counts"]["split"], result["counts"]["lost_reasoning"]), (1, 0))
        counts = self.scan(data, *words, "--reasoning", "drop")["counts"]
        self.assertEqual((counts["samples"], counts["lost_reasoning"]), (1, 1))

    def test_real_files_give_the_ids_that_transformers_gives(self):
        self.require_peer_tokenizers()
        from transformers import AutoTokenizer

        self.model = self.shared("finetuning/models/qwen3-0.6b-base")
        template = self.shared("finetuning/templates/qwen2_5.jinja")
        tokenizer = AutoTokenizer.from_pretrained(self.model)
        for name, to_messages in (
            ("fastchat_identity.sharegpt.json", messages_of_sharegpt),
            ("selfinstruct_human.alpaca.json", messages_of_alpaca),
        ):
            path = self.shared(f"finetuning/chat/{name}")
            chats = list(map(to_messages, json.loads(path.read_text())))
            expected = tokenizer.apply_chat_template(chats, chat_template=template.read_text())
            samples = self.scan(path, "--chat-template", template)["samples"]
            self.assertEqual([sample["ids"] for sample in samples], expected["input_ids"])


def messages_of_sharegpt(row):
    return chat(*(turn["value"] for turn in row["conversations"]))


def messages_of_alpaca(row):
    return chat("\n\n".join(filter(None, (row["instruction"], row["input"]))), row["output"])


if __name__ == "__main__":
    unittest.main()
