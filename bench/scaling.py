#!/usr/bin/env python3
"""Do two CPU ranks of one thread train faster than one?

The two take turns at the same steps of a full fine-tune in fp32, which two ranks split between
them. It needs two idle physical cores. The exit status is 1 if the speed-up is below 1.7.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile

from ceilings import HERE, output_of

TARGET = 1.7
MPIRUN = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "--bind-to", "none"]


def train(arguments: argparse.Namespace, rank_count: int) -> dict[str, float]:
    command = [*MPIRUN, "-np", str(rank_count)] if rank_count > 1 else []
    command += [arguments.assay, "sft", "--preset", arguments.model, "--synthetic", "--no-save"]
    command += ["--max-length", str(arguments.length), "--batch-tokens", str(arguments.tokens)]
    command += ["--micro-batch-tokens", str(arguments.pass_tokens), "--steps", str(arguments.steps)]
    with tempfile.TemporaryDirectory() as folder:
        command += ["--device", "cpu", "--json", "--out", f"{folder}/run"]
        result = json.loads(output_of(command))
    return {item["name"]: item["value"] for item in result["measurements"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=16384, help="of a step")
    parser.add_argument("--pass-tokens", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=13, help="of which the first 3 are not timed")
    parser.add_argument("--rounds", type=int, default=14)
    parser.add_argument("--assay", default=str(HERE.parent / "build" / "assay"))
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    speed_ups = []
    for _ in range(arguments.rounds):
        one, two = train(arguments, 1), train(arguments, 2)
        rates = one["train.tokens_per_s"], two["train.tokens_per_s"]
        speed_ups.append(rates[1] / rates[0])
        print(
            f"one rank {rates[0]:.0f} tokens/s, two {rates[1]:.0f}, "
            f"with {two['comm.exposed_share']:.1f}% of a step exposed"
        )
    median = statistics.median(speed_ups)
    print(f"{median:.3f} times one rank, {min(speed_ups):.3f} to {max(speed_ups):.3f}")
    return 0 if median >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
