"""`assay trace window`."""

import hashlib
import json
import random
import statistics
import unittest

from declared import undeclared_measurements
from traces import TraceTest, as_bailian, conversations, labelled, read_jsonl

HOUR = 3600


def traffic(hours, steady=(), seed=0):
    """A request every 10 s in the steady ranges of minutes, and in bursts elsewhere."""
    draw = random.Random(seed)
    lines = ["arrived_at,num_prefill_tokens,num_decode_tokens\n"]
    for minute in range(round(60 * hours)):
        count = 6 if any(minute in span for span in steady) else draw.choice((1, 2, 12, 20))
        lines += [f"{5000 + 60 * minute + 60 * tick // count},100,10\n" for tick in range(count)]
    return "".join(lines)


def spans(run):
    starts, ends = (labelled(run, f"window.{end}", "window") for end in ("start", "end"))
    return [(starts[name], ends[name]) for name in ("calibration", "held_out")]


class WindowTest(TraceTest):
    def assert_disjoint(self, run):
        first, second = sorted(spans(run))
        self.assertLessEqual(first[1], second[0])
        calibration, held_out = (
            {row["row"] for row in read_jsonl(run.folder / name)}
            for name in ("calibration.jsonl", "held_out.jsonl")
        )
        self.assertTrue(calibration and held_out and not calibration & held_out)

    def test_the_folder_of_both_windows_is_not_taken_for_one_trace(self):
        folder = self.trace("window", traffic(3)).folder
        for command in "audit", "pair":
            self.assert_refused(self.trace(command, folder, status=2), "calibration.jsonl")

    def test_it_finds_the_steady_stretches_and_leaves_the_source_alone(self):
        text = traffic(6, steady=[range(200, 270), range(40, 100)])
        path = self.write("day.csv", text)
        run = self.trace("window", path)
        self.assertEqual(spans(run), [(200 * 60, 270 * 60), (40 * 60, 100 * 60)])
        self.assert_disjoint(run)
        self.assert_verdicts(run, "warn")
        self.assertEqual(undeclared_measurements(run.result), set())
        self.assertEqual(path.read_text(), text)
        entry = json.loads((run.folder / "windows.json").read_text())["calibration"]
        written = (run.folder / entry["file"]).read_bytes()
        self.assertEqual(entry["sha256"], hashlib.sha256(written).hexdigest())
        self.assertEqual(entry["sources"][0]["sha256"], hashlib.sha256(text.encode()).hexdigest())
        self.assertEqual((entry["requests"], written.count(b"\n")), (420, 420))

    def test_the_score_is_the_documented_one(self):
        run = self.trace("window", traffic(3), "--start", "10m", "--end", "70m")
        self.assertEqual(spans(run)[0], (600, 4200))
        counts = [0] * 60
        for row in read_jsonl(run.folder / "calibration.jsonl"):
            counts[int(row["arrived_at"] // 60)] += 1
        drift = abs(sum(counts[:30]) - sum(counts[30:])) / sum(counts)
        self.assertAlmostEqual(
            labelled(run, "window.score", "window")["calibration"],
            statistics.pstdev(counts) / statistics.mean(counts) + drift,
        )

    def test_the_steadiest_stretch_must_leave_room_for_the_other(self):
        run = self.trace("window", traffic(2, steady=[range(30, 90)]))
        self.assertEqual(sorted(spans(run)), [(0, HOUR), (HOUR, 2 * HOUR)])

    def test_a_short_trace_gets_two_fifths_twice_and_a_warning(self):
        run = self.trace("window", traffic(1.5, steady=[range(90)]))
        for start, end in spans(run):
            self.assertAlmostEqual(end - start, 0.4 * (90 * 60 - 10))
        self.assert_disjoint(run)
        self.assert_verdicts(run, "warn", "window.shortened")

    def test_a_length_or_a_range_can_be_given(self):
        text = traffic(3, steady=[range(60, 150)])
        for length, expected in (("30m", 1800), ("1h-80m", 4800)):
            start, end = spans(self.trace("window", text, "--length", length))[0]
            self.assertEqual(end - start, expected)
        for length in ("75m-60m", "60-75m", "0", "soon"):
            self.assert_refused(
                self.trace("window", text, "--length", length, status=2), "--length"
            )
        self.assert_refused(self.trace("window", text, "--start", "0", status=2), "--end")
        run = self.trace("window", text, "--start", "4h", "--length", "1h", status=2)
        self.assert_refused(run, "past the end")

    def test_another_trace_can_be_held_out_but_not_a_copy(self):
        text = traffic(1.5, steady=[range(10, 70)])
        other = self.write("other.csv", traffic(1.5, steady=[range(20, 80)], seed=1))
        run = self.trace("window", text, "--held-out", other)
        self.assertEqual(spans(run), [(600, 4200), (1200, 4800)])
        self.assert_disjoint(self.trace("window", text, "--held-out", self.write("copy", text)))

    def test_a_window_keeps_its_rows_hashes_and_links(self):
        rows = as_bailian(conversations(3))
        run = self.trace("window", rows)
        path = run.folder / "calibration.jsonl"
        start, end = (rows[0]["timestamp"] + time for time in spans(run)[0])
        inside = [row for row in rows if start <= row["timestamp"] < end]
        own, expected = (self.trace("audit", source) for source in (path, inside))
        for name in ("requests", "input_tokens", "block_hit_ratio", "sessions", "missing_parents"):
            self.assertEqual(own.value(f"trace.{name}"), expected.value(f"trace.{name}"))
        newer = path.read_text().replace('"assay_window": 1', '"assay_window": 2')
        self.assert_refused(self.trace("audit", newer, status=2), "newer")


if __name__ == "__main__":
    unittest.main()
