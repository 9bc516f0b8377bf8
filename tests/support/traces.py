"""Made-up traces, and plain statements of what the program should find in them."""

import csv
import json
import random

from harness import AssayTest


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_csv(path):
    csv.field_size_limit(1 << 24)
    with path.open() as file:
        return list(csv.DictReader(file))


def shared_length(first, second):
    """How many items two lists start alike with."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))


def count_hits(prompts):
    """For each list of ids, how many at its start some earlier list started with too."""
    root, hits = {}, []
    for ids in prompts:
        node, hit = root, 0
        for item in ids:
            hit += item in node
            node = node.setdefault(item, {})
        hits.append(hit)
    return hits


def conversations(seed, count=60, system_length=70, system_count=1):
    """Turns in order of time, each with its real `tokens`, its `session` and its `parent` turn. A
    turn goes on from any earlier one of its session, as after an edit."""
    draw = random.Random(seed)

    def text(length):
        return [draw.randrange(50_000) for _ in range(length)]

    systems = [text(system_length) for _ in range(system_count)]
    turns = []
    for session in range(count):
        own, time = [], draw.uniform(0, 600)
        for _ in range(draw.randint(1, 4)):
            parent = draw.choice(own[-2:]) if own else None
            before = parent["tokens"] if parent else draw.choice(systems)
            time += draw.uniform(1, 30)
            turn = {"session": session, "parent": parent, "time": round(time, 3)}
            turn |= {"tokens": before + text(draw.randint(130, 260)), "out": draw.randint(1, 99)}
            own.append(turn)
        turns += own
    turns.sort(key=lambda turn: turn["time"])
    for number, turn in enumerate(turns):
        turn["number"] = number
    return turns


def hash_blocks(turns, block_size, is_chained=True, hashes_last=True):
    names = {}
    for turn in turns:
        tokens, ids = turn["tokens"], []
        end = len(tokens) if hashes_last else len(tokens) // block_size * block_size
        for start in range(0, end, block_size):
            before = ids[-1] if ids and is_chained else None
            ids.append(names.setdefault((before, *tokens[start : start + block_size]), len(names)))
        yield ids


def as_mooncake(turns, block_size=64, **hashing):
    return [
        {
            "timestamp": round(1000 * turn["time"]),
            "input_length": len(turn["tokens"]),
            "output_length": turn["out"],
            "hash_ids": ids,
        }
        for turn, ids in zip(turns, hash_blocks(turns, block_size, **hashing), strict=True)
    ]


def as_bailian(turns):
    """As the README of alibaba-edu/qwen-bailian-usagetraces-anon describes it."""
    return [
        {
            "chat_id": 1000 + turn["number"],
            "parent_chat_id": 1000 + turn["parent"]["number"] if turn["parent"] else -1,
            **row,
            "timestamp": turn["time"],
            "type": "text",
            "turn": 1,
        }
        for turn, row in zip(turns, as_mooncake(turns, 16, is_chained=False), strict=True)
    ]


def labelled(run, name, label):
    """A measurement's values, by one of its labels."""
    return {item["labels"][label]: item["value"] for item in run.select("measurements", name)}


class TraceTest(AssayTest):
    def trace(self, command, source, *words, status=0):
        """`source` is a path, the text of a file, or its rows."""
        if isinstance(source, (str, bytes, list)):
            contents = jsonl(source) if isinstance(source, list) else source
            source = self.write(f"trace{self.run_count}", contents)
        return self.assay("trace", command, source, *words, status=status)

    def assert_values(self, run, prefix, **expected):
        self.assertEqual({name: run.value(f"{prefix}.{name}") for name in expected}, expected)

    def assert_verdicts(self, run, verdict, *names):
        self.assertEqual({name for name, _ in run.gates_with(verdict)}, set(names))
