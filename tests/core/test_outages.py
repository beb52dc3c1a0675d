"""Limits, bad logins and errors in any order, with a clock that moves on."""

import random

import pytest

from ralph_loop.core import events, fallback
from ralph_loop.core.effects import Prompt, Verify
from ralph_loop.core.loop import Loop
from ralph_loop.core.machine import step
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import HEADLESS, ORACLE, Failure, FailureKind, Finding, Now, Verdict
from ralph_loop.store.codec import decode, encode
from tests.support.loops import new_loop
from tests.support.model import DONE


def answer(dice, loop, effect, now):
    kind = dice.choice([None] * 6 + [FailureKind.USAGE_LIMIT] * 3 + list(FailureKind))
    failure = kind and Failure(kind, "No", dice.choice([0, now + 50, now + 5000]))
    if isinstance(effect, Prompt):
        turn = events.TurnEnded(loop.ticket, str(now), dice.choice([DONE, "On it"]), str(now))
        return events.Failed(loop.ticket, failure, "") if failure else turn
    if kind is FailureKind.USAGE_LIMIT:
        return events.Failed(loop.ticket, failure, "")
    if kind is FailureKind.FATAL:
        return events.OracleUnavailable(loop.ticket, "No")
    return events.Judged(loop.ticket, Finding(ORACLE, Verdict.FAILED), loop.progress.current)


@pytest.mark.parametrize("oracle", [None, "c", "d"])
def test_the_first_free_agent_is_always_the_one_that_is_called(oracle):
    stood_in = 0
    for dice in map(random.Random, range(150)):
        options = {"agent": "a", "fallback": ("b:small", "c"), "strategy": Strategy.CONTINUE}
        loop = new_loop((), ultrawork=True, oracle=oracle, max_iterations=12, **options)
        loop = loop._replace(owner=loop.owner._replace(host=HEADLESS))
        now, turns, last_worker = 0, 0, None
        loop, effects = step(loop, events.Started(), Now(now, now))
        while loop.running:
            assert (decode(Loop, encode(loop), "loop"), loop.iteration <= turns + 1) == (loop, True)
            if loop.waiting:
                now, event = loop.waiting.until.wall, events.Waited(loop.ticket)
            else:
                judges, out = (
                    isinstance(effects[-1], Verify),
                    {x.choice for x in loop.fallback.outages},
                )
                order = [fallback.first_choice(loop, judges), ("b", "small"), ("c", None)]
                used = fallback.in_use(loop, judges)
                assert used == next((each for each in order if each not in out), used)
                assert judges or last_worker in (None, used) or effects[-1].fresh
                last_worker, stood_in = (
                    last_worker if judges else used,
                    stood_in + (used != order[0]),
                )
                now += dice.randint(1, 60)
                event = answer(dice, loop, effects[-1], now)
            turns += isinstance(event, events.TurnEnded)
            loop, effects = step(loop, event, Now(now, now))
    assert stood_in > 100
