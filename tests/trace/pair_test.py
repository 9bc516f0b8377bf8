"""`assay trace pair`. The properties are tried on conversations whose real tokens are known."""

import hashlib
import itertools
import json
import unittest

from declared import undeclared_measurements
from generating import END, START, write_byte_tokenizer
from traces import (
    TraceTest,
    as_bailian,
    as_mooncake,
    conversations,
    count_hits,
    jsonl,
    labelled,
    read_csv,
    read_jsonl,
    shared_length,
)

TURNS = conversations(1)
ROWS = as_mooncake(TURNS)


def requests(run, rho=1):
    return read_jsonl(run.folder / f"rho-{rho}" / "real_requests.jsonl")


def manifest(run, rho=1):
    return json.loads((run.folder / f"rho-{rho}" / "manifest.json").read_text())


def frontier(run, rho=1):
    return read_csv(run.folder / f"rho-{rho}" / "frontier.csv")


def block_ids(row):
    return [int(item) for item in row["block_hash_ids"].strip("[]").split("|") if item]


def with_session_ids(turns):
    pairs = zip(as_mooncake(turns), turns, strict=True)
    return [row | {"session_id": f"chat-{turn['session']}"} for row, turn in pairs]


class SamplingTest(TraceTest):
    def test_sessions_stay_whole_and_a_smaller_rho_is_a_subset(self):
        for seed, form in itertools.product(range(4), (as_mooncake, as_bailian, with_session_ids)):
            with self.subTest(seed=seed, form=form.__name__):
                turns = conversations(seed, system_count=1 + seed % 3)
                run = self.trace("pair", form(turns), "--rho", "0.2,0.6,1", "--seed", seed)
                larger = requests(run)
                self.assertEqual(len(larger), len(turns))
                names = {(turns[row["id"]]["session"], row["session_id"]) for row in larger}
                self.assertEqual((len(names), run.value("pair.source_sessions")), (60, 60))
                for rho in (0.6, 0.2):
                    sample = requests(run, rho)
                    sessions = {turns[row["id"]]["session"] for row in sample}
                    whole = [row for row in larger if turns[row["id"]]["session"] in sessions]
                    self.assertEqual(sample, whole)
                    self.assertEqual(sample, [row for row in larger if row["sampling_u"] < rho])
                    self.assertAlmostEqual(len(sessions) / 60, rho, delta=0.2)
                    larger = sample

    def test_parents_are_the_links_or_else_inferred(self):
        expected = [turn["parent"]["number"] if turn["parent"] else None for turn in TURNS]
        rows = requests(self.trace("pair", as_bailian(TURNS)))
        self.assertEqual([row.get("parent_id") for row in rows], expected)
        for row in requests(self.trace("pair", ROWS)):
            self.assertEqual("parent_id" in row, expected[row["id"]] is not None)
            self.assertEqual(
                TURNS[row.get("parent_id", row["id"])]["session"], TURNS[row["id"]]["session"]
            )

    def test_a_named_session_has_its_number_in_any_part_of_the_trace_and_any_order(self):
        rows = with_session_ids(TURNS)
        drawn = set()
        for part in (rows, rows[70:], rows[::-1]):
            paired = requests(self.trace("pair", part))
            self.assertEqual(paired, sorted(paired, key=lambda row: row["arrived_at"]))
            drawn |= {(part[row["id"]]["session_id"], row["sampling_u"]) for row in paired}
        self.assertEqual(len(drawn), 60)

    def test_a_traces_own_sampling_u_is_kept(self):
        rows = with_session_ids(TURNS)
        for row, turn in zip(rows, TURNS, strict=True):
            row["sampling_u"] = turn["session"] / 60
        expected = [row["sampling_u"] for row in rows if row["sampling_u"] < 0.5]
        run = self.trace("pair", rows, "--rho", 0.5)
        self.assertEqual([row["sampling_u"] for row in requests(run, 0.5)], expected)
        rows[-1]["sampling_u"] = 0.0001
        run = self.trace("pair", rows, "--rho", 0.5)
        self.assertEqual([row["sampling_u"] for row in requests(run, 0.5)], expected)
        self.assertEqual(run.gate("pair.overruled_sampling_u")["verdict"], "warn")

    def test_mooncake_keeps_its_hit_ratio_at_a_tenth(self):
        path = self.shared("traces/mooncake_conversation_trace.jsonl")
        run = self.trace("pair", path, "--rho", 0.1)
        self.assertAlmostEqual(run.value("pair.source_hit_ratio"), 0.373617, places=6)
        self.assertAlmostEqual(run.value("pair.hit_ratio"), 0.373617, delta=0.05)
        source = read_jsonl(path)
        hashes = [source[row["id"]]["hash_ids"] for row in requests(run, 0.1)]
        self.assertAlmostEqual(sum(count_hits(hashes)) / sum(map(len, hashes)), 0.366, delta=0.05)


