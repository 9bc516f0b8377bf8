"""`assay trace campaign`, against mocks, `assay serve` and llama.cpp. How near the simulator comes
on a busy CPU is not tested, so the criteria put no limit on times."""

import hashlib
import json
import shlex
import shutil
import socket
import subprocess
import time
import unittest

import llama_cpp
from generating import write_small_model
from harness import ROOT
from mock_engine import MockEngine, event, token, whole_reply
from replaying import NO_TIME_LIMITS, ReplayTest, free_port, turn
from simulating import rows_of

TIMES = ["ttft.p50.", "ttft.mean.", "ttft.request_", "tpot.mean."]
TIMES += ["e2e.p50.", "e2e.mean.", "e2e.request_"]
CRITERIA = "thresholds:\n" + "".join(
    f"  compare.{name}error: {{min: none, max: none}}\n" for name in TIMES
)
KEY = "sk-not-for-logs"


def chats():
    """For a second and a half, a chat of two turns begins every 25 ms. Both have the same prompt,
    so that the hits do not depend on which a server takes first."""
    rows = []
    for chat in range(60):
        blocks = range(10 * chat, 10 * chat + 3)
        rows.append(turn(2 * chat, 0.025 * chat, blocks, 3))
        rows.append(turn(2 * chat + 1, 0.025 * chat + 0.012, blocks, 4, parent=2 * chat))
    return rows


class CampaignTest(ReplayTest):
    def setUp(self):
        super().setUp()
        self.out = self.folder / "study"
        self.write("plan/criteria.yaml", CRITERIA)
        self.write("plan/limits.yaml", NO_TIME_LIMITS)
        self.write_trace(chats())
        self.plan = {
            "trace": "../trace.jsonl",
            "criteria": "criteria.yaml",
            "canary": {"length": 0.3, "rho": 1},
            "replay": {"allow-synthetic-prompts": True, "spec": "limits.yaml", "warm-up": 1},
        }

    def words(self, deployments):
        path = self.write(
            "plan/campaign.yaml", json.dumps(self.plan | {"deployments": deployments})
        )
        return ["trace", "campaign", path, "--out", self.out]

    def campaign(self, deployments, *words, status=0):
        return self.call(*self.words(deployments), *words, status=status, folder=self.out)

    def step(self, name):
        return json.loads((self.out / "deployments" / name / "result.json").read_text())

    def statuses(self, run):
        return {check["subject"]: check["status"] for check in run.result["checks"]}

    def assert_nobody_listens(self, port):
        with socket.socket() as client:
            self.assertNotEqual(client.connect_ex(("127.0.0.1", port)), 0)


def mocked(engine, name="one", **changes):
    simulate = {"model-config": "qwen3-1.7b", "gpu": "h100-sxm"}
    return {"name": name, "url": engine.url, "rho": [1], "simulate": simulate} | changes


