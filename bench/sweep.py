#!/usr/bin/env python3
"""Does `assay sweep` tell the truth about a real run, and in time?

It sweeps Qwen3-1.7B and a projector into Qwen3-8B at their defaults, then runs each recommended
command for a few seconds, on the samples of the band. NVML's count of used memory is read
throughout. It prints the tables for docs/sweep.md. The exit status is 1 if a plan is more than 3%
from NVML, a point more than 3% from its real run, or the first sweep takes 60 s.
"""

import argparse
import ctypes
import json
import math
import shlex
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from ceilings import HERE, output_of

TOLERANCE = 0.03
LONGEST_SWEEP_S = 60
UNSTEADY_STEPS = 3  # that a run leaves out of its speed
GIB = 1 << 30
COLUMNS = {
    "Step, s": "step_time",
    "Spread, %": "step_time.spread",
    "Samples/s": "samples_per_s",
    "Tokens/s": "tokens_per_s",
    "Speed-up": "speedup",
    "MFU, %": "mfu",
    "Planned, GiB": "planned_memory",
    "Measured, GiB": "peak_memory",
    "Padding, %": "padding_waste",
}


class Memory(ctypes.Structure):
    """nvmlMemory_v2_t, whose `used` is what nvidia-smi shows."""

    _fields_ = (
        ("version", ctypes.c_uint),
        *((name, ctypes.c_ulonglong) for name in ("total", "reserved", "free", "used")),
    )


class Meter:
    """The first GPU's used memory. On a CPU it reads nothing."""

    def __init__(self, device: str) -> None:
        self.nvml = None if device == "cpu" else ctypes.CDLL("libnvidia-ml.so.1")
        self.gpu = ctypes.c_void_p()
        if self.nvml and (
            self.nvml.nvmlInit_v2()
            or self.nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(self.gpu))
        ):
            sys.exit("NVML cannot open GPU 0")

    def used_gib(self) -> float:
        memory = Memory(version=ctypes.sizeof(Memory) | 2 << 24)
        if self.nvml and self.nvml.nvmlDeviceGetMemoryInfo_v2(self.gpu, ctypes.byref(memory)):
            sys.exit("NVML cannot read the GPU's memory")
        return memory.used / GIB


@dataclass
class Run:
    result: dict
    duration_s: float
    nvml_peak_gib: float

    def values(self, name: str) -> dict[str, float]:
        """By subject."""
        items = self.result["measurements"]
        return {item["subject"]: item["value"] for item in items if item["name"] == name}

    def value(self, name: str) -> float:
        return next(iter(self.values(name).values()))


def run_assay(arguments: argparse.Namespace, words: list[str]) -> Run:
    meter, peak_gib = Meter(arguments.device), 0.0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        started_s = time.monotonic()
        job = pool.submit(output_of, [arguments.assay, *words, "--json", "--out", f"{folder}/run"])
        while wait([job], timeout=0.1).not_done:
            peak_gib = max(peak_gib, meter.used_gib())
        return Run(json.loads(job.result()), time.monotonic() - started_s, peak_gib)


