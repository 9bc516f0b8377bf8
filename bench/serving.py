#!/usr/bin/env python3
"""Does `assay serve` hold 1,000 streams at once, in memory that stays flat over 10,000 requests?

It starts a server with random weights on loopback. First all the streams are opened together, and
must all be receiving tokens at one moment. Then as many clients send the requests, of every kind:
streamed or whole, with log-probabilities, with a shared prefix, and abandoned. The server's memory
is read whenever a tenth of them have ended. The exit status is 1 if a request fails, a block is
still held at the end, or memory has grown by more than the allowance since the second tenth, before
which the allocator and the graphs are still warming up.

Times include this client's own, which is Python.
"""

import argparse
import asyncio
import json
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ALLOWED_GROWTH_MIB = 8
WARM_UP_TENTHS = 2
SHARED_PREFIX = list(range(64))


@dataclass
class Timing:
    sent_s: float
    first_s: float = 0
    last_s: float = 0


async def send(port: int, head: str, body: bytes = b"") -> tuple:
    """HTTP/1.0, so that the reply is not chunked, and ends with the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    header = await reader.readuntil(b"\r\n\r\n")
    if header.split()[1] != b"200":
        raise RuntimeError(f"{header + await reader.read()!r}")
    return reader, writer


async def complete(port: int, query: dict, leaves: bool = False) -> Timing:
    timing = Timing(time.monotonic())
    query = query | {"ignore_eos": True, "stream_options": {"include_usage": True}}
    reader, writer = await send(port, "POST /v1/completions", json.dumps(query).encode())
    reply = await reader.read(1)
    timing.first_s = time.monotonic()
    if not leaves:
        reply += await reader.read()
        timing.last_s = time.monotonic()
        token_count = query["max_tokens"]
        is_whole = f'"completion_tokens":{token_count},'.encode() in reply
        if query["stream"]:
            is_whole = is_whole and reply.count(b"data: ") == token_count + 2
        if not is_whole:
            raise RuntimeError(f"a reply is short: {reply[-300:]!r}")
    writer.close()
    return timing


async def metrics_when_idle(port: int) -> dict[str, float]:
    for _ in range(200):
        reader, writer = await send(port, "GET /metrics")
        page = (await reader.read()).decode()
        writer.close()
        metrics = {name: float(value) for name, value in re.findall(r"\nassay:(\w+) (.*)", page)}
        if metrics["num_requests_running"] == 0:
            break
        await asyncio.sleep(0.05)
    return metrics


async def hold_streams(port: int, arguments: argparse.Namespace) -> bool:
    draw = random.Random(1)
    query = {"stream": True, "max_tokens": arguments.tokens}
    prompts = [draw.choices(range(1000), k=32) for _ in range(arguments.streams)]
    timings = await asyncio.gather(*(complete(port, query | {"prompt": ids}) for ids in prompts))
    first_end_s = min(timing.last_s for timing in timings)
    held_count = sum(timing.first_s < first_end_s for timing in timings)
    duration_s = max(timing.last_s for timing in timings) - timings[0].sent_s
    first_s = statistics.median(timing.first_s - timing.sent_s for timing in timings)
    rest_s = statistics.median(timing.last_s - timing.first_s for timing in timings)
    print(
        f"{held_count} of {arguments.streams} streams at once: "
        f"{arguments.streams * arguments.tokens / duration_s:.0f} tokens/s, median TTFT "
        f"{1e3 * first_s:.0f} ms, median TPOT {1e3 * rest_s / (arguments.tokens - 1):.1f} ms"
    )
    return held_count == arguments.streams


async def be_a_client(port: int, numbers: Iterator[int]) -> None:
    for number in numbers:
        draw = random.Random(number)
        prefix = SHARED_PREFIX if number % 3 == 0 else []
        leaves = number % 10 == 0
        query = {
            "prompt": prefix + draw.choices(range(1000), k=draw.randint(1, 64)),
            "max_tokens": 200 if leaves else draw.randint(1, 32),
            "stream": number % 2 == 0,
            "logprobs": 2 if number % 7 == 0 else None,
        }
        await complete(port, query, leaves)


def memory_mib(process_id: int, device: str) -> dict[str, float]:
    status = Path(f"/proc/{process_id}/status").read_text()
    readings = {"host": int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024}
    if device != "cpu" and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
        readings["GPU"] = sum(map(int, re.findall(rb"\d+", subprocess.check_output(query))))
    return readings


async def stay_flat(port: int, process_id: int, arguments: argparse.Namespace) -> bool:
    readings = []
    tenth = arguments.requests // 10
    started_s = time.monotonic()
    for first in range(0, 10 * tenth, tenth):
        numbers = iter(range(first, first + tenth))
        await asyncio.gather(*(be_a_client(port, numbers) for _ in range(arguments.streams)))
        metrics = await metrics_when_idle(port)
        readings.append(memory_mib(process_id, arguments.device))
    print(f"{10 * tenth} requests in {time.monotonic() - started_s:.1f} s")
    growth_mib = 0.0
    for place in readings[0]:
        series = [reading[place] for reading in readings]
        growth_mib = max(growth_mib, max(series[WARM_UP_TENTHS:]) - series[WARM_UP_TENTHS - 1])
        print(f"{place} MiB after each tenth:", *(f"{value:.1f}" for value in series))
    print(f"growth {growth_mib:.1f} MiB; {metrics['kv_cache_usage_perc']:.1%} of the blocks held")
    return growth_mib <= ALLOWED_GROWTH_MIB and metrics["kv_cache_usage_perc"] == 0


async def measure(port: int, process_id: int, arguments: argparse.Namespace) -> bool:
    return all([await hold_streams(port, arguments), await stay_flat(port, process_id, arguments)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="qwen3-1.7b")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--tokens", type=int, default=384, help="of each of those streams")
    parser.add_argument("--requests", type=int, default=10000)
    parser.add_argument("--assay", default=str(Path(__file__).parents[1] / "build" / "assay"))
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    # Just what the streams fill, so that on a CPU every page of the cache is resident after them.
    block_count = arguments.streams * ((32 + arguments.tokens) // 16 + 1)
    command = [arguments.assay, "serve", "--preset", arguments.preset, "--port", "0"]
    command += ["--device", arguments.device, "--max-num-seqs", str(arguments.streams)]
    command += ["--kv-blocks", str(block_count), "--drain-timeout", "10"]
    is_met = False
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                print(line, end="", file=sys.stderr)
                if found := re.search(r"serving .*:(\d+)$", line):
                    is_met = asyncio.run(measure(int(found[1]), server.pid, arguments))
                    break
        finally:
            server.terminate()
            print(server.stderr.read(), end="", file=sys.stderr)
    return 0 if is_met and server.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
