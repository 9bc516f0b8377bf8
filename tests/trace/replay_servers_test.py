"""`assay trace replay` against real servers, and the workload modes of a paired trace."""

import json
import subprocess
import time
import unittest
import urllib.request

import llama_cpp
from mock_engine import MockEngine, whole_reply
from replaying import ReplayTest, free_port, strangers, turn
from serving import ENDLESS, ServeTest

# The second and third requests find 48 and 80 tokens of the one before.
CHAT = [
    turn(0, 0, range(3), 3),
    turn(1, 0.01, range(5), 4, parent=0),
    turn(2, 0.02, range(6), 5, parent=1),
]
COLD = ["--pacing", "after-parent", "--prefix-cache", "reset"]


def cached_tokens(run):
    return [int(row["cached_tokens"]) for row in run.requests]


class AssayServeTest(ReplayTest, ServeTest):
    def test_each_replay_finds_what_the_trace_shares_and_no_more(self):
        self.serve("--kv-blocks", 64, "--max-num-seqs", 4, "--api-key", "sk-ours")
        self.assert_refused(self.replay(CHAT, self.url, status=2), "401", "OPENAI_API_KEY")
        self.assertEqual(self.post({}, "/reset_prefix_cache")[0], 401)
        self.environment["OUR_KEY"] = "sk-ours"
        for _ in range(2):
            run = self.replay(CHAT, self.url, *COLD, "--api-key-env", "OUR_KEY", "--warm-up", 2)
            self.assertEqual(cached_tokens(run), [0, 48, 80])
        self.assertEqual((run.value("server.output_tokens"), run.value("serve.completed")), (12, 3))
        server = run.result["environment"]["server"]
        self.assertEqual((server["kv_blocks"], server["max_num_seqs"]), (64, 4))

    def test_the_cache_is_not_reset_under_a_request(self):
        self.serve()
        connection = self.send(ENDLESS | {"stream": True})
        connection.getresponse()
        self.assertEqual(self.post({}, "/reset_prefix_cache")[0], 409)
        connection.close()

    def test_real_prompts_are_sent_as_they_are_and_need_no_leave(self):
        engine = MockEngine(self)
        prompts = [list(range(row["input_length"])) for row in CHAT]
        lines = [json.dumps({"id": n, "prompt_token_ids": ids}) for n, ids in enumerate(prompts)]
        trace = self.pair(CHAT, "--prompts", self.write("prompts.jsonl", "\n".join(lines)))
        words = self.replay_words(trace, engine.url)
        words.remove("--allow-synthetic-prompts")
        run = self.assay(*words, "--pacing", "after-parent", status=0)
        self.assertEqual([body["prompt"] for body in engine.bodies], prompts)
        self.assertEqual(run.value("replay.synthetic_prompts"), 0)

    def test_prefill_only_asks_for_one_token(self):
        self.serve()
        run = self.replay(self.pair(CHAT, "--workload-mode", "prefill_only"), self.url)
        self.assertEqual(run.value("server.output_tokens"), 3)

    def test_decode_only_fills_the_cache_first_and_apart(self):
        self.serve("--kv-blocks", 32)
        run = self.replay(self.pair(strangers(4), "--workload-mode", "decode_only"), self.url)
        self.assertEqual(cached_tokens(run), [32] * 4)
        self.assertEqual(run.gate("replay.prefilled_tokens")["verdict"], "pass")
        self.assertGreater(run.value("replay.fill_time"), 0)
        self.assertEqual(run.value("server.output_tokens"), 2 + 3 + 4 + 5)
        too_many = self.pair(strangers(11), "--workload-mode", "decode_only")
        self.assert_refused(self.replay(too_many, self.url, status=2), "528 distinct", "holds 512")

    def test_decode_only_passes_only_if_the_server_shows_that_no_prefill_ran(self):
        trace = self.pair(strangers(4), "--workload-mode", "decode_only")
        run = self.replay(trace, MockEngine(self, most_prompts=1).url, status=1)
        self.assertEqual(run.gates_with("fail"), {("replay.prefilled_tokens", "deployment")})
        silent = MockEngine(self, script=lambda body, cached: whole_reply(body))
        self.replay(trace, silent.url)
        silent.has_metrics = False
        run = self.replay(trace, silent.url, status=3)
        self.assertIn("--enable-prompt-tokens", run.gate("replay.prefilled_tokens")["reason"])


class LlamaCppTest(ReplayTest):
    def serve(self, *words):
        port = free_port()
        command = llama_cpp.server_words(self, port, "--slot-save-path", self.folder, *words)
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        url = f"http://127.0.0.1:{port}"
        while server.poll() is None:
            try:
                urllib.request.urlopen(url + "/health").close()
                return url
            except OSError:
                time.sleep(0.05)
        return self.fail("the server did not start")

    def test_a_request_may_fill_a_slot_and_no_more(self):
        url = self.serve("--cache-ram", 0, "--metrics")
        for _ in range(2):
            run = self.replay([*CHAT, turn(3, 0.03, range(15), 16, parent=2)], url, *COLD)
            self.assertEqual(cached_tokens(run), [0, 48, 80, 96])
        self.assertEqual(run.value("server.output_tokens"), 28)
        self.assertEqual(run.value("server.kv_tokens"), 1024)
        too_long = self.replay([turn(0, 0, range(15), 17)], url, status=2)
        self.assert_refused(too_long, "limit of 256", "--ctx-size")

    def test_its_cache_in_host_memory_survives_a_reset_and_is_noticed(self):
        run = self.replay(CHAT, self.serve("--cache-ram", 64), *COLD, status=3)
        self.assertIn("--cache-ram 0", run.stderr)


if __name__ == "__main__":
    unittest.main()
