"""The server's bounds, and how it treats clients that leave and signals that come."""

import json
import os
import signal
import socket
import struct
import time
import unittest

from serving import ENDLESS, ServeTest, events_of

ROOMY = ["--kv-blocks", 8000]


class ServerTest(ServeTest):
    def await_refusal(self):
        """Until the server has stopped listening."""
        with self.assertRaises(ConnectionError):
            for _ in range(6000):
                self.get("/health")
                time.sleep(0.01)

    def test_a_long_body_is_not_overtaken_by_a_short_one_that_came_after_it(self):
        self.serve()
        query = {"prompt": 20 * "a", "max_tokens": 1}
        self.server.send_signal(signal.SIGSTOP)  # so that it finds both waiting
        try:
            os.waitpid(self.server.pid, os.WUNTRACED)
            connections = [self.send(query | {"user": 30000 * "x"}), self.send(query)]
        finally:
            self.server.send_signal(signal.SIGCONT)
        usages = [json.load(connection.getresponse())["usage"] for connection in connections]
        cached = [usage["prompt_tokens_details"]["cached_tokens"] for usage in usages]
        self.assertEqual(cached, [0, 16])

    def test_many_streams_at_once_each_get_their_own_tokens_and_are_counted(self):
        self.serve("--kv-blocks", 100)
        queries = [
            {"prompt": [seed] * 20, "seed": seed, "max_tokens": 30, "ignore_eos": True}
            for seed in range(150)
        ]
        expected = self.generate(queries, "--model", self.model, "--temperature", 1).rows
        form = {"stream": True, "return_token_ids": True}
        form["stream_options"] = {"continuous_usage_stats": True}
        connections = [self.send(query | form) for query in queries]
        for connection, row in zip(connections, expected, strict=True):
            events = events_of(connection.getresponse().read())
            ids = [event["choices"][0]["token_ids"] for event in events]
            self.assertEqual(ids, [[token] for token in row["token_ids"]])
            self.assertEqual(events[-1]["usage"]["completion_tokens"], 30)
        self.await_metrics(generation_tokens_total=4500, kv_cache_usage_perc=0)
        metrics = self.metrics()
        self.assertEqual(metrics["prompt_tokens_total"], 3000)
        self.assertEqual(metrics['request_success_total{finished_reason="length"}'], 150)
        self.assertEqual(metrics['time_to_first_token_seconds_bucket{le="+Inf"}'], 150)
        self.assertEqual(metrics["inter_token_latency_seconds_count"], 150 * 29)

    def test_a_client_that_leaves_frees_its_blocks_or_its_place_in_the_queue(self):
        self.serve(*ROOMY, "--max-num-seqs", 3)
        streamed, whole, reset = [
            self.send(ENDLESS | {"stream": is_streamed}) for is_streamed in (True, False, True)
        ]
        self.await_metrics(num_requests_running=3)
        queued = self.send(ENDLESS | {"n": 2})
        self.await_metrics(num_requests_waiting=2)
        queued.close()
        self.await_metrics(num_requests_running=3, num_requests_waiting=0)
        self.assertGreater(self.metrics()["kv_cache_usage_perc"], 0)
        reset.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        for connection in (streamed, whole, reset):
            connection.close()
        aborted = {'request_success_total{finished_reason="abort"}': 5}
        self.await_metrics(num_requests_running=0, kv_cache_usage_perc=0, **aborted)

    def test_a_client_that_leaves_after_sending_ahead_is_noticed_by_a_write(self):
        self.serve(*ROOMY)
        connection = self.send(ENDLESS | {"stream": True})
        self.await_metrics(num_requests_running=1)
        connection.sock.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        self.get("/health")
        connection.close()
        self.await_metrics(**{'request_success_total{finished_reason="abort"}': 1})

    def test_the_queue_and_the_body_are_bounded(self):
        self.serve(*ROOMY, "--max-num-seqs", 1, "--max-queue", 1, "--max-body-bytes", 1000)
        held = [self.send(ENDLESS) for _ in range(2)]
        self.await_metrics(num_requests_running=1, num_requests_waiting=1)
        self.assertEqual(self.post({"prompt": "a"})[0], 429)
        self.assertEqual(self.post({"prompt": "a", "n": 3})[0], 400)
        self.assertEqual(self.send({"prompt": "a" * 1000000}).getresponse().status, 413)
        for connection in held:
            connection.close()
        self.await_metrics(num_requests_running=0, num_requests_waiting=0)
        self.assertEqual(self.post({"prompt": "a" * 900})[0], 200)
        self.assertEqual(self.metrics()["requests_rejected_total"], 1)

    def test_the_key_guards_the_api_and_not_the_probes(self):
        self.serve("--config", self.write("key.yaml", "api-key: sesame\n"))
        for header, status in [("Bearer sesame", 200), ("Bearer sesame2", 401), ("sesame", 401)]:
            self.assertEqual(self.post({"prompt": "a"}, Authorization=header)[0], status)
        statuses = [self.get(path)[0] for path in ("/v1/models", "/health", "/metrics")]
        self.assertEqual(statuses, [401, 200, 200])
        self.assertEqual(
            [self.get(path)[0] for path in ("/v1/models/model", "/%761/models")], [401] * 2
        )

    def test_a_probe_may_ask_for_the_head_alone(self):
        self.serve()
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"HEAD /metrics HTTP/1.1\r\nConnection: close\r\n\r\n")
            reply = b"".join(iter(lambda: connection.recv(4096), b""))
        self.assertTrue(reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"\r\n\r\n"), reply)

    def test_bad_requests_are_told_why(self):
        self.serve()
        chat = "/v1/chat/completions"
        mistakes = [
            (b'{"prompt": ', "not valid JSON"),
            (b"", "not valid JSON"),
            (b"[]", "expected a JSON object"),
            (b'{"prompt": "\xff"}', "not UTF-8"),
            ({}, "'prompt' must be"),
            ({"prompt": []}, "the prompt is empty"),
            ({"prompt": ["a", 1]}, "'prompt' must be"),
            ({"prompt": [258]}, "ids are 0 to 257"),
            ({"prompt": "a", "n": 0}, "'n'"),
            ({"prompt": "a", "max_tokens": 0}, "at least one new token"),
            ({"prompt": "a", "max_tokens": 1e30}, "'max_tokens' must be"),
            ({"prompt": "a", "min_tokens": 17}, "at most 16"),
            ({"prompt": "a", "temperature": -1}, "temperature"),
            ({"prompt": "a", "logprobs": 21}, "at most 20"),
            ({"prompt": "a", "stop": [""]}, "'stop' must be"),
            ({"prompt": "a", "stream": "yes"}, "'stream' must be"),
            ({"prompt": "a", "logit_bias": {"1": 5}}, "'logit_bias' is not implemented"),
            ({"prompt": "a"}, chat, "'messages' must be"),
            ({"messages": [{"content": "a"}]}, chat, "role"),
        ]
        for *request, message in mistakes:
            with self.subTest(request):
                status, reply = self.post(*request)
                self.assertEqual(status, 400)
                self.assertIn(message, reply["error"]["message"])
        harmless = {"prompt": "a", "presence_penalty": 0.0, "stop": None, "top_k": -1, "user": "x"}
        self.assertEqual(self.post(harmless)[0], 200)
        self.assertEqual([self.get(path)[0] for path in ("/", chat)], [404, 405])

    def test_a_preset_takes_ids_and_says_how_to_take_text(self):
        self.serve(model=["--preset", "tiny"])
        status, reply = self.post({"model": "tiny", "prompt": [1, 2, 3], "max_tokens": 5})
        self.assertEqual((status, reply["usage"]["completion_tokens"]), (200, 5))
        self.assertIn("--tokenizer", self.post({"prompt": "a"})[1]["error"]["message"])
        self.assert_refused(self.call("serve", "--preset", "tiny", "--port", self.port), "in use")

    def test_sigterm_lets_running_and_queued_requests_end_and_takes_no_more(self):
        self.serve(*ROOMY, "--max-num-seqs", 1)
        idle = self.send({"prompt": "a"})
        idle.getresponse().read()
        running = self.send(ENDLESS)
        self.await_metrics(num_requests_running=1)
        queued = [
            self.send(ENDLESS | {"max_tokens": 50, "stream": is_streamed})
            for is_streamed in (True, False)
        ]
        self.await_metrics(num_requests_waiting=2)
        self.server.terminate()
        self.await_refusal()
        idle.request("GET", "/health")
        self.assertEqual(idle.getresponse().status, 503)
        running.close()
        self.assertEqual(len(events_of(queued[0].getresponse().read())), 50)
        self.assertEqual(json.load(queued[1].getresponse())["usage"]["completion_tokens"], 50)
        self.assertEqual(self.server.wait(timeout=60), 0)
        self.assertRegex(self.server.stderr.read(), r"stopping after [34] open requests")

    def test_a_drain_that_runs_out_of_time_or_patience_says_so(self):
        for timeout, is_signalled_twice in [("0.1", False), ("1h", True)]:
            self.serve(*ROOMY, "--drain-timeout", timeout, status=3)
            self.send(ENDLESS | {"stream": True})
            self.await_metrics(num_requests_running=1)
            self.server.terminate()
            if is_signalled_twice:
                self.await_refusal()
                self.server.terminate()
            self.server.wait(timeout=60)
            self.assertIn("stopped before the end of 1 replies", self.server.stderr.read())


if __name__ == "__main__":
    unittest.main()
