"""The logs of a cluster's hand-over, in the layouts that the tests of `assay import` write."""

import hashlib
import random
from pathlib import Path

import logs
from harness import write_files

PAIR_ROUNDS = 4
SLOW_EVERY = 100
SIZES = tuple(8 << power for power in range(32))


def host_names(count: int) -> list[str]:
    return [f"node{number:04}" for number in range(count)]


def node_logs(host: str, share: float) -> dict[str, str]:
    return {
        f"{host}/smi.txt": logs.smi_query(gpus=8),
        f"{host}/ibstat.txt": logs.ibstat(*[400] * 8),
        f"{host}/nvlink.txt": logs.smi_nvlink(),
        f"{host}/dcgm.txt": logs.dcgm(),
        f"{host}/burn.txt": logs.gpu_burn(),
        f"{host}/nvbandwidth.txt": logs.nvbandwidth().replace("node7", host),
        f"{host}/dmesg.txt": logs.kernel_log(),
        f"{host}/all_reduce.log": logs.nccl("all_reduce", 480 * share, [host], sizes=SIZES),
        f"{host}/alltoall.log": logs.nccl("alltoall", 345 * share, [host], sizes=SIZES),
    }


def write_logs(folder: Path, node_count: int) -> None:
    """Nine logs a node, four rounds of pairs and one run of all. A node in a hundred is slow."""
    draw, hosts = random.Random(0), host_names(node_count)
    shares = {host: draw.gauss(1, 0.004) for host in hosts}
    shares |= dict.fromkeys(hosts[::SLOW_EVERY], 0.6)
    for host in hosts:
        write_files(folder, node_logs(host, shares[host]))
    write_files(folder, {"all.log": logs.nccl("all_reduce", 220, hosts, sizes=SIZES)})
    for _ in range(PAIR_ROUNDS):
        draw.shuffle(hosts)
        for pair in zip(hosts[::2], hosts[1::2], strict=False):
            log = logs.nccl("all_reduce", 460 * min(map(shares.get, pair)), pair, sizes=SIZES)
            write_files(folder, {f"pairs/{'_'.join(pair)}.log": log})


def copy_run(run: Path, host: str, copies: Path, count: int) -> list[str]:
    """One node's run, as each of `count` nodes would have written it."""
    paths = [path for path in run.rglob("*") if path.is_file() and path.name != "SHA256SUMS"]
    originals = {str(path.relative_to(run)): path.read_text() for path in paths}
    for other in host_names(count):
        files = {name: text.replace(host, other) for name, text in originals.items()}
        files["SHA256SUMS"] = "".join(
            f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in files.items()
        )
        write_files(copies / other, files)
    return [f"{copies.name}/{other}" for other in host_names(count)]
