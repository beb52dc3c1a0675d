import random

import pytest

from ralph_loop.core import scores
from ralph_loop.verify.metric import in_turn


def trial(dice, gain, noise):
    """Returns whether a change is kept, and the runs spent on it."""
    best = scores.score_of([noise(dice) for _ in range(scores.START_RUNS)])
    values = {"new": [], "old": []}
    for which in in_turn("new", "old"):
        values[which].append(noise(dice) * (1 - gain if which == "new" else 1))
        if (better := scores.is_better(*values.values(), best, -1)) is not None:
            return better, sum(map(len, values.values()))
    raise AssertionError("no decision")


NOISES = {
    "normal": lambda dice: dice.gauss(100, 2),
    "uniform": lambda dice: dice.uniform(0, 100),
    "skewed": lambda dice: 100 + dice.expovariate(0.2),
    "whole numbers": lambda dice: dice.randint(98, 102),
    "rounded": lambda dice: 99 if dice.random() < 0.25 else 100,
}


@pytest.mark.parametrize("noise", NOISES)
def test_few_idle_changes_are_kept(noise):
    dice = random.Random(1)
    assert sum(trial(dice, 0, NOISES[noise])[0] for _ in range(1000)) <= 35


def test_real_gains_are_kept():
    dice = random.Random(1)
    assert sum(trial(dice, 0.1, NOISES["normal"])[0] for _ in range(1000)) >= 980


@pytest.mark.parametrize(
    ("gain", "expected"), [(0.001, (True, 3)), (0, (False, 1)), (-1, (False, 1))]
)
def test_a_steady_score_costs_few_runs(gain, expected):
    assert trial(None, gain, lambda dice: 80) == expected


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("3 runs, mean 41.5ms\n", 41.5),
        ("ops/s: 1,234,567", 1234567),
        ("sizes 10,20", 20),
        ("loss=-2.5e-3", -0.0025),
        ("run-7", 7),
        ("took .25 s.", 0.25),
        ("12 files; score: NaN", None),
        ("1e999", None),
        ("no number", None),
    ],
)
def test_the_last_number(output, number):
    assert scores.last_number(output) == number