def show(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def print_table(sweep: Run) -> None:
    print(f"| Point | {' | '.join(COLUMNS)} | |\n|{'---|' * (len(COLUMNS) + 2)}")
    for point in sweep.values("sweep.fits"):
        cells = [show(sweep.values(f"sweep.{name}").get(point)) for name in COLUMNS.values()]
        remarks = [
            item["detail"]
            for item in sweep.result["measurements"]
            if item["subject"] == point
            and item["name"] in ("sweep.fits", "sweep.share_of_best")
            and "detail" in item
        ]
        print(f"| `{point}` | {' | '.join(cells)} | {' '.join(remarks)} |")
    for item in sweep.result["measurements"]:
        if item["name"] in ("sweep.band.samples", "sweep.lengths.modes", "sweep.band.bias"):
            print(item["detail"])
    print(f"Warnings: {[g['name'] for g in sweep.result['gates'] if g['verdict'] == 'warn']}")


def agrees(what: str, claimed: float, found: float) -> bool:
    is_near = abs(claimed - found) <= TOLERANCE * found
    difference = f"{100 * (claimed / found - 1):+.2f}%" if found else "nothing was read"
    print(
        f"{'ok  ' if is_near else 'MISS'} {what}: {show(claimed)} and {show(found)}, {difference}"
    )
    return is_near


def keep_band(fasta: str, sweep: Run, least_count: int, path: Path) -> None:
    """The records in the band, repeated so that no epoch ends within the run."""
    band = range(int(sweep.value("sweep.band.low")), int(sweep.value("sweep.band.high")) + 1)
    records = ("\n" + Path(fasta).read_text()).split("\n>")[1:]
    kept = [f">{record}\n" for record in records if len("".join(record.split("\n")[1:])) in band]
    path.write_text("".join(kept) * math.ceil(least_count / len(kept)))


def run_recommended(arguments: argparse.Namespace, sweep: Run, point: str) -> Run:
    words = shlex.split(sweep.result["environment"]["recommendation"]["command"])[1:]
    steps = UNSTEADY_STEPS + math.ceil(arguments.seconds / sweep.values("sweep.step_time")[point])
    with tempfile.TemporaryDirectory() as folder:
        if "--steps" in words:
            del words[words.index("--steps") : words.index("--steps") + 2]
        if "--data" in words:
            place, band_file = words.index("--data") + 1, Path(folder) / "band.fasta"
            keep_band(
                words[place], sweep, steps * sweep.value("sweep.recommended_batch"), band_file
            )
            words[place] = str(band_file)
        return run_assay(arguments, [*words, "--steps", str(steps), "--no-save"])


def check(arguments: argparse.Namespace, words: list[str], longest_s: float) -> bool:
    print(f"\nassay sweep {shlex.join(words)}\n")
    sweep = run_assay(arguments, ["sweep", *words, "--device", arguments.device])
    print_table(sweep)
    advice = sweep.result["environment"]["recommendation"]
    point = advice["subject"]
    print(f"Take {point}, {advice['reason']}\n{advice['command']}\n")
    passes = [sweep.duration_s < longest_s]
    print(f"{'ok  ' if passes[0] else 'MISS'} the sweep took {sweep.duration_s:.1f} s")

    real = run_recommended(arguments, sweep, point)
    rates = sweep.values("sweep.tokens_per_s")[point], real.value("train.tokens_per_s")
    passes.append(agrees(f"{point} and its real run, tokens/s", *rates))
    if arguments.device != "cpu":
        plans, peaks = sweep.values("sweep.planned_memory"), sweep.values("sweep.peak_memory")
        passes += [agrees(f"{name}, plan and peak", plans[name], peaks[name]) for name in peaks]
        largest = max(plans[name] for name in peaks)
        passes.append(
            agrees("the largest plan, and NVML in the sweep", largest, sweep.nvml_peak_gib)
        )
        passes.append(
            agrees(f"{point}, and NVML in its real run", plans[point], real.nvml_peak_gib)
        )
        afar = run_assay(arguments, ["sweep", *words, "--plan", "--memory", "1TiB"])
        plan = afar.values("sweep.planned_memory")[point]
        passes.append(agrees("its plan with no card, and the same", plan, real.nvml_peak_gib))
    sys.stdout.flush()
    return all(passes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--only", choices=("sft", "projector"))
    parser.add_argument("--rna", metavar="FASTA", help="the projector's data")
    parser.add_argument("--tokenizer", metavar="DIR", help="for its annotations (default: bytes)")
    parser.add_argument("--seconds", type=float, default=10, help="of steps, in each real run")
    parser.add_argument("--assay", default=str(HERE.parent / "build" / "assay"))
    arguments = parser.parse_args()
    if arguments.only != "sft" and not arguments.rna:
        parser.error("give --rna FASTA, or --only sft")
    decoder = ["--preset", "qwen3-1.7b", "--synthetic"]
    projector = ["--preset", "qwen3-8b", "--encoder", "rna-fm"]
    if arguments.tokenizer:
        projector += ["--tokenizer", arguments.tokenizer]
    if arguments.device == "cpu":  # only to try this script
        brief = ["--preset", "tiny", "--batches", "1,2", "--steps", "3"]
        decoder = [*brief, "--synthetic", "--max-length", "64"]
        projector = [*brief, "--encoder", "tiny"]
    cases = {
        "sft": (decoder, LONGEST_SWEEP_S),
        "projector": ([*projector, "--data", arguments.rna], math.inf),
    }
    passes = [
        check(arguments, *case) for name, case in cases.items() if arguments.only in (None, name)
    ]
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