class RemappingTest(TraceTest):
    def test_any_two_prompts_share_what_their_source_blocks_did(self):
        sizes = ((64, 16), (16, 16), (16, 64), (48, 32), (128, 1))
        for seed, ((source, engine), is_chained) in enumerate(itertools.product(sizes, (1, 0))):
            with self.subTest(source=source, engine=engine, is_chained=is_chained):
                turns = conversations(seed, count=12, system_length=150)
                rows = as_mooncake(turns, source, is_chained=is_chained, hashes_last=seed % 3 > 0)
                rows.append(rows[-1])  # a retry, which shares even a partial block
                words = ("--block-size", engine, "--source-block-size", source, "--expand")
                run = self.trace("pair", rows, *words)
                blocks = [block_ids(row) for row in frontier(run)]
                tokens = [row["prompt_token_ids"] for row in requests(run)]
                lengths = [row["input_length"] for row in rows]
                self.assertEqual(list(map(len, tokens)), lengths)
                self.assertEqual(list(map(len, blocks)), [length // engine for length in lengths])
                for a, b in itertools.combinations(range(len(rows)), 2):
                    same = source * shared_length(rows[a]["hash_ids"], rows[b]["hash_ids"])
                    same = min(same, lengths[a], lengths[b])
                    self.assertEqual(shared_length(tokens[a], tokens[b]), same)
                    self.assertEqual(shared_length(blocks[a], blocks[b]), same // engine)
                    # Frontier matches bare ids, wherever they stand.
                    self.assertEqual(len({*blocks[a]} & {*blocks[b]}), same // engine)
                hits = zip(count_hits(blocks), lengths, strict=True)
                reused = sum(min(hit, (length - 1) // engine) * engine for hit, length in hits)
                self.assertEqual(run.value("pair.hit_ratio"), reused / sum(lengths))

    def test_without_hashes_no_prompts_share_anything(self):
        text = "arrived_at,num_prefill_tokens,num_decode_tokens\n7,40,1\n8.5,20,2\n9,3,3\n"
        rows = frontier(self.trace("pair", text))
        self.assertEqual([float(row["arrived_at"]) for row in rows], [0, 1.5, 2])
        self.assertEqual(len({item for row in rows for item in block_ids(row)}), 3)
        self.assertRegex(rows[1]["block_hash_ids"], r"^\[\d+\]$")


class OutputTest(TraceTest):
    def test_both_files_hold_the_same_requests_and_the_manifest_their_cap(self):
        run = self.trace("pair", ROWS, "--rho", 0.5)
        real, written = requests(run, 0.5), manifest(run, 0.5)
        keys = ("arrived_at", "input_length", "output_length", "session_id")
        self.assertEqual(
            [[float(cell) for cell in list(row.values())[:4]] for row in frontier(run, 0.5)],
            [[row[key] for key in keys] for row in real],
        )
        cap = max(row["input_length"] + row["output_length"] for row in real)
        self.assertEqual(
            (written["max_total_tokens"], run.value("pair.max_total_tokens")), (cap, cap)
        )
        for name, digest in written["files"].items():
            contents = (run.folder / "rho-0.5" / name).read_bytes()
            self.assertEqual(digest, hashlib.sha256(contents).hexdigest())
        self.assertEqual(undeclared_measurements(run.result), set())

    def test_the_digest_follows_the_requests_and_the_mode_alone(self):
        def digest(*words):
            return manifest(self.trace("pair", ROWS, "--rho", 0.5, *words), 0.5)["digest"]

        same = {digest(), digest("--expand"), digest("--block-size", 32), digest("--rho", 0.9)}
        others = {digest("--seed", 1), digest("--workload-mode", "decode_only")}
        self.assertEqual((len(same), len(same | others)), (1, 3))

    def test_prefill_only_has_outputs_of_one(self):
        run = self.trace("pair", ROWS, "--workload-mode", "prefill_only")
        self.assertEqual({row["output_length"] for row in requests(run)}, {1})
        self.assertEqual({row["num_decode_tokens"] for row in frontier(run)}, {"1"})

    def test_a_length_keeps_the_start(self):
        run = self.trace("pair", ROWS, "--length", "2m")
        whole = requests(self.trace("pair", ROWS))
        self.assertEqual(requests(run), [row for row in whole if row["arrived_at"] < 120])

    def test_a_long_request_fails_or_is_left_out_and_never_truncated(self):
        totals = [row["input_length"] + row["output_length"] for row in ROWS]
        cap = sorted(totals)[100]
        refused = self.trace("pair", ROWS, "--max-total-tokens", cap, status=2)
        self.assert_refused(refused, f"to {max(totals)}", "--drop-long")
        self.assertFalse(refused.folder.exists())
        run = self.trace("pair", ROWS, "--max-total-tokens", cap, "--drop-long")
        kept = {row["id"]: row for row in requests(run)}
        self.assertEqual(
            {number: row["input_length"] + row["output_length"] for number, row in kept.items()},
            {number: total for number, total in enumerate(totals) if total <= cap},
        )
        self.assertEqual(run.value("pair.too_long"), len(ROWS) - len(kept))
        self.assertTrue(all(row.get("parent_id", row["id"]) in kept for row in kept.values()))

    def test_an_empty_sample_fails_and_a_wrong_rho_is_refused(self):
        run = self.trace("pair", ROWS, "--rho", "0.000001,1", status=1)
        self.assertEqual(labelled(run, "pair.requests", "rho"), {0.000001: 0, 1: len(ROWS)})
        for rho in ("0", "1.5", "half", ","):
            self.assert_refused(self.trace("pair", ROWS, "--rho", rho, status=2), "--rho")


class RealPromptTest(TraceTest):
    def test_blocks_follow_the_real_tokens(self):
        sidecar = [
            {"chat_id": 1000 + turn["number"], "prompt_token_ids": turn["tokens"]} for turn in TURNS
        ]
        path = self.write("prompts.jsonl", jsonl(sidecar[::-1]))
        run = self.trace("pair", as_bailian(TURNS), "--prompts", path, "--block-size", 8)
        tokens = [turn["tokens"] for turn in TURNS]
        self.assertEqual([row["prompt_token_ids"] for row in requests(run)], tokens)
        self.assertEqual(
            count_hits(map(block_ids, frontier(run))), [hit // 8 for hit in count_hits(tokens)]
        )

    def test_text_is_tokenized_and_any_fallback_fails_the_gate(self):
        text = "arrived_at,num_prefill_tokens,num_decode_tokens\n0,2,1\n1,5,1\n2,7,1\n"
        sidecar = [{"prompt": "Hi"}, {"row": 2, "messages": [{"role": "user", "content": "Yo"}]}]
        words = ("--prompts", self.write("prompts.jsonl", jsonl(sidecar)))
        self.assert_refused(self.trace("pair", text, *words, status=2), ":1:", "--tokenizer")
        tokenizer = write_byte_tokenizer(self.folder / "model")
        run = self.trace("pair", text, *words, "--tokenizer", tokenizer, status=1)
        self.assert_verdicts(run, "fail", "pair.fallback_prompts")
        self.assert_verdicts(run, "warn", "pair.changed_lengths")
        first, second, third = requests(run)
        self.assertEqual((first["prompt_token_ids"], second["synthetic"]), ([*b"Hi"], True))
        self.assertEqual(third["prompt_token_ids"][:9], [START, *b"user\nYo", END])
        self.assertEqual(third["input_length"], len(third["prompt_token_ids"]))

    def test_numbers_may_be_in_quotes_and_a_row_in_doubt_is_refused(self):
        def pair(row, status):
            path = self.write("prompts.jsonl", jsonl([row]))
            text = "arrived_at,num_prefill_tokens,num_decode_tokens\n0,2,1\n"
            return self.trace("pair", text, "--prompts", path, status=status)

        for first in ("0", 0.0, "0e3"):
            run = pair({"row": first, "prompt_token_ids": ["7", 8.0]}, 0)
            self.assertEqual(requests(run)[0]["prompt_token_ids"], [7, 8])
        for row, complaint in (
            ({"row": None, "prompt": [7, 8]}, "'row' is null"),
            ({"row": "n/a", "prompt": [7, 8]}, "'row' is \"n/a\""),
            ({"prompt_token_ids": "[7, 8]"}, "give a list"),
            ({"prompt_token_ids": [7, 8.5]}, "item 2 of the prompt is 8.5"),
        ):
            self.assert_refused(pair(row, 2), "prompts.jsonl:1", complaint)


if __name__ == "__main__":
    unittest.main()
