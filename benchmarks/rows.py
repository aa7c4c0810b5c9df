"""What a row of the benchmark is. Each `benchmarks/*_rows.py` declares some, with `@row`."""

import importlib
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    """A line of the table. Its target bounds the ratio of the medians, or else our median."""

    work: str
    ours: list[float]
    unit: str = "s"
    baseline: list[float] | None = None
    against: str = ""  # what the baseline is
    at_most: float | None = None
    at_least: float | None = None

    def summary(self):
        ours, baseline = _spread(self.ours), self.baseline and _spread(self.baseline)
        ratio = baseline and ours["median"] / baseline["median"]
        judged = ratio if baseline else ours["median"]
        met = None
        if self.at_most is not None:
            met = judged <= self.at_most
        elif self.at_least is not None:
            met = judged >= self.at_least
        return vars(self) | {"ours": ours, "baseline": baseline, "ratio": ratio, "met": met}


def _spread(samples):
    return {
        "median": statistics.median(samples),
        "min": min(samples),
        "max": max(samples),
        "samples": samples,
    }


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable  # of a stage and a number of rounds; yields figures
    rounds: int
    default: bool  # runs when no row is named


_ROWS = {}


def row(name, rounds=5, default=True):
    def declare(measure):
        _ROWS[name] = Row(name, measure, rounds, default)
        return measure

    return declare


def all_rows():
    for path in sorted(Path(__file__).parent.glob("*_rows.py")):
        importlib.import_module(f"benchmarks.{path.stem}")
    return _ROWS
