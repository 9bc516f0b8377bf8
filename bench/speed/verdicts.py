"""From rounds to a row's verdict, and its line of the table."""

from dataclasses import dataclass, field
from statistics import median

from speed.rows import Row
from speed.sides import FailedError, NotRunError, Sample, Setup, Side

SHORTEST_ROUND_S = 10
LEAST_BUSY_SHARE = 0.85  # of a CPU's threads; below it, something else had the cores
MET, SHORT, FAILED, NOT_RUN, NOT_JUDGED = "met", "short", "failed", "not run", "not judged"
COLUMNS = "{:24} {:>9} {:>9} {:8} {:>5} {:>12} {:>6} {:>11} {:>5}  {}"
HEADING = COLUMNS.format(
    "Row", "assay", "Peer", "", "Ratio", "Rounds", "Target", "Memory", "Floor", "Verdict"
)


@dataclass(frozen=True)
class Device:
    model: str
    threads: int | None  # of a CPU
    sustained_tflops: dict[str, float]  # by precision


@dataclass
class Outcome:
    name: str
    work: str
    unit: str
    target: float
    memory_target: float | None
    verdict: str = NOT_RUN
    reason: str = ""
    device: Device | None = None
    peer: str | None = None
    figure: float | None = None
    peer_figure: float | None = None
    ratio: float | None = None
    ratios: list[float] = field(default_factory=list)
    memory_ratio: float | None = None
    floor_share: float | None = None
    rounds: dict[str, list[Sample]] = field(default_factory=dict)

    @classmethod
    def of_row(cls, row: Row) -> "Outcome":
        return cls(row.name, row.work, row.unit, row.target, row.memory_target)

    @classmethod
    def of_problem(cls, row: Row, problem: NotRunError | FailedError) -> "Outcome":
        outcome = cls.of_row(row)
        outcome.verdict = FAILED if isinstance(problem, FailedError) else NOT_RUN
        outcome.reason = str(problem)
        return outcome


def median_figure(samples: list[Sample]) -> float:
    return median(sample.figure for sample in samples)


def why_not_judged(outcome: Outcome, setup: Setup) -> str:
    if setup.is_trial:
        return "a trial"
    if setup.seconds < SHORTEST_ROUND_S:
        return f"rounds of under {SHORTEST_ROUND_S} s"
    threads = outcome.device.threads
    for name, samples in outcome.rounds.items() if threads else ():
        busy_cores = min(sample.busy_cores for sample in samples)
        if busy_cores < LEAST_BUSY_SHARE * threads:
            return f"{name} got only {busy_cores:.2f} of {threads} cores"
    return ""


def shortfall(outcome: Outcome) -> str:
    if not outcome.ratio >= outcome.target:
        return "in speed"
    if outcome.memory_target is not None and not outcome.memory_ratio <= outcome.memory_target:
        return "in memory"
    return ""


def judge(row: Row, samples: dict[Side, list[Sample]], device: Device, setup: Setup) -> Outcome:
    power = -1 if row.unit == "s" else 1
    peer = max(row.peers, key=lambda side: median_figure(samples[side]) ** power)
    ours, theirs = samples[row.ours], samples[peer]
    outcome = Outcome.of_row(row)
    outcome.device, outcome.peer = device, peer.name
    outcome.rounds = {side.name: samples[side] for side in (row.ours, *row.peers)}
    outcome.figure, outcome.peer_figure = median_figure(ours), median_figure(theirs)
    outcome.ratios = [(a.figure / b.figure) ** power for a, b in zip(ours, theirs, strict=True)]
    outcome.ratio = median(outcome.ratios)
    if ours[0].memory_gib and theirs[0].memory_gib:
        most_gib = [max(sample.memory_gib for sample in side) for side in (ours, theirs)]
        outcome.memory_ratio = most_gib[0] / most_gib[1]
    ceiling = device.sustained_tflops.get(row.precision)
    if ceiling and ours[0].tflops:
        outcome.floor_share = median(sample.tflops for sample in ours) / ceiling
    if reason := why_not_judged(outcome, setup):
        outcome.verdict, outcome.reason = NOT_JUDGED, reason
    else:
        outcome.reason = shortfall(outcome)
        outcome.verdict = SHORT if outcome.reason else MET
    return outcome


def line_of(outcome: Outcome) -> str:
    verdict = f"{outcome.verdict}: {outcome.reason}" if outcome.reason else outcome.verdict
    target = f"{outcome.target:.2f}"
    if outcome.ratio is None:
        return COLUMNS.format(outcome.name, "", "", "", "", "", target, "", "", verdict)
    has_memory = outcome.memory_target and outcome.memory_ratio
    return COLUMNS.format(
        outcome.name,
        *(f"{x:.0f}" if x >= 100 else f"{x:.3g}" for x in (outcome.figure, outcome.peer_figure)),
        outcome.unit,
        f"{outcome.ratio:.3f}",
        f"{min(outcome.ratios):.2f} to {max(outcome.ratios):.2f}",
        target,
        f"{outcome.memory_ratio:.2f} of {outcome.memory_target}" if has_memory else "",
        f"{outcome.floor_share:.0%}" if outcome.floor_share else "",
        f"{verdict} (against {outcome.peer})",
    )


def exit_status(outcomes: list[Outcome]) -> int:
    verdicts = {outcome.verdict for outcome in outcomes}
    if verdicts & {SHORT, FAILED}:
        return 1
    return 0 if verdicts == {MET} else 3
