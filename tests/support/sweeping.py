"""Runs of `assay sweep`, and of the commands that they recommend."""

import csv
import shlex

from training import TrainingTest

BRIEFLY = ["--steps", "3", "--untimed-steps", "0"]


def points_of(run, kind="point"):
    return [subject["name"] for subject in run.result["subjects"] if subject["kind"] == kind]


def timed_steps(run, point):
    with (run.folder / "steps.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.pop("point") == point]
    return [{name: float(cell) for name, cell in row.items()} for row in rows]


def detail_of(run, name, subject=None):
    return run.one("measurements", name, subject).get("detail", "")


def recommendation_of(run):
    """The point, and the words of its command after the program's name."""
    recommendation = run.result["environment"]["recommendation"]
    words = shlex.split(recommendation["command"])
    return recommendation["subject"], words[words.index("assay") + 1 :]


class SweepTest(TrainingTest):
    def sweep(self, *words, status=0):
        return self.assay("sweep", "--device", "cpu", *words, status=status)
