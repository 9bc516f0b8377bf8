"""`assay trace audit`: formats, the hash contract, links and the data gate."""

import gzip
import json
import math
import unittest

from declared import undeclared_measurements
from harness import write_files
from traces import (
    TraceTest,
    as_bailian,
    as_mooncake,
    conversations,
    count_hits,
    jsonl,
    labelled,
    read_csv,
)

VIDUR = "arrived_at,num_prefill_tokens,num_decode_tokens\n"
BURST = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
TURNS = conversations(1)

# Rows, duration, input, output, longest, blocks that hit, blocks, token ratio and block size.
REFERENCE = {
    "mooncake_conversation_trace.jsonl": (
        (12031, 3536.999, 144793823, 4122048, 126527),
        (105710, 288500, 0.373617, 512),
    ),
    "azure2023_code.csv": ((8819, 3435.948, 18059974, 245896, 7841), None),
    "vidur_splitwise_code.csv": ((8819, 3435.948, 18059974, 245896, 7841), None),
    "weka/trace_0001.json": ((41, 5418, 4873373, 27119, 197889), (71008, 76127, 0.932519, 64)),
    "weka/trace_0012.json": ((14, 199, 649460, 4130, 65438), (9121, 10140, 0.898814, 64)),
    "weka/trace_0291.json": ((20, 1363, 1576322, 12771, 101125), (23040, 24623, 0.935443, 64)),
    "measured/rtx4090-llama-3.1-8b/trace.jsonl": (
        (300, 29.137, 257239, 195753, 4765),
        (1222, 16225, 0.075883, 16),
    ),
    "measured/rtxpro6000-qwen3-32b-tp2/trace.jsonl": (
        (300, 29.137, 258691, 199486, 5445),
        (1281, 16314, 0.079044, 16),
    ),
}


def facts(run):
    (only,) = run.result["environment"]["traces"].values()
    return only


def absent(run):
    return {item["name"] for item in run.result["unmeasured"]}


def conversation(name, *entries, **more):
    return json.dumps({"id": name, "block_size": 4, "requests": entries, **more}, indent=1)


def entry(time, hashes):
    return {"t": time, "type": "n", "in": 4 * len(hashes) + 1, "out": 2, "hash_ids": hashes}


class RealTraceTest(TraceTest):
    def test_every_audit_equals_its_reference_values(self):
        for name, ((rows, duration, *tokens), hashes) in REFERENCE.items():
            with self.subTest(name):
                run = self.trace("audit", self.shared(f"traces/{name}"))
                self.assert_values(run, "trace", requests=rows, excluded=0, unordered_rows=0)
                self.assertAlmostEqual(run.value("trace.duration"), duration, places=3)
                totals = ("input_tokens", "output_tokens", "max_total_tokens")
                self.assert_values(run, "trace", **dict(zip(totals, tokens, strict=True)))
                if hashes is None:
                    self.assertLessEqual({"trace.block_size", "trace.block_hit_ratio"}, absent(run))
                    continue
                hits, blocks, ratio, size = hashes
                self.assert_values(run, "trace", block_hit_ratio=hits / blocks, block_size=size)
                self.assertAlmostEqual(run.value("trace.token_hit_ratio"), ratio, places=6)

    def test_mooncake_has_its_known_contract_and_coverage(self):
        run = self.trace("audit", self.shared("traces/mooncake_conversation_trace.jsonl"))
        self.assertEqual(
            (facts(run)["chained_ids"], facts(run)["partial_last_block"]), (True, "hashed")
        )
        coverage = labelled(run, "trace.coverage", "max-model-len")
        self.assertEqual((coverage[8192], coverage[32768]), (6461 / 12031, 11185 / 12031))
        self.assertEqual(run.value("trace.recommended_max_model_len"), 131072)

    def test_a_folder_of_conversations_shares_no_hashes_between_them(self):
        run = self.trace("audit", self.shared("traces/weka"))
        self.assert_values(run, "trace", requests=75, sessions=3, subagent_requests=12)
        self.assertEqual(
            run.value("trace.block_hit_ratio"), (71008 + 9121 + 23040) / (76127 + 10140 + 24623)
        )
        run = self.trace("audit", self.shared("traces/weka/trace_0291.json"), "--subagents")
        self.assert_values(run, "trace", input_tokens=2254119, output_tokens=19504)