class FlowTest(CampaignTest):
    def assert_report_follows_steps(self, run):
        (check,) = (item for item in run.result["checks"] if item["name"] == "held-out")
        self.assertEqual(check["duration_s"], self.step("one/held-out/rho-1/replay")["duration_s"])
        for item in self.step("one/held-out/rho-1/compare")["measurements"]:
            if item["name"] == "serve.e2e.p50":
                side = item["subject"].split("/")[1]
                (row,) = rows_of(self.out / f"deployments/one/held-out/load.{side}.csv")
                self.assertAlmostEqual(float(row["e2e_p50_ms"]), item["value"], delta=0.001)
        page = (self.out / "report.html").read_text()
        for label in ("one: latency by rho", "held-out:real", "calibration:simulated"):
            self.assertIn(label, page)

    def test_resuming_redoes_only_what_has_changed_until_it_is_frozen(self):
        engine = MockEngine(self)
        deployment = mocked(engine)
        run = self.campaign([deployment], "--stop-after", "calibration", status=3)
        self.assertEqual(self.statuses(run)["one:held-out:1"], "not_run")
        self.assertEqual(list(self.out.glob("deployments/one/[fh]*")), [])
        self.assert_refused(self.campaign([deployment], status=2), "--resume")

        deployment["simulate"]["max-num-seqs"] = 7
        sent = len(engine.bodies)
        self.campaign([deployment], "--resume", "--stop-after", "calibration", status=3)
        self.assertEqual(len(engine.bodies), sent)
        self.assertEqual(self.step("one/calibration/rho-1/simulate")["settings"]["max-num-seqs"], 7)
        self.step("one/calibration/rho-1/simulate.superseded-1")

        run = self.campaign([deployment], "--resume")
        self.assertEqual(set(self.statuses(run).values()), {"completed"})
        frozen = run.result["environment"]["frozen"]["one"]
        self.assertEqual(frozen["criteria"], hashlib.sha256(CRITERIA.encode()).hexdigest())
        self.call("verify", self.out, status=0)
        self.assert_report_follows_steps(run)

        sent = len(engine.bodies)
        self.write("plan/criteria.yaml", CRITERIA + "  compare.hit_ratio.error: {max: 50}\n")
        self.assert_refused(self.campaign([deployment], "--resume", status=2), "'criteria' has")
        self.write("plan/criteria.yaml", CRITERIA)
        tuned = mocked(engine)
        self.assert_refused(self.campaign([tuned], "--resume", status=2), "'simulate' has changed")
        self.campaign([deployment], "--resume")
        self.assertEqual(len(engine.bodies), sent)

    def test_only_the_held_out_window_decides_on_the_simulator(self):
        self.write(
            "plan/criteria.yaml", "thresholds: {compare.e2e.p50.error: {min: 1e9, max: none}}"
        )
        run = self.campaign([mocked(MockEngine(self))], status=1)
        self.assertEqual(run.gates_with("fail"), {("campaign.prediction_misses", "one:held-out:1")})
        misses = ("campaign.calibration_misses", "one:calibration:1")
        self.assertEqual(run.gates_with("warn"), {misses})

    def test_a_failed_canary_stops_its_own_deployment_alone(self):
        def drop_second_turns(body, cached):
            short = [token("stop"), event("[DONE]")]
            return short if cached == 32 else whole_reply(body, cached)

        failing = MockEngine(self, script=drop_second_turns)
        forgetful = MockEngine(self, script=lambda body, cached: whole_reply(body, cached // 16))
        stuck = MockEngine(self, reset_route=None)
        deployments = [mocked(failing, "failing"), mocked(forgetful, "forgetful"), mocked(stuck)]
        run = self.campaign(deployments, status=1)
        failures = {("campaign.replay_failures", "failing:canary:1")}
        failures.add(("campaign.prediction_misses", "forgetful:canary:1"))
        self.assertEqual(run.gates_with("fail"), failures)
        ran = {path.parent.name for path in self.out.glob("deployments/*/calibration")}
        self.assertEqual(ran, {"one"})

        # A cache that cannot be emptied is warned of, and holds nothing that a later cell can use.
        self.assertEqual(run.gate("campaign.cold_start", "one:held-out:1")["verdict"], "warn")
        self.assertEqual(run.value("compare.hit_ratio.error", "one:calibration:1"), 0)

        failing.script = whole_reply
        run = self.campaign(deployments[:1], "--resume", "--stop-after", "canary", status=3)
        self.assertEqual(self.statuses(run)["failing:canary:1"], "completed")

    def test_a_server_that_does_not_start_or_is_not_ours_is_an_error(self):
        self.environment["OPENAI_API_KEY"] = KEY
        engine = MockEngine(self)
        absent = {"url": f"http://127.0.0.1:{free_port()}"}
        deployments = [
            mocked(engine, "crash", start=f"echo key {KEY}; exit 7", **absent),
            mocked(engine, "slow", start="sleep 600", **absent) | {"start-timeout": 0.2},
            mocked(engine, "taken", start="touch started"),
        ]
        run = self.campaign(deployments, status=3)
        for name, reason in (
            ("crash", "status 7"),
            ("slow", "start-timeout"),
            ("taken", "stop it"),
        ):
            self.assertIn(reason, run.one("checks", "canary", f"{name}:canary:1")["reason"])
        self.assertEqual((self.out / "deployments/crash/server.log").read_text(), "key [API key]\n")
        self.assert_nowhere(KEY, run)
        self.assertEqual((engine.bodies, list(self.folder.glob("plan/started"))), ([], []))

    def test_mistakes_in_the_file_are_found_before_anything_runs(self):
        good = mocked(MockEngine(self))
        for changes, complaint in (
            ({"rhos": [1]}, "did you mean 'rho'"),
            ({"rho": [0.5, 2]}, "at most 1"),
            ({"rho": [0.5, 0.5]}, "different shares"),
            ({"name": "../up"}, "a name is a folder's"),
            ({"url": "localhost"}, "http://"),
            ({"stop": "true"}, "needs a 'start'"),
            ({"simulate": {"kv-block": 9}}, "--kv-blocks"),
            ({"simulate": {"kv-blocks": "many"}}, "whole number"),
            ({"replay": {"seed": 1}}, "the campaign gives replay its --seed"),
            ({"replay": {"pacing": "after-parent"}}, "its --pacing"),
            ({"profile": {"preset": "tiny"}}, "keep one"),
        ):
            self.assert_refused(self.campaign([good | changes], status=2), ".yaml:1", complaint)
        self.assert_refused(self.campaign([good, good], status=2), "two deployments")
        self.assert_refused(self.campaign([], status=2), "'deployments' takes a list")
        self.plan["trace"] = "absent.jsonl"
        self.assert_refused(self.campaign([good], status=2), "absent.jsonl")
        self.assertFalse(self.out.exists())

    def test_a_trace_may_be_named_from_the_home_folder(self):
        self.environment["HOME"] = str(self.folder)
        self.plan["trace"] = "~/trace.jsonl"
        run = self.campaign([mocked(MockEngine(self))], "--stop-after", "canary", status=3)
        self.assertEqual(self.statuses(run)["one:canary:1"], "completed")

    def test_the_example_lacks_only_its_trace(self):
        for path in (ROOT / "examples").glob("campaign*.yaml"):
            shutil.copy(path, self.folder)
        run = self.assay("trace", "campaign", "campaign.yaml")
        self.assert_refused(run, "audit: ", "conversation_trace.jsonl")


class RealServerTest(CampaignTest):
    def assay_serve(self, port):
        write_small_model(self.folder / "plan/model")
        limits = {"model": "model", "device": "cpu", "max-model-len": 128, "max-num-seqs": 32}
        flags = [f"--{name}={value}" for name, value in limits.items()]
        start = shlex.join([str(self.program), "serve", f"--port={port}", *flags])
        place = {"name": "ours", "url": f"http://127.0.0.1:{port}"}
        return place | {"start": start, "profile": limits, "rho": [0.5]}

    def test_an_interrupted_campaign_stops_its_server_and_is_resumed(self):
        port = free_port()
        deployment = self.assay_serve(port)
        words = [self.program, *self.words([deployment])]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(words, env=self.environment, **quiet) as campaign:
            while not (self.out / "deployments/ours/calibration/rho-0.5/replay").exists():
                self.assertIsNone(campaign.poll())
                time.sleep(0.01)
            campaign.terminate()
        self.assertEqual(campaign.returncode, 3)
        self.assert_nobody_listens(port)
        canary = self.step("ours/canary/rho-1/replay")
        run = self.campaign([deployment], "--resume")
        self.assertEqual(self.step("ours/canary/rho-1/replay"), canary)
        self.assertEqual(run.stderr.count("starting ours"), 1)
        self.assertIn("costs", run.result["environment"]["frozen"]["ours"])
        self.assert_nobody_listens(port)

    def test_from_end_to_end_against_llama_cpp(self):
        """It cannot empty its cache as it is started here, so it is started for each cell. Its
        slots share nothing, so its hits depend on which requests overlap."""
        self.write(
            "plan/criteria.yaml", CRITERIA + "  compare.hit_ratio.error: {min: none, max: none}"
        )
        port = free_port()
        server = shlex.join(llama_cpp.server_words(self, port, "--metrics"))
        deployment = {
            "name": "llama",
            "url": f"http://127.0.0.1:{port}",
            "start": f"{server} & echo $! > server.pid",
            "stop": "kill $(cat server.pid) && echo stopped >> stops",
            "rho": [1, 0.5],
        }
        run = self.campaign([deployment])
        self.assertEqual(list(self.statuses(run).values()), ["completed"] * 5)
        self.assertEqual((self.folder / "plan/stops").read_text(), "stopped\n" * 5)
        self.assertIsNotNone(run.value("compare.e2e.p50.error", "llama:held-out:1"))
        steps = [self.step(f"llama/held-out/rho-1/{name}") for name in ("replay", "simulate")]
        real, simulated = (step["environment"] for step in steps)
        self.assertEqual(real["server"]["engine"], "llama.cpp")
        self.assertEqual(real["trace"]["digest"], simulated["trace"]["digest"])
        self.assertIn("calibration/costs", steps[1]["settings"]["costs"])
        self.assert_nobody_listens(port)


if __name__ == "__main__":
    unittest.main()
