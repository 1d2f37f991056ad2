"""Results as ratios to a peer that was measured in the same run. Lower is better."""

import dataclasses
import json
import math
import os
import random
import statistics
import sys
from pathlib import Path
from typing import Callable, Mapping, Optional, Sequence


@dataclasses.dataclass
class Row:
    name: str
    peer: str
    unit: str
    ours: float
    theirs: float
    ratio: float
    stderr: float  # of the ratio
    target: Optional[float]
    failure: str = ""  # why the peer could not be measured; then the figures are 0


Cells = list[list[str]]
IS_BRIEF = bool(os.environ.get("BRIEF"))


def usual_turns(count: int) -> int:
    return math.ceil(count / 2) if IS_BRIEF else count


def progress(text: str) -> None:
    print(f"==> {text}", file=sys.stderr)


Statistic = Callable[[Sequence[float]], float]


def percentile_95(samples: Sequence[float]) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1]


def standard_error(samples: Sequence[float], statistic: Statistic) -> float:
    """Of anything but the mean, by resampling."""
    if len(samples) < 2:
        return 0.0
    if statistic is statistics.fmean:
        return statistics.stdev(samples) / math.sqrt(len(samples))
    dice = random.Random(1)
    return statistics.stdev(statistic(dice.choices(samples, k=len(samples))) for _ in range(1000))


def compare(name: str, peer: str, unit: str, ours: Sequence[float], theirs: Sequence[float],
            target: Optional[float] = None, statistic: Statistic = statistics.fmean) -> Row:
    our_figure, their_figure = statistic(ours), statistic(theirs)
    ratio = our_figure / their_figure
    error = math.hypot(standard_error(ours, statistic),
                       ratio * standard_error(theirs, statistic)) / their_figure
    return Row(name, peer, unit, round(our_figure, 2), round(their_figure, 2), round(ratio, 3),
               round(error, 3), target)


def compare_turns(name: str, peer: str, unit: str, ours: Sequence[float], theirs: Sequence[float],
                  target: Optional[float] = None) -> Row:
    """For samples taken in pairs, from whose ratio the machine's changing speed cancels out."""
    logarithms = [math.log(one / other) for one, other in zip(ours, theirs, strict=True)]
    ratio = math.exp(statistics.fmean(logarithms))
    return Row(name, peer, unit, round(statistics.geometric_mean(ours), 2),
               round(statistics.geometric_mean(theirs), 2),
               round(ratio, 3), round(ratio * standard_error(logarithms, statistics.fmean), 3), target)


def in_turns(measures: Mapping[str, Callable[[], float]], turns: int) -> dict[str, list[float]]:
    """Each turn has another order, and the first is not counted."""
    dice = random.Random(1)
    taken = [{name: measures[name]() for name in dice.sample(list(measures), len(measures))}
             for _ in range(turns + 1)]
    return {name: [turn[name] for turn in taken[1:]] for name in measures}


def verdict(row: Row) -> str:
    if row.target is None:
        return ""
    return f"{row.target:g}: {'met' if row.ratio <= row.target else 'MISSED'}"


def cells(rows: Sequence[Row]) -> Cells:
    return [["Measure", "Peer", "Ours", "Theirs", "Ratio", "Target"],
            *([row.name, row.peer, "", row.failure, "", ""] if row.failure else
              [row.name, row.peer, f"{row.ours:g} {row.unit}", f"{row.theirs:g} {row.unit}",
               f"{row.ratio:.2f} ± {row.stderr:.2f}", verdict(row)] for row in rows)]


def table(lines: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in ruled)


def save(rows: Sequence[Row], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=2) + "\n")
