"""Greedy output against transformers' in fp32, however the engine batches it. For any device."""

import random

PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"


def greedy_reference(model, prompt, count):
    """The ids and their log-probabilities, of one prompt alone, with no end token."""
    import torch

    ids, log_probabilities, cache, fed = [], [], None, prompt
    with torch.no_grad():
        for _ in range(count):
            output = model(torch.tensor([fed]), past_key_values=cache, use_cache=True)
            best = output.logits[0, -1].log_softmax(0).max(0)
            cache, fed = output.past_key_values, [int(best.indices)]
            ids += fed
            log_probabilities.append(float(best.values))
    return ids, log_probabilities


class GreedyCases:
    """Mixed into a GenerateTest."""

    def setUp(self):
        super().setUp()
        self.require_peers()
        import transformers

        transformers.logging.disable_progress_bar()

    def assert_greedy(self, model, rows, expected, *words):
        run = self.generate(rows, "--model", model, "--precision", "fp32", "--ignore-eos", *words)
        self.assertEqual([row["token_ids"] for row in run.rows], [ids for ids, _ in expected])
        for row, (_, log_probabilities) in zip(run.rows, expected, strict=True):
            for ours, theirs in zip(row["logprobs"], log_probabilities, strict=True):
                self.assertAlmostEqual(ours, theirs, delta=2e-4)
        return run

    def assert_greedy_every_way(self, model, rows, expected, few_blocks):
        """Some prompts share a block, and `few_blocks` hold two of them but not their outputs."""
        alone = ["--max-num-seqs", 1, "--no-prefix-cache"]
        run = self.assert_greedy(model, rows, expected, *alone)
        self.assertEqual(run.value("generate.cached_tokens"), 0)
        self.assertGreaterEqual(run.value("generate.steps"), run.value("generate.tokens"))

        run = self.assert_greedy(model, rows, expected, "--no-prefix-cache")
        self.assertEqual(run.value("generate.steps"), max(len(ids) for ids, _ in expected))

        run = self.assert_greedy(model, rows, expected, "--max-num-batched-tokens", 27)
        self.assertGreater(run.value("generate.cached_tokens"), 0)
        self.assertEqual(run.value("generate.preemptions"), 0)

        run = self.assert_greedy(model, rows, expected, "--kv-blocks", few_blocks)
        self.assertGreater(run.value("generate.preemptions"), 0)
        return run

    def random_case(self, family):
        from parity import VOCABULARY_SIZE, make_model

        draw = random.Random(3)
        common = draw.choices(range(VOCABULARY_SIZE), k=48)
        shapes = [(48, 0), (48, 0), (0, 1), (35, 9), (16, 1), (0, 70), (48, 17), (0, 16), (20, 2)]
        prompts = [common[:n] + draw.choices(range(VOCABULARY_SIZE), k=own) for n, own in shapes]
        rows = [{"prompt": prompt, "max_tokens": draw.randint(20, 40)} for prompt in prompts]
        return make_model(family), rows

    def references(self, model, rows):
        return [greedy_reference(model, row["prompt"], row["max_tokens"]) for row in rows]

    def test_random_models_agree_alone_batched_with_hits_and_after_preemption(self):
        for family in ("qwen3", "qwen2.5"):
            with self.subTest(family):
                model, rows = self.random_case(family)
                model.save_pretrained(self.folder / family)
                expected = self.references(model, rows)
                self.assert_greedy_every_way(self.folder / family, rows, expected, 8)
                self.assert_greedy(self.folder / family, rows, expected, "--no-graphs")

    def test_a_lora_adapter_agrees_with_peft(self):
        import peft

        model, rows = self.random_case("smollm2")
        model.save_pretrained(self.folder / "base")
        model.name_or_path = str(self.folder / "base")
        plain = self.references(model, rows[:1])
        targets = ["q_proj", "v_proj", "down_proj"]
        config = peft.LoraConfig(
            r=8, lora_alpha=24, target_modules=targets, init_lora_weights=False
        )
        model = peft.get_peft_model(model, config)
        model.save_pretrained(self.folder / "adapter")
        expected = self.references(model, rows[:3])
        self.assertNotEqual(expected[0][0], plain[0][0])
        self.assert_greedy(self.folder / "adapter", rows[:3], expected)

    def test_a_pretrained_model_agrees_alone_batched_with_hits_and_after_preemption(self):
        import torch
        import transformers

        probe = ["--model", PRETRAINED, "--device", "cpu", "--prompt", "a", "--max-new-tokens", 1]
        if self.call("generate", *probe).status != 0:
            self.skip_aloud(f"{PRETRAINED} cannot be downloaded")
        tokenizer = transformers.AutoTokenizer.from_pretrained(PRETRAINED)
        model = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32)
        questions = ["What is the capital of France, and which river does it lie on?"]
        questions += ["Write one short sentence that says why the sky is blue by day."]
        chats = [[{"role": "user", "content": question}] for question in questions]
        rows = [{"messages": chat, "max_tokens": 10} for chat in chats]
        rows += [{"prompt": "Der Mond ist", "max_tokens": 6}]
        prompts = [
            tokenizer.apply_chat_template(chat, add_generation_prompt=True) for chat in chats
        ]
        prompts += [tokenizer(rows[-1]["prompt"])]
        expected = [
            greedy_reference(model, prompt["input_ids"], row["max_tokens"])
            for prompt, row in zip(prompts, rows, strict=True)
        ]
        run = self.assert_greedy_every_way(PRETRAINED, rows, expected, 5)
        texts = [tokenizer.decode(ids, skip_special_tokens=True) for ids, _ in expected]
        self.assertEqual([row["text"] for row in run.rows], texts)
        self.assertIn("Paris", texts[0])
