"""`assay generate` as a user meets it, on a small model whose tokens are bytes."""

import collections
import json
import math
import signal
import subprocess
import time
import unittest

from generating import END, START, GenerateTest, text_of, write_small_model


class CommandTest(GenerateTest):
    def setUp(self):
        super().setUp()
        self.model = ["--model", write_small_model(self.folder / "model")]

    def rows(self, rows, *words):
        return self.generate(rows, *self.model, "--max-new-tokens", 30, *words).rows

    def ids(self, rows, *words):
        return [row["token_ids"] for row in self.rows(rows, *words)]

    def test_one_prompt_is_printed_and_leaves_no_folder(self):
        words = ["--device", "cpu", "--prompt", "Hello", "--max-new-tokens", "30"]
        printed = subprocess.check_output(
            [self.program, "generate", *self.model, *words],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
        )
        self.assertEqual([path.name for path in self.folder.iterdir()], ["model"])
        self.assertEqual(printed.decode(), self.rows([{"prompt": "Hello"}])[0]["text"] + "\n")

    def test_every_form_of_a_prompt_gives_what_its_ids_give(self):
        chat = [START, *b"system\nBe brief", END, 10, START, *b"user\nHi", END, 10, START]
        chat += b"assistant\n"
        plain, answered = self.ids([{"input_ids": list(b"Hi")}, {"prompt": chat}])
        self.assertNotEqual(plain, answered)
        messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
        forms = [{"prompt": "Hi"}, {"text": "Hi"}, {"messages": messages}]
        self.assertEqual(self.ids(forms), [plain, plain, answered])
        self.assertEqual(self.ids(forms, "--system", "Be brief"), [answered] * 3)

    def test_rows_keep_their_order_and_their_text_is_pythons_decoding(self):
        prompts = [{"id": f"p{n}", "prompt": "a", "max_tokens": 200 - 3 * n} for n in range(60)]
        rows = self.rows(prompts, "--temperature", 3, "--max-num-seqs", 7)
        self.assertEqual([row["id"] for row in rows], [prompt["id"] for prompt in prompts])
        self.assertEqual({row["finish_reason"] for row in rows}, {"stop", "length"})
        for prompt, row in zip(prompts, rows, strict=True):
            self.assertEqual(row["text"], text_of(row["token_ids"]))
            self.assertNotIn(END, row["token_ids"][:-1])
            self.assertEqual(row["finish_reason"] == "stop", row["token_ids"][-1] == END)
            if row["finish_reason"] == "length":
                self.assertEqual(len(row["token_ids"]), prompt["max_tokens"])

    def test_a_seed_fixes_the_draws_however_they_are_batched(self):
        prompts = [{"prompt": "The same start, of more than a block"}] * 6
        drawn = self.ids(prompts, "--temperature", 1)
        self.assertEqual(len(set(map(tuple, drawn))), 6)
        crowded = ["--kv-blocks", 6, "--max-num-batched-tokens", 5]
        self.assertEqual(self.ids(prompts, "--temperature", 1, *crowded), drawn)
        self.assertNotEqual(self.ids(prompts, "--temperature", 1, "--seed", 2), drawn)

    def test_draws_follow_the_probabilities_within_top_k_and_top_p(self):
        (first,) = self.rows([{"prompt": "a", "max_tokens": 1}], "--top-logprobs", 5)
        weights = {item["id"]: math.exp(item["logprob"] / 2) for item in first["top_logprobs"][0]}
        kept = dict(list(weights.items())[:3])
        top_p = (sum(kept.values()) - 1e-3) / sum(weights.values())
        count, words = 3000, ["--temperature", 2, "--top-k", 5, "--top-p", top_p]
        drawn = self.ids([{"prompt": "a", "max_tokens": 1}] * count, *words)
        tally = collections.Counter(ids[0] for ids in drawn)
        self.assertEqual(set(tally), set(kept))
        for token, weight in kept.items():
            share = weight / sum(kept.values())
            deviation = math.sqrt(share * (1 - share) / count)
            self.assertAlmostEqual(tally[token] / count, share, delta=4 * deviation)

    def test_stops_cut_the_output_but_not_before_the_least_tokens(self):
        row = {"prompt": "a", "temperature": 2, "seed": 5, "max_tokens": 200, "ignore_eos": True}
        (whole,) = self.ids([row])
        at = next(n for n in range(5, 198) if all(32 < token < 127 for token in whole[n : n + 3]))
        stop = text_of(whole[at : at + 3])
        by_string, too_early, by_id, banned = self.rows(
            [
                row | {"stop": ["never", stop]},
                row | {"stop": stop, "min_tokens": at + 3},
                row | {"stop_token_ids": [whole[0]]},
                row | {"stop_token_ids": [whole[0]], "min_tokens": 200},
            ]
        )
        self.assertEqual(by_string["token_ids"], whole[: at + 3])
        self.assertEqual(by_string["text"], text_of(whole[:at]))
        self.assertEqual((too_early["token_ids"], too_early["text"]), (whole, text_of(whole)))
        self.assertEqual((by_id["token_ids"], by_id["text"]), (whole[:1], ""))
        self.assertEqual(len(banned["token_ids"]), 200)
        self.assertNotIn(whole[0], banned["token_ids"])

    def test_a_later_turn_hits_the_blocks_of_an_earlier_output(self):
        words = ["--ignore-eos", "--max-num-seqs", 1]
        (output,) = self.ids([{"prompt": [1, 2, 3]}], *words)
        rows = self.rows([{"prompt": [1, 2, 3]}, {"prompt": [1, 2, 3, *output]}], *words)
        self.assertEqual([row["cached_tokens"] for row in rows], [0, 32])

    def test_an_interrupted_run_keeps_the_rows_that_had_ended(self):
        prompts = [{"prompt": "a", "max_tokens": count} for count in (1, 100000, 1)]
        path = self.write("prompts.jsonl", "\n".join(map(json.dumps, prompts)))
        output = self.folder / "run" / "generations.jsonl"
        words = ["--device", "cpu", "--input", path, "--ignore-eos", "--out", output.parent]
        command = [self.program, "generate", *self.model, *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            while process.poll() is None and not output.exists():
                time.sleep(0.02)
            process.send_signal(signal.SIGTERM)
            process.communicate()
        self.assertEqual(process.returncode, 3)
        rows = map(json.loads, output.read_bytes().splitlines())
        self.assertEqual([row["index"] for row in rows], [0, 2])

    def test_a_message_that_the_template_would_drop_is_refused(self):
        source = "{% for m in messages %}{{ m.content if m.role == 'user' else '' }}{% endfor %}>"
        words = [*self.model, "--chat-template", self.write("users.jinja", source)]
        run = self.generate([{"messages": [{"role": "usr", "content": "Hi"}]}], *words, status=2)
        self.assertIn("writes nothing for the role 'usr'", run.stderr)

    def test_bad_input_is_refused_by_line_before_anything_is_generated(self):
        mistakes = [
            ({"question": "a"}, [], "prompts.jsonl:2: the row needs one of"),
            ({"prompt": ""}, [], "prompts.jsonl:2: the prompt is empty"),
            ({"prompt": [1, 258]}, [], "hold 258, and the model's ids are 0 to 257"),
            ({"prompt": [1.5]}, [], "a list of token ids"),
            ({"prompt": "a" * 32}, ["--max-model-len", 32], "the prompt has 32 tokens"),
            ({"prompt": "a", "top_p": 1.5}, [], "top-p must be from 0 to 1"),
            ({"prompt": "a", "max_tokens": "5"}, [], "'max_tokens' must be a whole number"),
            ({"prompt": "a", "repetition_penalty": 1.1}, [], "is not implemented"),
            ({"prompt": "a"}, ["--max-new-tokens", 0], "at least one new token"),
            ({"prompt": "a"}, ["--block-size", 24], "a power of two"),
            ({"prompt": "a"}, ["--max-model-len", 64, "--kv-blocks", 3], "the 48 tokens"),
            ({"prompt": "a"}, ["--kv-blocks", 2**31 - 1], "that fit"),
            ({"prompt": "a"}, ["--preset", "tiny"], "either --model or --preset"),
        ]
        for row, words, message in mistakes:
            with self.subTest(message):
                run = self.generate([{"prompt": "a"}, row], *self.model, *words, status=2)
                self.assertIn(message, run.stderr)
                self.assertFalse(run.folder.exists())
        run = self.generate([{"prompt": "a"}], "--preset", "tiny", status=2)
        self.assertIn("--tokenizer", run.stderr)


if __name__ == "__main__":
    unittest.main()
