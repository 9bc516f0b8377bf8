"""Made-up keys are planted wherever one can come in, and every byte written is searched."""

import gzip
import json
import shutil
import unittest

from harness import DATA
from reinforcing import LETTERS, ReinforcingTest
from replaying import free_port
from wordle import start_server

KEY = "MadeUp0123"
LOG = "[1.5] NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=task --token={}, GPU has fallen off\n"


class SecretsTest(ReinforcingTest):
    def assert_nowhere(self, run):
        self.assertNotIn(KEY, run.stdout + run.stderr)
        paths = [path for path in run.folder.rglob("*") if path.is_file()]
        for path in paths:
            self.assertNotIn(KEY.encode(), path.read_bytes(), path)
        return paths

    def test_an_environment_command_keeps_its_key_and_must_be_given_again(self):
        command = f"GRADER_API_KEY={KEY} {self.command_of(LETTERS)} --url http://me:{KEY}x@grader"
        run = self.rl("--env-command", command, "--steps", 1, "--save-every", 1, "--groups", 1)
        self.assertTrue(any("checkpoint" in path.name for path in self.assert_nowhere(run)))
        self.assertIn("GRADER_API_KEY=[API key] ", run.result["settings"]["env-command"])
        self.assert_refused(self.call("rl", "--resume", run.folder), "give it again")
        words = ["rl", "--resume", run.folder, "--steps", 2, "--config"]
        config = self.write("config.yaml", json.dumps({"env-command": command}))
        self.assert_nowhere(self.call(*words, config, status=0, folder=run.folder))

    def test_recorded_variables_and_the_command_line(self):
        self.environment |= {"HF_TOKEN": KEY, "NCCL_Plugin_Token": KEY + "x"}
        self.environment |= {"NCCL_TELEMETRY": f"http://collector/?key={KEY}y", "UCX_A": KEY}
        run = self.accept_on_cpu("--only", "inventory")
        self.assert_nowhere(run)
        variables = run.result["environment"]["nccl"]["variables"]
        self.assertEqual(variables["NCCL_TELEMETRY"], "http://collector/?key=[API key]")
        self.call("bundle", run.folder, "--out", "all.tar.gz", status=0)
        self.assertNotIn(KEY.encode(), gzip.decompress((self.folder / "all.tar.gz").read_bytes()))

    def test_a_mistake_is_not_repeated_with_its_key(self):
        for words in (
            ["sft", "--synthetic", "--model", f"https://me:{KEY}@hub/a/b"],
            ["import", f"https://store/log?token={KEY}"],
            ["trace", "audit", f"--api-key={KEY}"],
        ):
            run = self.assay(*words, status=2)
            self.assert_nowhere(run)

    def test_imported_logs_are_kept_without_their_keys(self):
        self.write("logs/plain.log", LOG.format(KEY))
        self.write("logs/packed.log.gz", gzip.compress(LOG.format(KEY + "x").encode()))
        self.write("logs/wide.log", LOG.format(KEY + "y").encode("utf-16"))
        run = self.assay("import", "logs", "--host", "node1", status=1)
        self.assert_nowhere(run)
        copies = run.folder / "inputs/logs"
        self.assertEqual((copies / "plain.log").read_text(), LOG.format("[API key]"))
        for name in "packed.log.gz", "wide.log":
            self.assertIn("not copied", (copies / name).read_text())

    def test_a_server_that_repeats_the_key_in_its_error(self):
        self.environment["OPENAI_API_KEY"] = "not now"
        server = start_server(self, lambda _: 403)
        run = self.assay("wordle", "eval", "--url", server.url, "--games", 1, status=2)
        self.assertIn('"message": "[API key]"', run.stderr)

    def test_a_campaigns_server_that_repeats_its_start_command(self):
        plan = shutil.copytree(DATA / "format_1_campaign/plan", self.folder / "plan")
        self.environment |= {"HF_TOKEN": KEY + "x", "no_proxy": "127.0.0.1"}
        start = f"serve() {{ echo got $2 $HF_TOKEN; exit 7; }}; serve --api-key {KEY}"
        text = (plan / "campaign.yaml").read_text() + f"    start: {json.dumps(start)}\n"
        (plan / "campaign.yaml").write_text(text.replace("URL", f"http://127.0.0.1:{free_port()}"))
        run = self.assay("trace", "campaign", plan / "campaign.yaml", status=3)
        self.assert_nowhere(run)
        log = (run.folder / "deployments/one/server.log").read_text()
        self.assertEqual(log, "got [API key] [API key]\n")


if __name__ == "__main__":
    unittest.main()
