#!/usr/bin/env python3
"""Does `assay trace replay`, on one core, hold 4,000 streams and 200 requests/s with a p99 send lag
under 5 ms?

The server is a stand-in on loopback, on another core. As a batching engine does, it gives every
stream its next token in the same instant, which is the hardest case for a client that must also
send on time. Arrivals are a Poisson process. It takes a minute, and needs two idle cores. The exit
status is 1 if a request fails or a target is missed.
"""

import argparse
import asyncio
import json
import os
import random
import re
import resource
import sys
import tempfile
from pathlib import Path

MOST_LAG_MS = 5
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"


def chunk(data: str) -> bytes:
    event = f"data: {data}\n\n"
    return f"{len(event):x}\r\n{event}\r\n".encode()


CHOICE = {"index": 0, "text": " word", "logprobs": None, "finish_reason": None, "stop_reason": None}
ENVELOPE = {"id": "cmpl-" + 32 * "0", "object": "text_completion", "created": 0, "model": "none"}
TOKEN = chunk(json.dumps(ENVELOPE | {"choices": [CHOICE]}))
END = chunk("[DONE]") + b"0\r\n\r\n"


class Connection(asyncio.Protocol):
    def __init__(self, streams: dict["Connection", int]) -> None:
        self.streams = streams  # to the tokens that each has left
        self.request = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def connection_lost(self, cause: Exception | None) -> None:
        self.streams.pop(self, None)

    def data_received(self, data: bytes) -> None:
        self.request += data
        if self.request.startswith(b"GET") and self.request.endswith(b"\r\n\r\n"):
            self.transport.write(NOT_FOUND)
            self.request = b""
        elif self.request.endswith(b"}"):
            self.streams[self] = int(re.findall(rb'"max_tokens":(\d+)', self.request)[0])
            self.transport.write(HEAD)
            self.request = b""


async def take_steps(streams: dict[Connection, int], step_s: float) -> None:
    loop = asyncio.get_running_loop()
    while True:
        await asyncio.sleep(step_s - loop.time() % step_s)
        for connection in list(streams):
            streams[connection] -= 1
            connection.transport.write(TOKEN if streams[connection] else TOKEN + END)
            if not streams[connection]:
                del streams[connection]


def write_trace(path: Path, arguments: argparse.Namespace) -> None:
    """Replies last a twentieth longer than the streams need, and arrivals twice that long."""
    draw = random.Random(1)
    reply_s = 1.05 * arguments.streams / arguments.rate
    count = round(2 * reply_s * arguments.rate)
    times_s = sorted(draw.uniform(0, 2 * reply_s) for _ in range(count))
    lengths = f"{arguments.prompt_tokens},{round(reply_s / arguments.step)}"
    rows = [f"{time_s:.6f},{lengths}\n" for time_s in times_s]
    path.write_text("arrived_at,num_prefill_tokens,num_decode_tokens\n" + "".join(rows))


async def replay(folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    cores = sorted(os.sched_getaffinity(0))
    streams: dict[Connection, int] = {}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(streams), "127.0.0.1", 0, backlog=4096)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    words = ["trace", "replay", folder / "trace.csv", "--url", url, "--allow-synthetic-prompts"]
    os.sched_setaffinity(0, {cores[-1]})
    client = await asyncio.create_subprocess_exec(
        arguments.assay, *words, "--out", folder / "run", "--json", stdout=asyncio.subprocess.PIPE
    )
    os.sched_setaffinity(0, {cores[0]})
    stepping = asyncio.create_task(take_steps(streams, arguments.step))
    output, _ = await client.communicate()
    stepping.cancel()
    server.close()
    return {item["name"]: item.get("value") for item in json.loads(output)["measurements"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=4000)
    parser.add_argument("--rate", type=float, default=200, help="requests a second")
    parser.add_argument("--step", type=float, default=0.1, help="seconds between tokens")
    parser.add_argument("--prompt-tokens", type=int, default=2000)
    parser.add_argument("--assay", default=str(Path(__file__).parents[1] / "build" / "assay"))
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as folder:
        write_trace(Path(folder) / "trace.csv", arguments)
        figures = asyncio.run(replay(Path(folder), arguments))

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    lags = [f"{name} {figures['replay.send_lag.' + name]:.2f}" for name in ("p50", "p99", "max")]
    print(
        f"{figures['serve.completed']} requests at {arguments.rate:g}/s, "
        f"{figures['serve.failed']} failed; {figures['replay.most_streams']} streams at once, "
        f"each with a token every {figures['serve.tpot.mean']:.0f} ms\n"
        f"send lag in ms: {', '.join(lags)}\n"
        f"the client took {usage.ru_utime + usage.ru_stime:.1f} s of CPU in "
        f"{figures['serve.duration']:.1f} s, and {usage.ru_maxrss / 1024:.0f} MiB"
    )
    holds = figures["serve.failed"] == 0 and figures["replay.most_streams"] >= arguments.streams
    return 0 if holds and figures["replay.send_lag.p99"] < MOST_LAG_MS else 1


if __name__ == "__main__":
    sys.exit(main())
