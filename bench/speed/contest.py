"""Runs rows: which sides take turns, and in what order."""

import functools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from speed.rows import Row
from speed.sides import (
    FailedError,
    NotRunError,
    Sample,
    Setup,
    Side,
    measurements_of,
    run_assay,
)
from speed.verdicts import Device, Outcome, judge

CEILING_S = 4  # long enough for a GPU to reach its power limit


def measure_device(setup: Setup, device: str) -> Device | NotRunError | FailedError:
    """A missed floor is no reason to stop."""
    words = ["accept", "--level", "quick", "--only", "compute"]
    words += ["--gemm-time", str(0.1 if setup.is_trial else CEILING_S)]
    try:
        finished = run_assay(setup, "cuda:0" if device == "cuda" else device, words, (0, 1, 3))
    except (NotRunError, FailedError) as problem:
        return problem
    ceilings = {
        name.split(".")[1]: value
        for name, value in measurements_of(finished).items()
        if name.startswith("gemm.") and name.endswith(".sustained") and value
    }
    if not ceilings:
        return NotRunError(f"assay finds no {device} device that it can drive")
    subjects = json.loads(finished.output)["subjects"]
    model = next(one["model"] for one in subjects if one["kind"] in ("cpu", "gpu"))
    return Device(model, setup.threads if device == "cpu" else None, ceilings)


def with_best_ceilings(device: Device, setup: Setup) -> Device:
    """A CPU's are measured again, since a few disturbed seconds would put work under its floor."""
    again = measure_device(setup, "cpu")
    if not isinstance(again, Device):
        return device
    ceilings = {
        precision: max(tflops, again.sustained_tflops.get(precision, 0))
        for precision, tflops in device.sustained_tflops.items()
    }
    return Device(device.model, device.threads, ceilings)


def sides_of(row: Row) -> tuple[Side, ...]:
    return (row.ours, *row.peers)


def groups_of(rows: list[Row]) -> list[list[Row]]:
    """Neighbours that have a side in common."""
    groups: list[list[Row]] = []
    for row in rows:
        if groups and any(set(sides_of(row)) & set(sides_of(other)) for other in groups[-1]):
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups


def turns_of(ours: list[Side], peers: list[Side], rounds: int, device: str) -> list[Side]:
    """A peer holds its memory from its first round to its last. On a GPU that leaves no room for
    assay, whose rounds therefore come before and after all of the peer's."""
    if device == "cpu":
        return (ours + peers) * rounds
    before = (rounds + 1) // 2
    return (
        ours * before + [peer for peer in peers for _ in range(rounds)] + ours * (rounds - before)
    )


@dataclass
class Contest:
    """The rounds of a group of rows."""

    rows: list[Row]
    setup: Setup
    device: str
    samples: dict[Side, list[Sample]] = field(default_factory=dict)
    problems: dict[Side, NotRunError | FailedError] = field(default_factory=dict)

    def problem_of(self, row: Row) -> NotRunError | FailedError | None:
        return next((self.problems[side] for side in sides_of(row) if side in self.problems), None)

    def is_needed(self, side: Side) -> bool:
        return any(side in sides_of(row) and self.problem_of(row) is None for row in self.rows)

    def take_turn(self, side: Side, rounds: Iterator[Sample]) -> None:
        try:
            sample = next(rounds)
        except (NotRunError, FailedError) as problem:
            self.problems[side] = problem
            return
        self.samples.setdefault(side, []).append(sample)
        if len(self.samples[side]) == self.setup.rounds:
            rounds.close()
        row = next(row for row in self.rows if side in sides_of(row))
        print(f"{row.name}: {side.name}, {sample.figure:.6g} {row.unit}", file=sys.stderr)

    def run(self) -> None:
        ours = list(dict.fromkeys(row.ours for row in self.rows))
        peers = list(dict.fromkeys(p for row in self.rows for p in row.peers if p not in ours))
        rounds = {side: side.rounds(self.setup, self.device) for side in ours + peers}
        try:
            for side in turns_of(ours, peers, self.setup.rounds, self.device):
                if self.is_needed(side):
                    self.take_turn(side, rounds[side])
        finally:
            for unfinished in rounds.values():
                unfinished.close()


def run_group(rows: list[Row], setup: Setup, kind: str, device: Device) -> Iterator[Outcome]:
    contest = Contest(rows, setup, kind)
    for row in rows:
        if row.card not in device.model and not setup.is_trial:
            contest.problems[row.ours] = NotRunError(f"its peer's figure is for an {row.card}")
    contest.run()
    if rows[0].device == "cpu":
        device = with_best_ceilings(device, setup)
    for row in rows:
        problem = contest.problem_of(row)
        yield (
            Outcome.of_problem(row, problem)
            if problem
            else judge(row, contest.samples, device, setup)
        )


def run_rows(rows: list[Row], setup: Setup) -> Iterator[Outcome]:
    device_of = functools.cache(functools.partial(measure_device, setup))
    for group in groups_of(rows):
        kind = "cpu" if setup.is_trial else group[0].device
        device = device_of(kind)
        if isinstance(device, Device):
            yield from run_group(group, setup, kind, device)
        else:
            yield from (Outcome.of_problem(row, device) for row in group)
