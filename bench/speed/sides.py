"""The sides of a comparison. Each measures one round at a time."""

import contextlib
import json
import math
import os
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

PEERS = Path(__file__).resolve().parents[1] / "peers"
BAD_USAGE = 2  # assay's exit status for a flag that it does not have
MOST_UNTIMED_STEPS = 3  # of a run of assay; fewer if they would be over half of it
SPECIAL_SYMBOLS = 4  # that every dictionary starts with


class NotRunError(Exception):
    """Something that the side needs is not here."""


class FailedError(Exception):
    """A command that should have worked did not."""


@dataclass(frozen=True)
class Setup:
    build: Path
    python: str
    scratch: Path
    rounds: int
    seconds: float
    threads: int
    parallel_text: list[Path] | None
    is_trial: bool


@dataclass(frozen=True)
class Sample:
    """One round of one side."""

    figure: float  # in its row's unit
    timed_s: float | None = None
    tflops: float | None = None
    memory_gib: float | None = None
    busy_cores: float | None = None  # CPU time over wall time


class Side(Protocol):
    """Sides are equal if they do the same work, and rows then share their rounds."""

    name: str

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        """Measures a round for each next(). Closing it frees the device."""


@dataclass(frozen=True)
class Finished:
    output: str
    wall_s: float
    busy_cores: float


def environment_for(setup: Setup, device: str) -> dict[str, str]:
    on_cpu = {"OMP_NUM_THREADS": str(setup.threads), "CUDA_VISIBLE_DEVICES": ""}
    return {**os.environ, **(on_cpu if device == "cpu" else {})}


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_built(
    setup: Setup, device: str, program: str, words: list[str], allowed: tuple[int, ...] = (0,)
) -> Finished:
    path = setup.build / program
    if not path.exists():
        raise NotRunError(f"{path} is not built")
    start_s, cpu_start_s = time.perf_counter(), children_cpu_s()
    finished = subprocess.run(
        [path, *words],
        env=environment_for(setup, device),
        capture_output=True,
        text=True,
        check=False,
    )
    wall_s = time.perf_counter() - start_s
    if finished.returncode == BAD_USAGE:
        raise NotRunError(last_line(finished.stderr))
    if finished.returncode not in allowed:
        reason = last_line(finished.stderr)
        raise FailedError(f"{program} {words[0]} ended with {finished.returncode}: {reason}")
    return Finished(finished.stdout, wall_s, (children_cpu_s() - cpu_start_s) / wall_s)


def run_assay(
    setup: Setup, device: str, words: list[str], allowed: tuple[int, ...] = (0,)
) -> Finished:
    """Its output is the result."""
    with tempfile.TemporaryDirectory(dir=setup.scratch) as folder:
        ending = ["--device", device, "--json", "--out", f"{folder}/run"]
        return run_built(setup, device, "assay", [*words, *ending], allowed)


def measurements_of(finished: Finished) -> dict[str, float]:
    return {item["name"]: item.get("value") for item in json.loads(finished.output)["measurements"]}


def training_rounds(
    setup: Setup, device: str, words_for: Callable[[int], list[str]], step_s: float
) -> Iterator[Sample]:
    """`step_s` is a guess. A run that turns out too short is taken again, with more steps."""
    while True:
        timed_steps = max(1, math.ceil(1.1 * setup.seconds / step_s))
        untimed_steps = max(1, min(MOST_UNTIMED_STEPS, timed_steps - 1))
        finished = run_assay(setup, device, words_for(untimed_steps + timed_steps))
        figures = measurements_of(finished)
        step_s = figures["train.step_time"]
        if timed_steps * step_s >= setup.seconds:
            yield Sample(
                figures["train.tokens_per_s"],
                timed_s=timed_steps * step_s,
                tflops=figures["train.tflops"],
                memory_gib=figures["train.peak_memory"],
                busy_cores=finished.busy_cores,
            )


@dataclass(frozen=True)
class Training:
    command: str  # which ends with the flag that takes the number of steps
    step_s: float  # about
    name: str = "assay"

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        words = self.command.split()
        yield from training_rounds(setup, device, lambda steps: [*words, str(steps)], self.step_s)


