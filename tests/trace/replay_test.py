"""`assay trace replay` against scripted servers. Times are only ever held to what the order of
events, or a server's own pause, makes certain."""

import json
import signal
import statistics
import subprocess
import threading
import time
import unittest

from mock_engine import MockEngine, event, token, usage, whole_reply
from replaying import ReplayTest, logged_requests, strangers, turn

CHAT = [turn(0, 0, [1, 2, 3], 3), turn(1, 0.01, [1, 2, 3, 4, 5], 4, parent=0)]
IN_ORDER = ["--pacing", "after-parent"]
KEY = "sk-not-for-results"


class RequestTest(ReplayTest):
    def test_prompts_have_the_lengths_and_the_shared_prefixes_of_the_trace(self):
        engine = MockEngine(self)
        run = self.replay([*CHAT, turn(2, 0.02, [1, 9], 5, parent=1)], engine.url, *IN_ORDER)
        first, second, third = (body["prompt"] for body in engine.bodies)
        self.assertEqual([len(first), len(second), len(third)], [48, 80, 32])
        self.assertEqual((second[:48], third[:16]), (first, first[:16]))
        self.assertNotEqual(third[16:], first[16:32])
        self.assertEqual([body["max_tokens"] for body in engine.bodies], [3, 4, 5])
        self.assertTrue(all(b["ignore_eos"] and b["model"] == "mock" for b in engine.bodies))
        self.assertEqual(run.result["environment"]["trace"]["prompts"], "synthetic")
        self.assertIn("3 of 3 prompts are synthetic", " ".join(run.result["notes"]))

    def test_a_prompt_that_outgrows_the_sockets_buffers_arrives_whole(self):
        engine = MockEngine(self, context=1 << 20)
        rows = [
            "arrived_at,num_prefill_tokens,num_decode_tokens",
            "0,900000,2",
            "0,5,2",
            "0,262144,2",
        ]
        self.replay(self.write("long.csv", "\n".join(rows)), engine.url)
        self.assertEqual(sorted(len(body["prompt"]) for body in engine.bodies), [5, 262144, 900000])

    def test_nothing_is_sent_of_a_trace_that_cannot_be_replayed(self):
        engine = MockEngine(self, context=83)
        path = self.write_trace(CHAT)
        run = self.assay("trace", "replay", path, "--url", engine.url)
        self.assert_refused(run, "--allow-synthetic-prompts")
        run = self.replay(CHAT, engine.url, status=2)
        self.assert_refused(run, "1 of 2 requests", "limit of 83", "needs 84", "--max-model-len")
        run = self.replay(CHAT, engine.url, "--max-model-len", 0, status=2)
        self.assert_refused(run, "above 0")
        self.assert_refused(self.replay(CHAT, engine.url, "--model", "x", status=2), "mock, lora")
        self.assertEqual(engine.bodies, [])
        self.assertFalse(run.folder.exists())
        engine.context = 84
        self.replay(CHAT, engine.url + "/v1/")

    def test_an_open_loop_does_not_wait_for_a_parent(self):
        child_came = threading.Event()

        def script(body, cached):
            if body["max_tokens"] == 4:
                child_came.set()
            return whole_reply(body) if child_came.wait(30) else (500, "alone")

        rows = [*CHAT, turn(2, 0.3, [7], 2)]
        requests = self.replay(rows, MockEngine(self, script=script).url).requests
        self.assertEqual([float(row["due_s"]) for row in requests], [0, 0.01, 0.3])
        self.assertTrue(all(float(row["sent_s"]) >= float(row["due_s"]) for row in requests))

    def test_a_turn_can_wait_for_its_parent_while_others_pass_it(self):
        def script(body, cached):
            return [0.3 * (body["max_tokens"] == 3), *whole_reply(body)]

        rows = [*CHAT, turn(2, 0.02, [7], 2), turn(3, 0.03, [1, 2, 3, 4, 5, 6], 2, parent=1)]
        run = self.replay(rows, MockEngine(self, script=script).url, *IN_ORDER)
        parent, child, other, grandchild = run.requests
        self.assertGreaterEqual(float(child["due_s"]), float(parent["ended_s"]))
        self.assertGreaterEqual(float(grandchild["due_s"]), float(child["ended_s"]))
        self.assertEqual(float(other["due_s"]), 0.02)


