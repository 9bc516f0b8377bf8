#!/usr/bin/env python3
"""How long does an hour of Mooncake's conversation traffic take to simulate on 8 replicas?

It times the whole command, from reading the trace to writing the report, by the CPU time of its one
thread. The roofline of a small model is the case with most steps, and tables by layer are the
slowest to read. The exit status is 1 if a median is 1 s at 512-token blocks, or 3 s at 16.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LONGEST_S = {512: 1.0, 16: 3.0}  # by block size
CACHE_TOKENS = 480_000  # of each replica
ROUNDS = 5


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_once(command: list[str]) -> tuple[float, int]:
    """Returns the CPU time, and the steps that were simulated."""
    with tempfile.TemporaryDirectory() as folder:
        before_s = children_cpu_s()
        finished = subprocess.run(
            [*command, "--json", "--out", folder], capture_output=True, text=True, check=False
        )
        time_s = children_cpu_s() - before_s
    if finished.returncode != 0:
        sys.exit(finished.stderr or finished.stdout)
    values = {item["name"]: item["value"] for item in json.loads(finished.stdout)["measurements"]}
    return time_s, values["simulate.steps"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assay", type=Path, default=ROOT / "build" / "assay")
    parser.add_argument("--traces", type=Path, default=ROOT.parent / "shared" / "data" / "traces")
    arguments = parser.parse_args()
    measured = arguments.traces / "measured" / "rtx4090-llama-3.1-8b"
    sources = {
        "Qwen3-1.7B, roofline of an H100": ["qwen3-1.7b", "--gpu", "h100-sxm"],
        "Llama-3.1-8B, tables of an RTX 4090": [measured, "--costs", measured / "costs"],
    }
    trace = arguments.traces / "mooncake_conversation_trace.jsonl"
    is_fast_enough = True
    print("| Costs | Block size | Steps | CPU time, s | Limit, s |\n|---|---|---|---|---|")
    for name, costs in sources.items():
        for block_size, longest_s in LONGEST_S.items():
            command = [arguments.assay, "trace", "simulate", trace, "--model-config", *costs]
            command += ["--replicas", 8, "--block-size", block_size]
            command += ["--kv-blocks", CACHE_TOKENS // block_size]
            rounds = [time_once(list(map(str, command))) for _ in range(ROUNDS)]
            time_s = statistics.median(time_s for time_s, _ in rounds)
            print(f"| {name} | {block_size} | {rounds[0][1]:,} | {time_s:.2f} | {longest_s:g} |")
            is_fast_enough &= time_s < longest_s
    return 0 if is_fast_enough else 1


if __name__ == "__main__":
    sys.exit(main())
