#!/usr/bin/env python3
"""Does any kill -9, or a disk that fills, corrupt a file or lose a checkpoint?

Each job runs once unbroken, which counts the system calls that change its files. It is then killed
at calls drawn from those, or at all of them if it makes fewer, and has its disk fill at others.
Each time its files are checked, and it is run again and compared with the unbroken run. It needs
the tests to be built. The exit status is 1 if any trial failed.
"""

import argparse
import sys
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path[:0] = [str(TESTS / "support"), str(TESTS / "stand_ins")]

from faulting import JOB_NAMES, FaultTest  # noqa: E402

CALLS = ("create", "write", "rename", "remove")
HEADINGS = ("calls", "kills", *CALLS, "full disk", "failed")


def print_row(name: str, cells: tuple) -> None:
    print(f"{name:24}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def run_trials(name: str, arguments: argparse.Namespace) -> bool:
    tally = {}

    class Trials(FaultTest):
        def runTest(self) -> None:
            tally.update(self.try_job(name, arguments.kills, arguments.fills, arguments.seed))

    result = Trials().run(unittest.TestResult())
    faults = result.failures + result.errors + result.skipped
    kills, fills = ([tally.get((kind, call), 0) for call in CALLS] for kind in ("kill", "full"))
    print_row(name, (tally.get("moments", 0), sum(kills), *kills, sum(fills), len(faults)))
    for trial, account in faults[:3]:
        print(trial, account[:2000], sep="\n", file=sys.stderr)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOB_NAMES, default=JOB_NAMES)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--fills", type=int, default=25)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print_row("job", HEADINGS)
    failed = [name for name in arguments.jobs if not run_trials(name, arguments)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