class FigureTest(ReplayTest):
    def test_the_export_has_vllms_definitions(self):
        def script(body, cached):
            silent = event({"choices": [{"text": ""}]})
            pause = 0.6 * (body["max_tokens"] == 5)
            return [": ping\n\n", 0.05, silent, pause, token("length"), 0.05, usage(body)]

        url = MockEngine(self, script=script).url
        run = self.replay(strangers(4), url, "--save-detailed", "--slo-ttft-ms", 40)
        export = json.loads((run.folder / "vllm_bench.json").read_text())
        self.assertEqual(export["output_lens"], [2, 3, 4, 5])
        self.assertEqual([len(gaps) for gaps in export["itls"]], [1] * 4)
        self.assertEqual(export["generated_texts"], ["a"] * 4)
        self.assertGreaterEqual(min(export["ttfts"]), 0.05)
        gaps = [gap for (gap,) in export["itls"]]
        expected = {
            "ttft": export["ttfts"],
            "itl": gaps,
            "tpot": [gap / (number + 1) for number, gap in enumerate(gaps)],
            "e2el": [first + gap for first, gap in zip(export["ttfts"], gaps, strict=True)],
        }
        for name, seconds in expected.items():
            mean = 1e3 * statistics.mean(seconds)
            self.assertAlmostEqual(export[f"mean_{name}_ms"], mean, delta=0.01)
            self.assertAlmostEqual(
                run.value(f"serve.{name}.mean".replace("e2el", "e2e")), mean, delta=0.01
            )
        self.assertEqual((export["total_input_tokens"], export["total_output_tokens"]), (192, 14))
        self.assertEqual((export["request_goodput"], run.value("serve.goodput")), (0, 0))

    def test_events_are_read_however_they_are_cut_and_ended(self):
        def script(body, cached):
            ending = {2: "\n", 3: "\r\n", 4: "\r"}[body["max_tokens"]]
            stream = "".join(whole_reply(body)).replace("data: {", "data:{\ndata: ")
            return list(stream.rstrip().replace("\n", ending))

        run = self.replay(strangers(3), MockEngine(self, script=script).url)
        self.assertEqual(run.value("serve.output_tokens"), 9)

    def test_vllms_capacity_and_metrics_are_recorded(self):
        run = self.replay(CHAT, MockEngine(self).url, *IN_ORDER)
        server = run.result["environment"]["server"]
        self.assertEqual((server["kv_blocks"], server["block_size"]), (2588, 16))
        self.assertEqual(run.value("server.most_waiting"), 5)
        self.assertEqual(run.value("server.cached_tokens"), 48)
        self.assertEqual([row["cached_tokens"] for row in run.requests], ["0", "48"])
        self.assertEqual(run.value("serve.hit_ratio"), 48 / 128)

    def test_the_hit_ratio_comes_from_the_counter_if_no_reply_tells(self):
        engine = MockEngine(self, script=lambda body, cached: whole_reply(body))
        self.assertEqual(self.replay(CHAT, engine.url, *IN_ORDER).value("serve.hit_ratio"), 0.375)

    def test_sglangs_pool_limits_its_context_and_its_key_is_not_kept(self):
        details = {"max_total_num_tokens": 89, "page_size": 1, "tp_size": 2, "api_key": KEY}
        engine = MockEngine(self, "sglang", details=details)
        self.assert_refused(self.replay(CHAT, engine.url, status=2), "--context-length")
        details["max_total_num_tokens"] = 2000
        run = self.replay(CHAT, engine.url, "--prefix-cache", "reset")
        server = run.result["environment"]["server"]
        self.assertEqual((server["engine"], server["kv_tokens"], server["tp"]), ("sglang", 2000, 2))
        self.assert_nowhere(KEY, run)

    def test_a_server_that_falls_behind_fails(self):
        def script(body, cached):
            return [0.06 * body["max_tokens"], *whole_reply(body)]

        url = MockEngine(self, script=script).url
        spec = "thresholds: {replay.send_lag.p99: {max: none}}"
        run = self.replay(strangers(18, gap_s=0.1), url, status=1, spec=spec)
        self.assertEqual(run.gates_with("fail"), {("serve.queue_growth", "deployment")})


