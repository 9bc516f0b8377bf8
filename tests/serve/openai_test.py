"""The official client against `assay serve`, whose output must be that of `assay generate`."""

import importlib.util
import unittest
import warnings

from serving import ServeTest, events_of

MESSAGES = [{"role": "user", "content": "Say something of more than two blocks, please."}]
# They concern billing, storage and speed. Tool calls come back as text, however many there are.
HARMLESS = {
    *("metadata", "store", "user", "safety_identifier", "service_tier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "parallel_tool_calls"),
}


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
        with self.assertRaisesRegex(openai.NotFoundError, "ask for 'small'") as caught:
            self.client.completions.create(model="large", prompt="a")
        self.assertEqual(caught.exception.code, "model_not_found")
        with self.assertRaisesRegex(openai.BadRequestError, "context length is 200") as caught:
            self.client.completions.create(model="small", prompt="a", max_tokens=200, stream=True)
        self.assertEqual(caught.exception.code, "context_length_exceeded")

    def test_each_member_that_the_client_knows_is_read_refused_or_harmless(self):
        from openai.types import completion_create_params as completion
        from openai.types.chat import completion_create_params as chat

        known = {
            *completion.CompletionCreateParamsStreaming.__annotations__,
            *chat.CompletionCreateParamsStreaming.__annotations__,
        }
        body = {"messages": MESSAGES, "prompt": "a", "max_tokens": 1}
        ignored = set()
        for member in sorted(known):
            path = "/v1/completions" if member == "prompt" else "/v1/chat/completions"
            status, reply = self.post(body | {member: -0.5}, path, Authorization="Bearer sesame")
            if status == 200:
                ignored.add(member)
            elif member not in ("temperature", "top_p"):
                self.assertEqual((status, reply["error"]["param"]), (400, member))
        self.assertEqual(ignored, HARMLESS & known)

    def test_other_servers_members_pass_only_with_the_value_that_does_nothing(self):
        def ask(**members):
            body = {"messages": MESSAGES, "max_tokens": 1} | members
            status, reply = self.post(body, "/v1/chat/completions", Authorization="Bearer sesame")
            return reply["error"]["param"] if status != 200 else None

        self.assertIsNone(ask(bad_words=[], regex=None, add_special_tokens=False, priority=3))
        self.assertIsNone(ask(tool_choice="none"))
        self.assertEqual(ask(tools=[{"type": "function"}], tool_choice="none"), "tool_choice")
        for member, value in (
            ("structured_outputs", {"choice": ["yes", "no"]}),
            ("guided_json", {"type": "object"}),
            ("regex", "[0-9]+"),
            ("truncate_prompt_tokens", 10),
            ("add_special_tokens", True),
        ):
            self.assertEqual(ask(**{member: value}), member)

    def test_replies_are_valid_by_the_clients_own_types(self):
        from openai.types import Completion
        from openai.types.chat import ChatCompletion, ChatCompletionChunk

        key = {"Authorization": "Bearer sesame"}
        chat = {"messages": MESSAGES, "max_tokens": 2, "logprobs": True, "top_logprobs": 2}
        Completion.model_validate(self.post({"prompt": "a", "logprobs": 1}, **key)[1], strict=True)
        whole = self.post(chat, "/v1/chat/completions", **key)[1]
        ChatCompletion.model_validate(whole, strict=True)
        chat |= {"stream": True, "stream_options": {"include_usage": True}, "ignore_eos": True}
        events = events_of(self.send(chat, "/v1/chat/completions", **key).getresponse().read())
        for event in events:
            ChatCompletionChunk.model_validate(event, strict=True)
        self.assertEqual([event["usage"] is None for event in events], [True, True, False])


class ToolCallTest(ServeTest):
    def test_a_template_gets_a_calls_arguments_as_an_object_unless_it_needs_the_string(self):
        call = {"type": "function", "function": {"name": "f", "arguments": '{"city":"Rome"}'}}
        messages = [*MESSAGES, {"role": "assistant", "content": None, "tool_calls": [call]}]
        arguments = "messages[1].tool_calls[0].function.arguments"
        for expression, prompt in (
            (f"{arguments} | tojson", '{"city": "Rome"}'),
            (f"'>' + {arguments}", '>{"city":"Rome"}'),
        ):
            self.serve("--chat-template", self.write("template.jinja", "{{ " + expression + " }}"))
            body = {"max_tokens": 4, "temperature": 0}
            chat = self.post(body | {"messages": messages}, "/v1/chat/completions")[1]
            plain = self.post(body | {"prompt": prompt})[1]
            self.assertEqual(chat["usage"]["prompt_tokens"], len(prompt))
            self.assertEqual(chat["choices"][0]["message"]["content"], plain["choices"][0]["text"])


if __name__ == "__main__":
    unittest.main()
