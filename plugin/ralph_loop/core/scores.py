"""The scores of a loop that optimises, and the test that tells progress from noise."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

START_RUNS = 3
MOST_PAIRS = 10

_NUMBER = re.compile(
    r"(?i)(?:(?<![\w.])[-−])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?"
    r"(?:e[-+]?\d+)?|\b(?:nan|inf|infinity)\b"
)


class Score(NamedTuple):
    """The mean of some runs of the metric on one state of the files."""

    value: float
    runs: int = 1
    spread: float = 0  # This is their standard deviation.


class Measured(NamedTuple):
    """A turn's score, and that of the best files as it was known by then."""

    new: Score | None
    best: Score
    runs: int


class Try(NamedTuple):
    """What one turn tried, and what came of it."""

    iteration: int
    idea: str
    outcome: str
    kept: bool = False
    changed: bool = True
    score: Score | None = None


class Scores(NamedTuple):
    start: Score | None = None
    best: Score | None = None  # It is None until the best files have been measured.
    tree: str = ""  # This is their checkpoint, unless they are those of the start.
    iteration: int = 0  # This turn made them.
    fingerprint: str = ""
    kept: int = 0
    tried: tuple[Try, ...] = ()  # Only the latest few are kept.

    def has_improved(self, sign: int) -> bool:
        """The user's edits can have made the best files worse than the start's."""
        worse = self.start and self.best and sign * (self.best.value - self.start.value) <= 0
        return bool(self.kept and not worse)

    def with_best(self, best: Score) -> "Scores":
        return self._replace(start=self.start or best, best=self.best or best)


def last_number(output: str) -> float | None:
    found = _NUMBER.findall(output)
    value = float(found[-1].replace(",", "").replace("−", "-")) if found else math.nan
    return value if abs(value) < 1e150 else None


def score_of(values: Sequence[float]) -> Score:
    if min(values) == max(values):
        return Score(values[0], len(values))
    mean = math.fsum(values) / len(values)
    variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
    return Score(mean, len(values), math.sqrt(variance))


def is_better(new: Sequence[float], old: Sequence[float], best: Score, sign: int) -> bool | None:
    """Compares fresh runs of new and old files. `sign` is 1 if more is better. None asks for more.

    A steady gain must repeat once, since a rounded time can seem steady. A noisy score takes a
    t-test after each pair of runs, with a bar that an idle change passes about one time in fifty.
    """
    ahead_of_record = sign * (new[0] - best.value) > 0
    steady = not best.spread and set(old) <= {best.value} and len(set(new)) == 1
    if steady and not ahead_of_record:
        return False
    if steady:
        return True if len(new) > 1 else None
    if (pairs := len(new)) != len(old):
        return None
    ours, theirs = score_of(new), score_of(old)
    gain = sign * (ours.value - theirs.value)
    if gain <= 0 and (pairs > 1 or not ahead_of_record):
        return False
    if pairs < 3:
        return None
    error = math.hypot(ours.spread, theirs.spread) / math.sqrt(pairs)
    if gain > error * (2.7 + 4.5 / (pairs - 1)):
        return True
    return False if pairs >= MOST_PAIRS or (pairs > 3 and gain < error) else None


def shown(score: Score | float) -> str:
    value = score.value if isinstance(score, Score) else score
    noisy = isinstance(score, Score) and score.spread
    return f"{value:,.0f}" if noisy and abs(value) >= 1000 else f"{value:,.{4 if noisy else 12}g}"
