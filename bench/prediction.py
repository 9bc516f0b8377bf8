#!/usr/bin/env python3
"""Does the simulator predict `assay serve`, on two-minute samples of Mooncake's conversation trace
at three loads, within 5% on the median E2E and 10% on the median TTFT?

Step costs are measured on the device first, and nothing is fitted. The loads are those of
`simulate --find-knee`, unless --rho gives them. Each is replayed against a prefix cache that was
shown to be empty. The exit status is 1 if a replay fails its gates or a median is missed.

Every run folder is kept under --out. A load that would end after --time-limit is left out, which
is a miss too.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

MOST_ERRORS = {"ttft": 10, "e2e": 5}  # percent
LOADS = ["near-knee", "low", "middle"]
SLOWEST_REPLAY = 1.15  # over the simulated one, when judging whether there is time for it


class Runs:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.assay: str = arguments.assay
        self.out: Path = arguments.out
        self.started_s = time.monotonic()

    def elapsed_s(self) -> float:
        return time.monotonic() - self.started_s

    def trace(self, name: str, *words: object) -> dict:
        """The result of `assay trace`, in the folder of that name. An error ends the script."""
        command = [self.assay, "trace", *map(str, words), "--out", self.out / name, "--json"]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        if not finished.stdout:
            sys.exit(f"{name}: {finished.stderr}")
        result = json.loads(finished.stdout)
        print(f"{self.elapsed_s():4.0f} s  {name}: {result['verdict']}", flush=True)
        for gate in result["gates"]:
            if gate["verdict"] not in ("pass", "not_applicable"):
                print(f"          {gate['verdict']} {gate['name']}: {gate.get('reason')}")
        return result


def figure(result: dict, name: str, **labels: str) -> float | None:
    matches = (item for item in result["measurements"] if item["name"] == name)
    return next((item.get("value") for item in matches if item.get("labels", {}) == labels), None)


@contextlib.contextmanager
def serving(assay: str, flags: list[str]) -> Iterator[str]:
    command = [assay, "serve", *flags, "--port", "0", "--drain-timeout", "5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                print(line, end="", flush=True)
                if found := re.search(r"serving .* at (http://\S+)$", line):
                    yield found[1]
                    return
            sys.exit("the server did not start")
        finally:
            server.terminate()


def count_blocks(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url + "/metrics"
    ) as page:
        return re.findall(r'num_gpu_blocks="(\d+)"', page.read().decode())[0]


def pair(runs: Runs, name: str, rho: float, arguments: argparse.Namespace) -> Path:
    limit = ["--max-total-tokens", arguments.max_model_len, "--drop-long"]
    runs.trace(name, "pair", arguments.trace, "--rho", rho, "--length", arguments.length, *limit)
    return runs.out / name


def find_loads(runs: Runs, deployment: list, arguments: argparse.Namespace) -> list[float]:
    objectives = ["--slo-ttft-ms", arguments.slo_ttft_ms, "--slo-tpot-ms", arguments.slo_tpot_ms]
    whole = pair(runs, "whole", 1, arguments)
    knee = runs.trace("knee", "simulate", whole, *deployment, "--find-knee", *objectives)
    rhos = [figure(knee, "knee.rho", load=load) for load in LOADS]
    if None in rhos:
        sys.exit("no load keeps the objectives; loosen them, or give --rho")
    return rhos


def try_load(
    runs: Runs, rho: float, url: str, deployment: list, arguments: argparse.Namespace
) -> bool:
    paired = pair(runs, f"{rho}/pair", rho, arguments)
    simulated = runs.trace(f"{rho}/simulate", "simulate", paired, *deployment)
    if (
        runs.elapsed_s() + SLOWEST_REPLAY * figure(simulated, "serve.duration")
        > arguments.time_limit
    ):
        print(f"rho {rho}: left out, for lack of time")
        return False
    cold = ["--warm-up", 8, "--prefix-cache", "reset", "--allow-synthetic-prompts"]
    real = runs.trace(f"{rho}/replay", "replay", paired, "--url", url, *cold)
    sides = [runs.out / f"{rho}" / name for name in ("simulate", "replay")]
    comparison = runs.trace(f"{rho}/compare", "compare", *sides)

    hit_ratios = [figure(side, "serve.hit_ratio") or 0 for side in (real, simulated)]
    print(
        f"rho {rho}: {figure(real, 'serve.completed')} requests; "
        f"hit ratio {hit_ratios[0]:.3f}, simulated {hit_ratios[1]:.3f}"
    )
    is_met = real["verdict"] == "pass"
    for name in ("ttft", "tpot", "e2e"):
        error = figure(comparison, f"compare.{name}.p50.error")
        if error is None:
            return False
        print(
            f"  median {name.upper():4} {figure(real, f'serve.{name}.p50'):9.2f} ms, simulated "
            f"{figure(simulated, f'serve.{name}.p50'):9.2f} ms: {error:+5.1f}%; of a request, "
            f"{figure(comparison, f'compare.{name}.request_error'):.1f}%",
            flush=True,
        )
        is_met = is_met and abs(error) <= MOST_ERRORS.get(name, float("inf"))
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", help="Mooncake's conversation_trace.jsonl")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="llama-3.2-1b", help="its context holds the trace")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--max-model-len", default="131072", help="longer requests are left out")
    parser.add_argument("--max-num-seqs", default="256")
    parser.add_argument("--length", default="2m", help="of a sample")
    parser.add_argument("--rho", type=float, nargs="+")
    parser.add_argument("--slo-ttft-ms", default="5000")
    parser.add_argument("--slo-tpot-ms", default="50")
    parser.add_argument("--costs", type=Path, help="an earlier profile, in place of a new one")
    parser.add_argument("--time-limit", type=float, default=540, help="in seconds")
    parser.add_argument("--assay", default=str(Path(__file__).parents[1] / "build" / "assay"))
    arguments = parser.parse_args()

    runs = Runs(arguments)
    engine = ["--preset", arguments.preset, "--device", arguments.device]
    engine += ["--max-model-len", arguments.max_model_len, "--max-num-seqs", arguments.max_num_seqs]
    if arguments.costs is None:
        runs.trace("costs", "profile", *engine)
    with serving(arguments.assay, engine) as url:
        costs = arguments.costs or runs.out / "costs"
        deployment = ["--costs", costs, "--kv-blocks", count_blocks(url)]
        rhos = arguments.rho or find_loads(runs, deployment, arguments)
        outcomes = [try_load(runs, rho, url, deployment, arguments) for rho in rhos]
    print(f"{sum(outcomes)} of {len(outcomes)} loads are predicted within the limits")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
