#!/usr/bin/env python3
"""How fast does `assay trace audit` read, and what does its memory follow?

It writes a trace of each shape, and takes the best of a few whole runs of the command, by the CPU
time of the process, the kernel's share included. The exit status is 1 if a shape is
read at under 400 MB/s, or if ten times the rows over the same blocks take more memory.
"""

import argparse
import datetime
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

LEAST_MB_PER_S = 400
MOST_GROWTH = 1.05
OPEN_SESSIONS = 200
MB = 1_000_000
KIB = 1024


@dataclass
class Turn:
    number: int
    parent: int
    length: int
    hashes: str


def turns(block_size: int, new_hashes: Callable[[int], Iterator[int]]) -> Iterator[Turn]:
    """Sessions of two turns on average, each turn adding to the full blocks of the last."""
    draw = random.Random(0)
    sessions = [(-1, 1, "0")] * OPEN_SESSIONS
    for number in count():
        place = draw.randrange(OPEN_SESSIONS)
        parent, known, hashes = sessions[place] if draw.random() < 0.5 else (-1, 1, "0")
        full, rest = divmod(draw.randrange(block_size + 1, 12_000), block_size)
        hashes += ", " + ", ".join(map(str, new_hashes(full)))
        sessions[place] = (number, known + full, hashes)
        last = f", {next(new_hashes(1))}" if rest else ""
        yield Turn(number, parent, (known + full) * block_size + rest, hashes + last)


def mooncake(new_hashes: Callable[[int], Iterator[int]] | None = None) -> Iterator[str]:
    numbers = count(1)
    for turn in turns(512, new_hashes or (lambda size: islice(numbers, size))):
        yield (
            f'{{"timestamp": {turn.number * 300}, "input_length": {turn.length}, '
            f'"output_length": {1 + turn.number % 700}, "hash_ids": [{turn.hashes}]}}\n'
        )


def wide_hashes() -> Iterator[str]:
    draw = random.Random(1)
    return mooncake(lambda size: (draw.getrandbits(64) for _ in range(size)))


def bailian() -> Iterator[str]:
    """Each message starts with the same block, whose hash is not chained."""
    numbers = count(2)
    for turn in turns(16, lambda size: chain([1], islice(numbers, size - 1))):
        yield (
            f'{{"chat_id": {turn.number}, "parent_chat_id": {turn.parent}, '
            f'"timestamp": {turn.number / 6:.3f}, "input_length": {turn.length}, '
            f'"output_length": {1 + turn.number % 700}, "type": "text", "turn": 1, '
            f'"hash_ids": [{turn.hashes}]}}\n'
        )


def azure() -> Iterator[str]:
    yield "TIMESTAMP,ContextTokens,GeneratedTokens\r\n"
    draw, start = random.Random(0), datetime.datetime(2023, 11, 16, tzinfo=datetime.UTC)
    ends = [
        f".{index * 99_999:07},{draw.randrange(1, 8000)},{draw.randrange(1, 700)}\r\n"
        for index in range(100)
    ]
    for second in count():
        stamp = f"{start + datetime.timedelta(seconds=second):%F %T}"
        yield stamp + stamp.join(ends)


def write(path: Path, lines: Iterator[str], size_bytes: int) -> Path:
    with path.open("w", newline="") as file:
        while size_bytes > 0:
            size_bytes -= file.write(next(lines))
    return path


@dataclass
class Audit:
    mb_per_s: float
    peak_mb: float
    figures: dict[str, float]


def audit(assay: str, path: Path) -> Audit:
    with tempfile.TemporaryDirectory() as folder:
        command = [assay, "trace", "audit", str(path), "--out", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed")
        result = json.loads((Path(folder) / "result.json").read_text())
    return Audit(
        path.stat().st_size / MB / (usage.ru_utime + usage.ru_stime),
        usage.ru_maxrss * KIB / MB,
        {item["name"]: item["value"] for item in result["measurements"]},
    )


def measure(assay: str, name: str, path: Path) -> Audit:
    best = max((audit(assay, path) for _ in range(3)), key=lambda run: run.mb_per_s)
    print(
        f"| {name} | {path.stat().st_size / MB:.0f} | {best.figures['trace.rows']:,} "
        f"| {best.figures.get('trace.distinct_blocks', 0):,} "
        f"| {best.mb_per_s:.0f} | {best.peak_mb:.0f} |",
        flush=True,
    )
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", default=str(Path(__file__).parents[1] / "build" / "assay"))
    parser.add_argument("--megabytes", type=int, default=200, help="of each trace")
    arguments = parser.parse_args()
    assay, size = arguments.assay, arguments.megabytes * MB
    shapes = {
        "Mooncake": mooncake,
        "Mooncake, 64-bit hashes": wide_hashes,
        "Bailian": bailian,
        "Azure": azure,
    }
    print("| Shape | MB | Rows | Distinct blocks | MB/s | Peak memory, MB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace"
        runs = [measure(assay, name, write(path, shapes[name](), size)) for name in shapes]
        once = measure(assay, "Mooncake, a tenth", write(path, mooncake(), size // 10))
        with path.open("a") as file:
            for _ in range(9):
                file.writelines(islice(mooncake(), int(once.figures["trace.rows"])))
        repeated = measure(assay, "That tenth, ten times", path)
    is_fast = all(run.mb_per_s >= LEAST_MB_PER_S for run in runs)
    return 0 if is_fast and repeated.peak_mb <= MOST_GROWTH * once.peak_mb else 1


if __name__ == "__main__":
    sys.exit(main())