class FormatTest(TraceTest):
    def test_bailian_hashes_are_chained_before_they_are_counted(self):
        rows = as_bailian(TURNS)
        rows[-1]["hash_ids"][0] = rows[0]["hash_ids"][1]  # the same block, in another place
        run = self.trace("audit", rows)
        hashes = [row["hash_ids"] for row in rows]
        ratio = sum(count_hits(hashes)) / sum(map(len, hashes))
        self.assert_values(run, "trace", block_hit_ratio=ratio, block_size=16, sessions=60)
        self.assertEqual(run.value("trace.parent_links"), len(rows) - 60)
        self.assertAlmostEqual(run.value("trace.duration"), TURNS[-1]["time"] - TURNS[0]["time"])
        self.assertEqual((facts(run)["format"], facts(run)["chained_ids"]), ("bailian", False))
        self.assertEqual(undeclared_measurements(run.result), set())

    def test_burstgpt_failures_are_counted_and_listed(self):
        rows = "5,ChatGPT,472,18,490,API log\n45,GPT-4,30,0,30,API log\n118,GPT-4,9,7,16,API log\n"
        run = self.trace("audit", BURST + rows)
        self.assert_values(run, "trace", rows=3, requests=2, excluded=1, duration=113)
        self.assertEqual([row["line"] for row in read_csv(run.folder / "excluded.csv")], ["3"])

    def test_burstgpt_sessions_are_uuids_or_empty(self):
        header = BURST.replace(",", ",Session ID,Elapsed time,", 1)
        uuid = "1722ac82-0a46-4bf0-aa08-89794e7a2b3"
        names = (f"{uuid}f", "", f"{uuid}f", f"{uuid}e", "")
        rows = [f"1944011{time}.0,{name},4,GPT-4,9,7,16,x\n" for time, name in enumerate(names)]
        self.assert_values(self.trace("audit", header + "".join(rows)), "trace", sessions=4)

    def test_azure_times_cross_months_and_zones(self):
        rows = "2024-02-28 23:59:59.5+00:00,10,1\r\n2024-03-01 02:00:00.009930+02:00,20,2"
        run = self.trace("audit", "TIMESTAMP,ContextTokens,GeneratedTokens\r\n" + rows)
        self.assert_values(run, "trace", duration=86400.50993, input_tokens=30)

    def test_a_cell_that_only_starts_as_a_bare_one_is_read_whole(self):
        """Cells are read a word at a time, but for those near the end of a file."""
        first = "2023-11-16 18:17:03.0,1,1\n"
        start = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + first
        for end in "", first:
            rows = "2023-11-16 18:17:04.5-01:00,12e1,16777216\n2023-11-16 18:17:03.25,007,9\n"
            run = self.trace("audit", start + rows + end)
            self.assert_values(run, "trace", duration=3601.5, input_tokens=128 + bool(end))
            self.assert_values(run, "trace", output_tokens=2**24 + 10 + bool(end))
            for row in (
                *("04.5,12x,1", "04.5,16777217,1", "04.5,18446744073709551617,1", "04.5,1,1x"),
                *("61.5,1,1", "0x.5,1,1", "04.5,1", "04.5,1,1,1"),
            ):
                run = self.trace("audit", f"{start}2023-11-16 18:17:{row}\n{end}", status=2)
                self.assert_refused(run, ":3:")

    def test_a_value_that_only_starts_as_a_whole_number_is_read_whole(self):
        row = '{{"timestamp": {}, "input_length": {}, "output_length": 1}}\n'.format
        run = self.trace("audit", row(0, 1) + row("1.5e3", "12e1") + row("2 ", "3.0") + row(0, 1))
        self.assert_values(run, "trace", duration=1.5, input_tokens=125)
        for time, length in (0, "012"), (0, 2**24 + 1), (0, 2**64 + 1), (10**14 + 1, 1), ("00", 1):
            run = self.trace("audit", row(0, 1) + row(time, length) + row(0, 1), status=2)
            self.assert_refused(run, ":2:")

    def test_fields_may_change_places_from_row_to_row(self):
        first = {"timestamp": 0, "input_length": 10, "output_length": 1}
        second = {"timestamp": 0, "input_lengthy": 7, "output_length": 2, "input_length": 20}
        run = self.trace("audit", [first, second, dict(reversed(first.items())), first])
        self.assert_values(run, "trace", input_tokens=50, output_tokens=5)

    def test_frontier_hashes_are_joined_in_any_of_its_ways(self):
        header = VIDUR.replace("\n", ",session_id,block_hash_ids\n")
        run = self.trace("audit", header + '0,32,1,7,1|2\n1,63,1,7,"[1, 2, 3]"\n2,5,1,8,\n')
        self.assert_values(run, "trace", block_hit_ratio=2 / 5, block_size=16, sessions=2)

    def test_subagents_are_counted_or_read_at_their_own_times(self):
        agent = {"type": "subagent", "requests": [entry(0, [7]), entry(90, [7, 8])], "t": 10}
        text = conversation("a", entry(0, [1]), agent, entry(20, [1, 2]))
        self.assert_values(self.trace("audit", text), "trace", requests=2, subagent_requests=2)
        run = self.trace("audit", text, "--subagents")
        self.assert_values(run, "trace", requests=4, duration=100, sessions=1, unordered_rows=0)

    def test_conversations_share_hashes_only_if_they_say_so(self):
        for scope, ratio in (("local", 0), ("global", 0.5)):
            texts = {name: conversation(name, entry(0, [1]), hash_id_scope=scope) for name in "ab"}
            run = self.trace("audit", write_files(self.folder / scope, texts))
            self.assert_values(run, "trace", block_hit_ratio=ratio, sessions=2, repeated_ids=0)

    def test_hashes_keep_all_their_bits(self):
        hashes = (2**64 - 1, 2**64 - 2, 2**32 - 1, -(2**63), 2**200, 2**200 + 1, "a", 2**200)
        rows = [
            {"timestamp": 0, "input_length": 9, "output_length": 1, "hash_ids": [item, 0]}
            for item in hashes
        ]
        self.assertEqual(self.trace("audit", rows).value("trace.block_hit_ratio"), 1 / 8)

    def test_a_prompt_finds_the_one_just_before_it_among_many(self):
        """With so many hashes that do not rise, a prompt joins the others one row late."""
        row = {"timestamp": 0, "input_length": 1024, "output_length": 1}
        rows = [row | {"hash_ids": [0, 10**6 - number // 2]} for number in range(40_001)]
        run = self.trace("audit", rows)
        self.assert_values(run, "trace", distinct_blocks=20_002, block_hit_ratio=60_000 / 80_002)

    def test_the_form_of_a_file_does_not_matter(self):
        rows = as_mooncake(conversations(2, count=150), 4)  # many of the reader's buffers
        forms = (
            json.dumps(rows, indent=1),
            json.dumps(rows, separators=(",", ":")),
            gzip.compress(jsonl(rows).encode()),
            jsonl(rows).replace("\n", "\r\n\r\n").encode("utf-16"),
        )
        expected = [item["value"] for item in self.trace("audit", rows).result["measurements"]]
        for form in forms:
            found = self.trace("audit", form).result["measurements"]
            self.assertEqual([item["value"] for item in found], expected)

    def test_a_broken_row_is_placed_and_nothing_is_left_behind(self):
        good = '{"timestamp": 0, "input_length": 0, "output_length": 0}\n'
        for text, *parts in (
            (good + good[:30], ":2:", "cut short"),
            (good + good[:17] + "\n" + good, ":2:", "cut short"),
            (good + '{"timestamp": 1, "input_length": 5}\n', ":2:", "no output_length"),
            (good + good.replace('h": 0', 'h": 1.5'), ":2:", "input_length", "'1.5"),
            (good + good.replace("}", ', "hash_ids": [1,,2]}'), ":2:", "hash_ids"),
            (VIDUR + "0,1,1\n\nsoon,1,1\n", ":4:", "arrived_at", "'soon'"),
            (VIDUR + "0,1,1\n0,5,1,1\n", ":3:", "4 cells"),
            (VIDUR + "2023-02-29 00:00:00,1,1\n", ":2:", "arrived_at"),
            (VIDUR + "0,99999999999,1\n", ":2:", "num_prefill_tokens"),
            ('{"messages": []}\n', "is not a Bailian"),
            (good.replace("0", "Infinity", 1), ":1:", "'Infinity"),
            ("TIMESTAMP,ContextTokens\n", ":1:", "GeneratedTokens"),
            ("\n", "is empty"),
        ):
            with self.subTest(text):
                run = self.trace("audit", text, status=2)
                self.assert_refused(run, *parts)
                self.assertFalse(run.folder.exists())


class FolderTest(TraceTest):
    def test_other_files_are_listed_and_each_format_is_a_trace(self):
        files = {"a.txt": VIDUR + "0,1,1\n", "b.csv": jsonl(as_mooncake(TURNS))}
        files |= {"README.md": "# Traces\n", "logo.png": b"\x89PNG\0", "old/c.csv": VIDUR}
        folder = write_files(self.folder / "traces", files)
        run = self.trace("audit", folder)
        self.assertEqual(run.value("trace.requests", "vidur"), 1)
        self.assertEqual(run.value("trace.requests", "mooncake"), len(TURNS))
        self.assertIn("README.md, logo.png, old/", run.stdout)
        self.assert_refused(self.trace("pair", folder, status=2), "vidur, mooncake", "--format")
        self.trace("pair", folder, "--format", "vidur")

    def test_files_share_ids_only_where_one_goes_on_from_the_last(self):
        rows = as_bailian(TURNS)
        whole = self.trace("audit", rows).value("trace.block_hit_ratio")
        for name, parts in (("hours", (rows[:50], rows[50:])), ("twins", (rows, rows))):
            files = {f"{index}.jsonl": jsonl(part) for index, part in enumerate(parts)}
            run = self.trace("audit", write_files(self.folder / name, files))
            self.assert_values(run, "trace", block_hit_ratio=whole, missing_parents=0)


class ContractTest(TraceTest):
    def test_the_size_and_the_last_block_are_inferred(self):
        for size in (1, 16, 48, 100, 128):
            for hashes_last in (True, False):
                with self.subTest(size=size, hashes_last=hashes_last):
                    run = self.trace("audit", as_mooncake(TURNS, size, hashes_last=hashes_last))
                    last = "never seen" if size == 1 else ("unhashed", "hashed")[hashes_last]
                    self.assertEqual(run.value("trace.block_size"), size)
                    self.assertEqual(facts(run)["partial_last_block"], last)

    def test_one_row_that_fits_no_size_fails_the_gate(self):
        rows = as_mooncake(TURNS)
        rows[6]["hash_ids"] += [9001, 9002]
        run = self.trace("audit", rows, status=1)
        self.assert_verdicts(run, "fail", "trace.misfit_rows")
        self.assertIn("trace.block_size", absent(run))
        self.assertRegex(run.one("measurements", "trace.misfit_rows")["detail"], "of 64, .*:7$")
        self.assert_refused(self.trace("pair", rows, status=2), "--source-block-size")
        self.trace("pair", rows, "--source-block-size", 64)

    def test_too_few_rows_give_no_size(self):
        row = {"timestamp": 0, "input_length": 9, "output_length": 1, "hash_ids": [1]}
        self.assertIn("trace.block_size", absent(self.trace("audit", [row])))


class GateTest(TraceTest):
    def test_an_empty_length_fails_only_beside_a_response(self):
        run = self.trace("audit", VIDUR + "0,5,5\n1,5,0\n2,-1,0\n3,5,\n")
        self.assertEqual(run.value("trace.excluded"), 3)
        for text in (VIDUR + "0,5,5\n1,0,5\n", BURST + "0,m,5,5,10,x\n1,m,5,0,12,x\n"):
            self.assert_verdicts(
                self.trace("audit", text, status=1), "fail", "trace.excluded_responses"
            )
        self.assert_verdicts(self.trace("audit", VIDUR, status=1), "fail", "trace.requests")

    def test_links_are_validated(self):
        lengths = {"input_length": 1, "output_length": 1}
        for links, verdict, name in (
            ([(1, -1, 0), (2, 9, 1), (3, 9, 2)], "warn", "missing_parents"),
            ([(2, 1, 5), (1, -1, 0)], "warn", "unordered_rows"),
            ([(1, 2, 0), (2, -1, 1)], "fail", "backward_links"),
            ([(1, 2, 0), (2, 1, 0)], "fail", "backward_links"),
            ([(1, 1, 0)], "fail", "backward_links"),
            ([(1, -1, 0), (1, -1, 1)], "fail", "repeated_ids"),
        ):
            with self.subTest(links):
                keys = ("chat_id", "parent_chat_id", "timestamp")
                rows = [dict(zip(keys, link, strict=True)) | lengths for link in links]
                run = self.trace("audit", rows, status=int(verdict == "fail"))
                self.assertEqual(
                    {gate for gate, _ in run.gates_with("warn", "fail")}, {f"trace.{name}"}
                )
                self.trace("pair", rows)

    def test_distributions_and_coverage_are_exact(self):
        run = self.trace("audit", as_mooncake(TURNS), "--max-model-len", "300,600")
        totals = sorted(len(turn["tokens"]) + turn["out"] for turn in TURNS)
        rank = {f"p{q}": totals[math.ceil(q * len(totals) / 100) - 1] for q in (50, 90, 99)}
        self.assert_values(run, "trace.total_length", min=totals[0], max=totals[-1], **rank)
        self.assertEqual(
            labelled(run, "trace.coverage", "max-model-len"),
            {cap: sum(total <= cap for total in totals) / len(totals) for cap in (300, 600)},
        )
        self.assertEqual(
            run.value("trace.recommended_max_model_len"), math.ceil(totals[-1] / 1024) * 1024
        )
        bands = read_csv(run.folder / "lengths.csv")
        self.assertEqual(sum(int(band["totals"]) for band in bands), len(totals))

    def test_the_rate_follows_the_traffic_in_any_order(self):
        times = [*range(1800), *(1800 + tick / 3 for tick in range(3 * 1800))]
        for order in (times, times[::-1]):
            run = self.trace("audit", VIDUR + "".join(f"{time},10,1\n" for time in order))
            rates = [float(row["requests_per_s"]) for row in read_csv(run.folder / "rate.csv")]
            self.assertAlmostEqual(rates[len(rates) // 4], 1, delta=0.1)
            self.assertAlmostEqual(rates[3 * len(rates) // 4], 3, delta=0.1)


if __name__ == "__main__":
    unittest.main()
