"""bench/run: its verdicts on made-up rounds, and a trial of its rows at tiny sizes. Nothing here
depends on a speed."""

import dataclasses
import json
import subprocess
import sys
import unittest

from harness import BUILD, ROOT, AssayTest

sys.path.insert(0, str(ROOT / "bench"))

from speed.contest import groups_of, turns_of  # noqa: E402
from speed.rows import all_rows  # noqa: E402
from speed.sides import Sample, Setup  # noqa: E402
from speed.verdicts import Device, exit_status, judge, line_of  # noqa: E402

ROWS = {row.name: row for row in all_rows(is_tiny=False)}
SETUP = Setup(BUILD, sys.executable, ROOT, 3, 10, 2, None, is_trial=False)
CPU = Device("a processor", 2, {"fp32": 0.2})
GPU = Device("a card", None, {"bf16": 700})


def rounds(*figures, busy_cores=2, **rest):
    return [Sample(figure, 10, busy_cores=busy_cores, **rest) for figure in figures]


def outcome_of(name, device, *samples, setup=SETUP):
    row = ROWS[name]
    return judge(row, dict(zip((row.ours, *row.peers), samples, strict=True)), device, setup)


class Verdicts(unittest.TestCase):
    def test_the_faster_peer_counts(self):
        ours, slow, fast = (
            rounds(125, 140, 120, tflops=0.15),
            rounds(9, 9, 9),
            rounds(100, 100, 100),
        )
        for peers, name in (((slow, fast), "compiled PyTorch"), ((fast, slow), "eager PyTorch")):
            outcome = outcome_of("cpu-transformer", CPU, ours, *peers)
            self.assertEqual((outcome.peer, outcome.ratio, outcome.verdict), (name, 1.25, "short"))
            self.assertRegex(line_of(outcome), r"1\.250 1\.20 to 1\.40 +1\.30 +75%  short")
            self.assertEqual(exit_status([outcome]), 1)

    def test_a_fast_row_is_short_in_too_much_memory(self):
        for memory_gib, verdict, status in ((53, "met", 0), (55, "short", 1)):
            ours, peer = rounds(120, memory_gib=memory_gib), rounds(100, memory_gib=60)
            outcome = outcome_of("qwen3-1.7b", GPU, ours, peer)
            self.assertEqual((outcome.verdict, exit_status([outcome])), (verdict, status))

    def test_less_time_is_better(self):
        for seconds, verdict in ((4, "met"), (6, "short")):
            self.assertEqual(outcome_of("launch", GPU, rounds(seconds), rounds(5)).verdict, verdict)

    def test_a_disturbed_peer_or_brief_rounds_meet_nothing(self):
        ours, peer, disturbed = rounds(200), rounds(100), rounds(100, busy_cores=1)
        brief = dataclasses.replace(SETUP, seconds=1)
        self.assertEqual(outcome_of("cpu-transformer", CPU, ours, peer, peer).verdict, "met")
        for outcome in (
            outcome_of("cpu-transformer", CPU, ours, peer, disturbed),
            outcome_of("cpu-transformer", CPU, ours, peer, peer, setup=brief),
        ):
            self.assertEqual((outcome.verdict, exit_status([outcome])), ("not judged", 3))

    def test_a_peer_has_the_gpu_to_itself_and_serves_every_row_that_needs_it(self):
        self.assertEqual("".join(turns_of(["a"], ["p"], 3, "cuda")), "aapppa")
        self.assertEqual("".join(turns_of(["a"], ["p", "q"], 2, "cpu")), "apqapq")
        groups = [[row.name for row in group] for group in groups_of(list(ROWS.values()))]
        self.assertEqual(groups[:2], [["qwen3-1.7b", "qwen3-1.7b-fp8"], ["qwen3-0.6b"]])


class Runs(AssayTest):
    def bench(self, *words, status):
        figures = self.folder / "figures.json"
        finished = subprocess.run(
            [sys.executable, "-B", ROOT / "bench" / "run", "--build", BUILD, "--json", figures]
            + ["--python", sys.executable, "--threads", "1", *words],
            env={**self.environment, "CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(finished.returncode, status, finished.stdout + finished.stderr)
        return {row["name"]: row for row in json.loads(figures.read_text())["rows"]}

    def test_without_a_gpu_its_rows_are_not_run(self):
        rows = self.bench("qwen*", "launch", status=3)
        self.assertEqual([row["verdict"] for row in rows.values()], ["not run"] * 6)

    def test_a_trial_runs_each_kind_of_side(self):
        self.require_peers()
        text = self.write("text", "".join("word " * (1 + line % 7) + "\n" for line in range(40)))
        names = ["qwen2.5-1.5b*", "launch", "attention-512*", "transformer-2560-uneven"]
        rows = self.bench(
            *names, "--trial", "--rounds", "2", "--parallel-text", text, text, status=3
        )
        self.assertEqual(len(rows), 6)
        for row in rows.values():
            self.assertEqual((row["verdict"], len(row["ratios"])), ("not judged", 2), row)
            self.assertGreater(row["ratio"], 0)

    def test_a_peer_that_breaks_fails_its_row(self):
        rows = self.bench("attention-512", "--trial", "--python", "false", status=1)
        self.assertEqual(rows["attention-512"]["verdict"], "failed")


if __name__ == "__main__":
    unittest.main()