def prepare_uneven(setup: Setup, vocabulary_size: int) -> Path:
    """The real sentences' lengths, in random words, so that the model keeps its size."""
    folder = setup.scratch / f"uneven-{vocabulary_size}"
    if (folder / "data").exists():
        return folder / "data"
    if setup.parallel_text is None:
        raise NotRunError("it takes its sentences' lengths from --parallel-text")
    folder.mkdir(exist_ok=True)
    vocabulary = [f"w{number}" for number in range(vocabulary_size - SPECIAL_SYMBOLS)]
    (folder / "words").write_text("".join(f"{word} 1\n" for word in vocabulary))
    chooser = random.Random(1)
    for path, ending in zip(setup.parallel_text, ("source", "target"), strict=True):
        if not path.is_file():
            raise NotRunError(f"there is no file {path}")
        with path.open("rb") as lines, (folder / f"train.{ending}").open("w") as made:
            for line in lines:
                print(*chooser.choices(vocabulary, k=len(line.split())), file=made)
    words = ["mt", "prepare", "-s", "source", "-t", "target", "--trainpref", f"{folder}/train"]
    words += ["--srcdict", f"{folder}/words", "--tgtdict", f"{folder}/words"]
    words += ["--destdir", f"{folder}/data", "--out", f"{folder}/run"]
    run_built(setup, "cpu", "assay", words)
    return folder / "data"


@dataclass(frozen=True)
class UnevenTranslation:
    flags: str  # of mt train, which end with --max-update
    vocabulary_size: int
    step_s: float
    name: str = "assay, uneven"

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        words = ["mt", "train", str(prepare_uneven(setup, self.vocabulary_size)), "--no-save"]
        words += ["--disable-validation", *self.flags.split()]
        yield from training_rounds(setup, device, lambda steps: [*words, str(steps)], self.step_s)


@dataclass(frozen=True)
class Launch:
    """The whole of a run of one step, so its report and its exit count too."""

    command: str
    name: str = "assay"

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        while True:
            yield Sample(run_assay(setup, device, self.command.split()).wall_s)


@dataclass(frozen=True)
class Attention:
    tokens: int
    length: int
    spread: float  # of the lengths' logarithms
    name: str = "assay"

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        words = [device, *map(str, (self.tokens, self.length, self.spread, setup.seconds))]
        while True:
            figures = json.loads(run_built(setup, device, "attention", words).output)
            yield Sample(figures["tflops"], figures["timed_s"], tflops=figures["tflops"])


@dataclass(frozen=True)
class Peer:
    """One process, and so one compile, for all of its rounds."""

    name: str
    command: str  # a file of bench/peers, and its flags
    key: str = "tokens_per_s"

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        script, *flags = self.command.split()
        command = [setup.python, str(PEERS / script), *flags, "--paced", "--steps", "1"]
        command += ["--seconds", str(setup.seconds)]
        with (
            tempfile.TemporaryFile("w+") as errors,
            subprocess.Popen(
                command,
                env=environment_for(setup, device),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
            ) as process,
        ):
            while figures := ask_for_round(process):
                if figures["device"].startswith("cpu") != (device == "cpu"):
                    raise NotRunError(f"the PyTorch of {setup.python} cannot use the GPU")
                yield Sample(
                    figures[self.key],
                    figures["timed_s"],
                    memory_gib=figures.get("peak_gib"),
                    busy_cores=figures["busy_cores"],
                )
            status = process.wait()
            errors.seek(0)
            raise FailedError(f"{script} ended with {status}: {last_line(errors.read())}")


def ask_for_round(process: subprocess.Popen) -> dict | None:
    """None if the peer has ended."""
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(b"\n")
    return next((json.loads(line) for line in process.stdout if line.startswith(b"{")), None)


@dataclass(frozen=True)
class Given:
    """A figure that is not measured here."""

    name: str
    figure: float

    def rounds(self, setup: Setup, device: str) -> Iterator[Sample]:
        while True:
            yield Sample(self.figure)
