#!/usr/bin/env python3
"""Does ten times the input cost about ten times the time?

Each case writes its inputs at a tenth of its size and in full, and runs its commands on both. Time
is the process's CPU time, the kernel's share included. The exit status is 1 if a command fails, or
if one takes over 15 times as long in full, and over half a second. It needs numpy and GNU time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests" / "support"), str(ROOT / "tests" / "import")]

from scaled.axes import AXES  # noqa: E402
from scaled.jobs import JOBS  # noqa: E402
from scaled.step import Case, Step  # noqa: E402

CASES = JOBS | AXES
MOST_GROWTH = 15
LEAST_JUDGED_S = 0.5
MB = 1_000_000
KIB = 1024
VERDICT_STATUSES = (0, 1, 3)


@dataclass
class Cost:
    cpu_s: float
    peak_mb: float
    page_mb: float


def run(assay: Path, step: Step, folder: Path) -> Cost:
    """GNU time starts it, since a child of this process would inherit this one's peak."""
    words = step.words.split() + (["--out", step.name] if step.has_folder else [])
    finished = subprocess.run(
        ["time", "--quiet", "--format", "%U %S %M", "--output", "cost", assay, *words],
        cwd=folder,
        env=os.environ | {"OMP_WAIT_POLICY": "passive"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    has_result = (folder / step.name / "result.json").exists() or not step.has_folder
    if finished.returncode not in VERDICT_STATUSES or not has_result:
        sys.exit(f"assay {step.words[:200]} failed:\n{finished.stderr[-2000:]}")
    user_s, system_s, peak_kib = map(float, (folder / "cost").read_text().split())
    page = folder / step.name / "report.html"
    page_mb = page.stat().st_size / MB if page.exists() else 0
    return Cost(user_s + system_s, peak_kib * KIB / MB, page_mb)


def measure(case: Case, size: int, arguments: argparse.Namespace) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(tempfile.mkdtemp(f"-{size}", dir=arguments.keep or scratch))
        (folder / "tokenizer").symlink_to(arguments.tokenizer.resolve())
        assay = arguments.assay.resolve()
        return {step.name: run(assay, step, folder) for step in case.steps(folder, size)}


def compare(name: str, arguments: argparse.Namespace) -> bool:
    """Prints the case's rows, and returns whether all are about linear."""
    case = CASES[name]
    size = round(case.full_size * arguments.share)
    tenths = measure(case, round(size / 10), arguments)
    is_linear = True
    for step, full in measure(case, size, arguments).items():
        tenth = tenths[step]
        growth = full.cpu_s / max(tenth.cpu_s, 0.01)
        is_slow = growth > MOST_GROWTH and full.cpu_s > LEAST_JUDGED_S
        is_linear &= not is_slow
        print(
            f"| {name}, {size:,} {case.unit} | {step} | {tenth.cpu_s:.2f} | {full.cpu_s:.2f} "
            f"| {growth:.1f}{' (too much)' if is_slow else ''} "
            f"| {tenth.peak_mb:.0f} | {full.peak_mb:.0f} | {full.page_mb:.2f} |",
            flush=True,
        )
    return is_linear


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--assay", type=Path, default=ROOT / "build" / "assay")
    parser.add_argument(
        "--tokenizer",
        type=Path,
        default=ROOT.parent / "shared/data/finetuning/models/qwen3-0.6b-base",
        help="a folder with Qwen3's vocab.json, merges.txt and tokenizer_config.json",
    )
    parser.add_argument("--share", type=float, default=1, help="of each case's size")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave inputs and runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")
    print("| Case | Step | A tenth, s | Full, s | Growth | A tenth, MB | Full, MB | HTML, MB |")
    print("|---" * 8 + "|")
    outcomes = [compare(name, arguments) for name in arguments.cases or CASES]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
