"""The official client against `assay serve`, whose output must be that of `assay generate`."""

import importlib.util
import unittest
import warnings

from serving import ServeTest

MESSAGES = [{"role": "user", "content": "Say something of more than two blocks, please."}]


class ClientTest(ServeTest):
    def setUp(self):
        super().setUp()
        if not importlib.util.find_spec("openai"):
            self.skip_aloud("the openai client is not installed; scripts/test gets it")
        self.serve("--api-key", "sesame", "--max-model-len", 200, "--served-model-name", "small")
        self.client = self.client_with("sesame")
        warnings.simplefilter("ignore", DeprecationWarning)  # the client's, of completions

    def client_with(self, key):
        import openai

        direct = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=direct
        )
        self.addCleanup(client.close)
        return client

    def expected(self, *rows):
        words = ["--model", self.model, "--temperature", 1, "--top-logprobs", 2]
        return self.generate(rows, *words).rows

    def test_a_completion_whole_and_streamed(self):
        query = {"prompt": "Once upon a time there was", "max_tokens": 25, "seed": 7, "top_p": 0.9}
        (expected,) = self.expected(query)
        whole = self.client.completions.create(model="small", logprobs=2, **query)
        (choice,) = whole.choices
        self.assertEqual((choice.text, choice.finish_reason), (expected["text"], "length"))
        self.assertEqual((whole.usage.prompt_tokens, whole.usage.total_tokens), (26, 51))
        self.assertEqual(whole.usage.prompt_tokens_details.cached_tokens, 0)
        scores = choice.logprobs
        for index, token in enumerate(scores.tokens):
            self.assertAlmostEqual(scores.token_logprobs[index], expected["logprobs"][index], 4)
            self.assertEqual(scores.top_logprobs[index][token], scores.token_logprobs[index])
            best = expected["top_logprobs"][index][0]["logprob"]
            self.assertAlmostEqual(max(scores.top_logprobs[index].values()), best, 4)
        self.assertEqual(len(scores.tokens), 25)

        *chunks, last = self.client.completions.create(
            model="small", stream=True, stream_options={"include_usage": True}, **query
        )
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), expected["text"])
        reasons = [chunk.choices[0].finish_reason for chunk in chunks]
        self.assertEqual(reasons, [None] * 24 + ["length"])
        self.assertEqual((last.choices, last.usage.completion_tokens), ([], 25))
        self.assertEqual(last.usage.prompt_tokens_details.cached_tokens, 16)

    def test_a_chat_whole_and_streamed(self):
        query = {"messages": MESSAGES, "max_completion_tokens": 20, "seed": 3}
        (expected,) = self.expected(query)
        create = self.client.chat.completions.create
        (choice,) = create(model="small", logprobs=True, top_logprobs=2, **query).choices
        self.assertEqual(choice.message.role, "assistant")
        self.assertEqual(choice.message.content, expected["text"])
        entries = choice.logprobs.content
        self.assertEqual([entry.bytes for entry in entries], [[n] for n in expected["token_ids"]])
        self.assertEqual({len(entry.top_logprobs) for entry in entries}, {2})

        with self.client.chat.completions.stream(model="small", **query) as stream:
            chunks = [event.chunk for event in stream if event.type == "chunk"]
        deltas = [chunk.choices[0].delta for chunk in chunks]
        self.assertEqual("".join(delta.content for delta in deltas), expected["text"])
        self.assertEqual([delta.role for delta in deltas], ["assistant"] + [None] * 19)

    def test_a_developers_message_is_a_system_message(self):
        query = {"model": "small", "max_completion_tokens": 8, "seed": 3}
        new, old = (
            self.client.chat.completions.create(
                messages=[{"role": role, "content": "Be brief."}, *MESSAGES], **query
            )
            for role in ("developer", "system")
        )
        self.assertEqual(new.choices, old.choices)
        self.assertEqual(new.usage.prompt_tokens, old.usage.prompt_tokens)

    def test_a_chat_with_no_limit_runs_to_the_end_of_the_context(self):
        reply = self.client.chat.completions.create(
            model="small", messages=MESSAGES, extra_body={"ignore_eos": True}
        )
        self.assertEqual(
            (reply.usage.total_tokens, reply.choices[0].finish_reason), (200, "length")
        )

    def test_several_prompts_of_ids_with_several_choices_each(self):
        prompts = [[1, 2, 3], [4]]
        rows = [{"prompt": prompts[n // 2], "seed": 10 + n, "max_tokens": 16} for n in range(4)]
        reply = self.client.completions.create(
            model="small", prompt=prompts, n=2, seed=10, extra_body={"return_token_ids": True}
        )
        self.assertEqual(
            [(choice.index, choice.token_ids) for choice in reply.choices],
            [(row["index"], row["token_ids"]) for row in self.expected(*rows)],
        )
        self.assertEqual(reply.usage.prompt_tokens, 4)

    def test_draws_differ_without_a_seed_and_stop_ids_wait_for_min_tokens(self):
        extra = {"stop_token_ids": list(range(60)), "min_tokens": 30}
        replies = [
            self.client.completions.create(
                model="small", prompt="a", max_tokens=199, temperature=5, extra_body=extra
            )
            for _ in range(2)
        ]
        self.assertNotEqual(replies[0].choices[0].text, replies[1].choices[0].text)
        for reply in replies:
            self.assertEqual(reply.choices[0].finish_reason, "stop")
            self.assertGreater(reply.usage.completion_tokens, 30)

    def test_a_top_p_of_zero_takes_the_likeliest_token(self):
        create = self.client.completions.create
        narrow, cold = (
            create(model="small", prompt="a", **{key: 0}) for key in ("top_p", "temperature")
        )
        self.assertEqual(narrow.choices, cold.choices)

    def test_errors_come_as_the_clients_own_exceptions(self):
        import openai

        (model,) = self.client.models.list()
        self.assertEqual((model.id, model.max_model_len), ("small", 200))
        with self.assertRaises(openai.AuthenticationError) as caught:
            self.client_with("sesam").models.list()
        self.assertEqual(caught.exception.code, "invalid_api_key")
        self.assertEqual(self.client.models.retrieve("small"), model)
        with self.assertRaisesRegex(openai.NotFoundError, "no model 'Qwen/Qwen3 1.7B'"):
            self.client.models.retrieve("Qwen/Qwen3 1.7B")
        with self.assertRaisesRegex(openai.NotFoundError, "ask for 'small'"):
            self.client.completions.create(model="large", prompt="a")
        with self.assertRaisesRegex(openai.BadRequestError, "maximum context length is 200"):
            self.client.completions.create(model="small", prompt="a", max_tokens=200, stream=True)


if __name__ == "__main__":
    unittest.main()
