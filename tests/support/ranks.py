"""Training on several real MPI ranks of one machine. On a GPU the ranks share it, through NCCL."""

import shlex
import shutil

from cluster import MPIRUN, ON_ONE_MACHINE
from harness import ASSAY, BUILD

# NCCL refuses two ranks on one GPU unless it takes them for different hosts.
AS_HOSTS = ["sh", "-c", 'NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK exec "$0" "$@"']
OVER_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


class OnRanks:
    """Mix it in before an AssayTest: class Case(OnRanks, TrainingTest)."""

    def require_mpi(self):
        if not shutil.which("mpirun") or not (BUILD / "libassay-mpi.so").exists():
            self.skip_aloud("Open MPI is not installed")

    def on_ranks(self, count, program=ASSAY):
        """From here on `self.program` starts that many ranks of one thread; 1 needs no MPI."""
        self.environment["OMP_NUM_THREADS"] = "1"
        if count == 1:
            self.program = program
            return
        self.require_mpi()
        (self.folder / "tmp").mkdir(exist_ok=True)
        # Open MPI leaks from components that it has unloaded, which no suppression can name.
        variables = {"TMPDIR": self.folder / "tmp", "ASAN_OPTIONS": "detect_leaks=0"}
        variables |= OVER_LOOPBACK
        words = ["env", *(f"{name}={value}" for name, value in variables.items())]
        words += [*MPIRUN, *ON_ONE_MACHINE, "--stdin", "none", "-np", count, *AS_HOSTS, program]
        script = f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'
        self.program = self.write(f"on-{count}-ranks", script)
        self.program.chmod(0o755)