class FailureTest(ReplayTest):
    def test_every_way_to_go_wrong_is_a_failure_that_says_why(self):
        self.environment["OPENAI_API_KEY"] = KEY
        oom = {"error": {"message": "out of memory"}}
        done = event("[DONE]")
        ways = [
            ("", whole_reply),
            ("stream: out of memory", lambda body: [*whole_reply(body)[:-1], event(oom), done]),
            ("stream: full", lambda body: [token(), 'error: {"message": "full"}\n\n', done]),
            ("short reply: 1 of 5", lambda b: [token("stop"), usage(b, completion_tokens=1), done]),
            ("short reply: 2 of 6", lambda body: [token(), token("stop"), done]),
            ("cut to 7 of 48", lambda body: [token("length"), usage(body, prompt_tokens=7), done]),
            ("HTTP 429: no [API key]", lambda body: (429, {"error": {"message": f"no {KEY}"}})),
            ("transfer closed", lambda body: [token(), None]),
            ("not JSON", lambda body: [token(), event("<html>")]),
            ("no token", lambda body: (200, {"choices": [{"text": "unstreamed"}]})),
            ("no finish reason", lambda body: [token()] * body["max_tokens"]),
            ("does not end", lambda body: ["data: " + "a" * (17 << 20)]),
            ("far longer", lambda body: [":" + "a" * (1 << 20) + "\n"] * 33),
        ]
        engine = MockEngine(self, script=lambda body, _: ways[body["max_tokens"] - 2][1](body))
        run = self.replay(strangers(len(ways)), engine.url, "--save-detailed", status=1)
        for (reason, _), row in zip(ways, run.requests, strict=True):
            self.assertIn(reason, row["failure"])
        self.assertEqual((run.value("serve.completed"), run.value("serve.failed")), (1, 12))
        self.assertEqual(run.value("serve.output_tokens"), 2)
        self.assertEqual(engine.bodies[0]["authorization"], f"Bearer {KEY}")
        self.assert_nowhere(KEY, run)

    def test_a_request_that_hangs_times_out(self):
        engine = MockEngine(self, script=lambda body, cached: [token(), 20.0])
        run = self.replay(strangers(1), engine.url, "--request-timeout", 0.2, status=1)
        self.assertIn("timed out", run.requests[0]["failure"])

    def test_a_key_in_the_wrong_place_is_not_repeated(self):
        url = MockEngine(self).url
        for words in ([url, "--api-key-env", KEY], [url.replace("//", f"//user:{KEY}@")]):
            self.assert_nowhere(KEY, self.replay(CHAT, *words, status=2))

    def start(self, rows, engine, **limits):
        """Returns once the log, which is written as the run goes, has a row."""
        folder = self.new_folder()
        words = [self.program, *self.replay_words(rows, engine.url, **limits), "--out", folder]
        process = subprocess.Popen(words, env=self.environment, stdout=subprocess.DEVNULL)
        self.addCleanup(process.kill)
        while not ((folder / "requests.csv").exists() and logged_requests(folder)):
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process, folder

    def test_an_interrupted_run_keeps_what_it_had_and_does_not_pass(self):
        process, folder = self.start(strangers(2, gap_s=600), MockEngine(self))
        process.terminate()
        self.assertEqual(process.wait(60), 3)
        (check,) = json.loads((folder / "result.json").read_text())["checks"]
        self.assertEqual(check["status"], "interrupted")
        self.assertIn("1 of 2", check["reason"])

    def test_a_client_that_sends_late_fails(self):
        process, folder = self.start(strangers(20, gap_s=0.1), MockEngine(self), spec="")
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        self.assertEqual(process.wait(60), 1)
        gates = json.loads((folder / "result.json").read_text())["gates"]
        self.assertIn(("replay.send_lag.p99", "fail"), {(g["name"], g["verdict"]) for g in gates})

    def test_a_run_ends_early_once_the_server_is_gone(self):
        def hang_up(body, cached):
            raise ConnectionError

        rows = [*strangers(100, gap_s=0.001), turn(100, 600, [5000], 2)]
        run = self.replay(rows, MockEngine(self, script=hang_up).url, status=1)
        self.assertIn("stopped answering", run.one("checks", "replay")["reason"])


class CacheTest(ReplayTest):
    def test_a_warm_cache_is_noticed_and_can_be_emptied(self):
        engine = MockEngine(self)
        self.assertEqual(self.replay(CHAT, engine.url).gates_with("warn"), set())
        warnings = self.replay(CHAT, engine.url).gates_with("warn")
        self.assertEqual(warnings, {("replay.excess_hit_ratio", "deployment")})
        run = self.replay(CHAT, engine.url, "--prefix-cache", "reset", "--warm-up", 2)
        self.assertEqual((run.gates_with("warn"), run.value("replay.cache_emptied")), (set(), 1))
        self.assertEqual(run.value("serve.completed"), 2)

    def test_a_warm_up_leaves_nothing_that_the_trace_can_use(self):
        engine = MockEngine(self)
        run = self.replay(CHAT, engine.url, "--warm-up", 9, *IN_ORDER)
        self.assertEqual(len(engine.bodies), 4)
        self.assertEqual(run.value("server.cached_tokens"), 48)

    def test_a_reset_is_believed_only_if_it_is_seen(self):
        for changes, reason in (
            ({"really_resets": False}, "still held 64 tokens"),
            ({"resets": [False, True, False, False, False]}, '{"success": false}'),
            ({"reset_route": None}, "VLLM_SERVER_DEV_MODE=1"),
            ({"has_metrics": False, "script": lambda body, _: whole_reply(body)}, "shows no hit"),
        ):
            url = MockEngine(self, **changes).url
            self.assertIn(
                reason, self.replay(CHAT, url, "--prefix-cache", "reset", status=3).stderr
            )
        run = self.replay(CHAT, url, "--prefix-cache", "try-reset")
        self.assertEqual(run.value("replay.cache_emptied"), 0)


if __name__ == "__main__":
    unittest.main()
