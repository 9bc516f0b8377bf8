"""What the tests of the simulator share.

By the stored table, a step of N decodes takes 9 + N ms. One that prefills takes 1 ms a token, and
2 ms more if it also decodes. So every time that they expect is worked out by hand."""

import csv
import hashlib
import json
import random

from harness import DATA, AssayTest

STORED_COSTS = DATA / "format_1_costs"

# The flags that each measured run's files record, and for the second those that they do not.
MEASURED_RUNS = {
    "rtx4090-llama-3.1-8b": "--kv-blocks 2588 --max-num-seqs 256",
    "rtxpro6000-qwen3-32b-tp2": "--kv-blocks 27000 --max-num-seqs 128 --tp 2 --link-gbytes 16 "
    "--link-latency-us 20",
}


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def column(run, name, file="requests.csv"):
    return [float(row[name]) for row in rows_of(run.folder / file)]


def random_requests(seed, count, rate):
    """Poisson arrivals, with lengths that vary widely."""
    draws = random.Random(seed)
    time_ms = 0
    for _ in range(count):
        time_ms += draws.expovariate(rate / 1000)
        yield round(time_ms), round(2 ** draws.uniform(6, 14)), draws.randint(10, 300)


def reseal(folder):
    lines = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n"
        for path in sorted(folder.rglob("*"))
        if path.is_file() and path.name != "SHA256SUMS"
    ]
    (folder / "SHA256SUMS").write_text("".join(lines))


def as_replay(run, trace=None, **server):
    """Makes a simulation stand in for the replay of a server whose costs are known."""
    run.result["environment"]["server"] = {"engine": "vllm", **server}
    run.result["environment"]["trace"]["path"] = str(trace)
    (run.folder / "result.json").write_text(json.dumps(run.result))
    reseal(run.folder)
    return run


class SimulatorTest(AssayTest):
    def trace(self, requests):
        """Of (ms, input, output), and maybe the first of its 512-token blocks' ids."""
        lines = []
        for number, (time_ms, input_tokens, output_tokens, *shared) in enumerate(requests):
            own = [1000 * (number + 1) + block for block in range(-(-input_tokens // 512))]
            row = {
                "timestamp": time_ms,
                "input_length": input_tokens,
                "output_length": output_tokens,
                "hash_ids": shared + own[len(shared) :],
            }
            lines.append(json.dumps(row) + "\n")
        self.run_count += 1
        return self.write(f"trace{self.run_count}.jsonl", "".join(lines))

    def pair(self, trace, *words, rho=1):
        words += ("--rho", rho, "--source-block-size", 512)
        return self.assay("trace", "pair", trace, *words, status=0).folder / f"rho-{rho}"

    def costs(self, **changes):
        table = json.loads((STORED_COSTS / "costs.json").read_text())
        self.run_count += 1
        return self.write(f"costs{self.run_count}/costs.json", json.dumps(table | changes)).parent

    def simulate(self, trace, *words, costs=STORED_COSTS, status=0):
        trace = self.trace(trace) if isinstance(trace, list) else trace
        words += ("--costs", costs) if costs else ()
        return self.assay(
            "trace", "simulate", trace, "--source-block-size", 512, *words, status=status
        )

    def roofline(self, trace, *words, card="h100-sxm", status=0):
        model = ["--model-config", "qwen3-8b", "--gpu", card]
        return self.simulate(trace, *model, *words, costs=None, status=status)

    def simulate_measured(self, name):
        """Returns the folder of the real run, and its simulation."""
        real = self.shared(f"traces/measured/{name}")
        words = ["--model-config", real / "config.json", "--costs", real / "costs"]
        words += ["--max-num-batched-tokens", 2048, *MEASURED_RUNS[name].split()]
        return real, self.assay("trace", "simulate", real / "trace.jsonl", *words, status=0)
