"""Stands in for perftest's programs, under whichever of their names it is run. It opens no socket.

The JSON file that $PERFTEST_SCENE names says what to print, and $PERFTEST_HOST where this runs:
    "logs":    from a program to a file, which its client prints as it is
    "gbps":    from HOST/DEVICE to its bandwidth, if not 390; a test gets that of its slower end
    "broken":  a list of HOST/DEVICE whose tests fail
    "write":   from a path to what every client writes there, such as a counter that rises
    "cuda":    false for a build without it
Each command line is added to the file "calls" beside the scene.
"""

import json
import os
import sys
from pathlib import Path

RULE = "-" * 87
BANDWIDTH = "#bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]"
LATENCY = (
    "#bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]"
    "    t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec]"
)


def print_table(program, flags, gbps):
    verb = "Write" if "write" in program else "Read"
    is_latency = program.endswith("_lat")
    figures = "1.80 3.10 1.90 1.95 0.04 2.10 3.00" if is_latency else f"{gbps + 1} {gbps} 0.046"
    print(
        RULE, f"                    RDMA_{verb} {'Latency' if is_latency else 'BW'} Test", sep="\n"
    )
    print(f" Dual-port       : OFF\t\tDevice         : {flags['-d']}", RULE, sep="\n")
    print(f" {LATENCY if is_latency else BANDWIDTH}")
    print(f" {flags['-s']} {flags['-n']} {figures}", RULE, sep="\n")


def main():
    path = Path(os.environ["PERFTEST_SCENE"])
    scene = json.loads(path.read_text())
    program, host, words = Path(sys.argv[0]).name, os.environ["PERFTEST_HOST"], sys.argv[1:]
    if words == ["--help"]:
        print("Options:", "--use_cuda=<cuda device id>" if scene.get("cuda", True) else "")
        return 1
    with path.with_name("calls").open("a") as calls:
        calls.write(f"{host} {program} {' '.join(words)}\n")
    if words[-1].startswith("-"):
        print("* Waiting for client to connect... *")
        return 0
    flags = dict(zip(words, words[1:], strict=False))
    ends = [f"{name}/{flags['-d']}" for name in (host, words[-1])]
    for name, contents in scene.get("write", {}).items():
        Path(name).write_text(contents)
    if any(end in scene.get("broken", []) for end in ends):
        # Its errors are not buffered, and its banner is.
        print("Failed to modify QP 306 to RTR", file=sys.stderr, flush=True)
        print(" Unable to Connect the HCA's through the link", file=sys.stderr, flush=True)
        print(RULE, "                    RDMA_Write BW Test", RULE, sep="\n")
        return 1
    if program in scene.get("logs", {}):
        print(Path(scene["logs"][program]).read_text())
    else:
        print_table(program, flags, min(scene.get("gbps", {}).get(end, 390) for end in ends))
    return 0


if __name__ == "__main__":
    sys.exit(main())
