#!/usr/bin/env bash
# Fine-tunes on every GPU of the job. Submit it again, unchanged, to go on from its last checkpoint:
#
#   sbatch --nodes=4 train.sbatch RUN --model Qwen/Qwen3-8B --data chats.jsonl --fsdp 8
#
# RUN is the run folder, on a file system that the nodes share. The rest goes to assay sft. For nodes
# with other than eight GPUs, give sbatch both --ntasks-per-node and --gpus-per-node. These may be set:
#
#   ASSAY     the program, if it is not on the PATH; it must be at that path on every node
#   MPI       srun's --mpi, by default pmix; `srun --mpi=list` shows the choices
#
#SBATCH --job-name=assay-sft
#SBATCH --exclusive
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
set -euo pipefail

run=${1:?usage: sbatch train.sbatch RUN OPTION...}
shift

# assay places the ranks itself. When one dies, the others stay to name it.
exec srun --mpi="${MPI:-pmix}" --cpu-bind=none --kill-on-bad-exit=0 \
    "${ASSAY:-assay}" sft --resume "$run" "$@"
