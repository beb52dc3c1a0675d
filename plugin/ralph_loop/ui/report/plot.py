"""Places each turn's score on a chart. Positions are percentages."""

from typing import NamedTuple

from ralph_loop.core.scores import Try, shown
from ralph_loop.ui.report.timeline import Timeline


class Point(NamedTuple):
    x: float
    y: float
    kind: str
    label: str


class Plot(NamedTuple):
    points: list[Point]
    best: str  # These are the corners of the line that follows the best score.
    target: float | None
    top: str
    bottom: str
    last: int


def of(timeline: Timeline) -> Plot | None:
    loop = timeline.loop
    if not (start := loop.scores.start):
        return None
    tries = [e.attempt for each in timeline.iterations for e in each.entries if e.attempt]
    tries.insert(0, Try(0, "The start", "", kept=True, score=start))
    values = [each.score.value for each in tries if each.score]
    values += [] if loop.settings.target is None else [loop.settings.target]
    low, high, last = min(values), max(values), max(1, tries[-1].iteration)

    def height(value: float) -> float:
        return round(6 + 76 * (high - value) / (high - low), 1) if high > low else 44

    points = []
    corners: list[tuple[float, float]] = []
    for each in tries:
        x, y = round(100 * each.iteration / last, 2), height(each.score.value) if each.score else 96
        kind = "kept" if each.kept else "undone" if each.score else "unscored"
        score = shown(each.score) if each.score else "no score"
        points.append(Point(x, y, kind, f"{each.iteration}: {score}. {each.idea}"))
        if each.kept:
            corners += [(x, corners[-1][1]), (x, y)] if corners else [(x, y)]
    line = " ".join(f"{x},{y}" for x, y in [*corners, (100, corners[-1][1])])
    target = None if loop.settings.target is None else height(loop.settings.target)
    top, bottom = (shown(start._replace(value=value)) for value in (high, low))
    return Plot(points, line, target, top, bottom, last)
