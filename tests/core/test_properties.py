"""Whatever happens, in whatever order, late or twice."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_loop.core import events
from ralph_loop.core.effects import Announce, NoticeKind, Prompt, Verify
from ralph_loop.core.loop import Loop
from ralph_loop.core.machine import step
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import (
    ORACLE,
    Ending,
    Failure,
    FailureKind,
    Finding,
    Note,
    Now,
    Usage,
    Verdict,
)
from ralph_loop.store.codec import decode, encode
from tests.support.loops import OWNER, new_loop
from tests.support.model import BLOCKED, DONE, VERIFIED

REPLIES = [DONE, DONE, DONE, "Working.", f"Not {DONE}", VERIFIED, BLOCKED]
VERDICTS = [*Verdict, Verdict.PASSED, Verdict.PASSED]


def any_event(random, loop, number):
    ticket = loop.ticket - random.choice([0, 0, 0, 0, 1, 2])
    tree = random.choice(
        [
            loop.progress.current,
            loop.progress.current,
            loop.progress.current,
            "start",
            "a",
            f"new {number}",
        ]
    )
    verifier = random.choice([loop.next_verifier or ORACLE] * 4 + ["lint", ORACLE])
    raised = loop.settings._replace(max_iterations=loop.settings.max_iterations + number % 2)
    weighted = {
        12: [
            events.TurnEnded(ticket, f"turn {number}", random.choice(REPLIES), tree),
            events.Judged(ticket, Finding(verifier, random.choice(VERDICTS)), tree),
        ],
        4: [events.Resumed(ticket, OWNER, raised, loop.verifiers, tree, loop.dialogue.last_turn)],
        2: [
            events.UserSpoke(Note(f"note {number}", "More"), {}),
            events.Said(Note(f"note {number}", "More", said=True)),
            events.PauseAsked(),
            events.Interrupted(ticket, "Esc"),
            events.StepLost(ticket, loop.dialogue.last_turn),
            events.Overflowed(ticket),
            events.Failed(
                ticket, Failure(random.choice(list(FailureKind)), "Error"), loop.dialogue.last_turn
            ),
            events.Waited(ticket),
            events.Waited(loop.ticket),
            events.Spent(f"bill {number}", Usage(100), more_to_come=random.random() < 0.5),
            events.Moved(ticket, f"conversation {number}"),
        ],
        1: [events.Cancelled(), events.Started()],
    }
    return random.choice([e for weight, some in weighted.items() for e in some * weight])


@st.composite
def histories(draw):
    """Lists of (loop before, event, loop after, effects)."""
    random = draw(st.randoms(use_true_random=True))
    loop = new_loop(
        random.choice([(), ("lint",)]),
        ultrawork=random.random() < 0.7,
        max_iterations=random.randint(1, 6),
        stall_limit=random.randint(0, 3),
        max_rejections=random.randint(1, 3),
        max_tokens=random.choice([0, 0, 200]),
        strategy=random.choice(list(Strategy)),
    )
    history = []
    for number in range(60):
        event = any_event(random, loop, number) if number else events.Started()
        after, effects = step(loop, event, Now(number, number))
        history.append((loop, event, after, effects))
        if loop.final and random.random() < 0.2:
            break
        loop = after
    return history


def for_any_history(test):
    return settings(max_examples=300)(given(history=histories())(test))


@for_any_history
def test_never_done_without_the_evidence(history):
    claimed, doubted, passed = False, False, set()
    for before, event, after, _ in history:
        if after == before:
            continue
        if isinstance(event, events.TurnEnded):
            claimed, passed = event.reply == DONE, set()
        elif isinstance(event, events.UserSpoke | events.Said):
            claimed = False
        elif isinstance(event, events.Resumed):
            passed = set()
        elif isinstance(event, events.Judged):
            name, retried = event.finding.verifier, before.verification.asked_again
            may_write = name != ORACLE and name in retried
            if event.fingerprint != before.progress.current and not may_write:
                passed = set()
            elif event.finding.verdict is Verdict.PASSED:
                passed.add(event.finding.verifier)
            elif (
                event.finding.verdict in (Verdict.DOUBTFUL, Verdict.UNPROVEN)
                and event.finding.verifier != ORACLE
            ):
                passed.add(event.finding.verifier)
                doubted = True
        doubted = doubted and bool(passed)
        if after.ending is Ending.DONE:
            assert claimed
            assert passed >= {*after.verifiers, *[ORACLE] * doubted}


@for_any_history
def test_never_done_before_the_agent_has_heard_a_say(history):
    unheard = False
    for before, event, after, effects in history:
        unheard = unheard or (isinstance(event, events.Said) and after != before)
        unheard = unheard and not any(type(effect) is Prompt for effect in effects)
        assert not (unheard and after.ending is Ending.DONE)


@for_any_history
def test_no_iteration_begins_once_a_pause_is_asked_for(history):
    for before, _, after, _ in history:
        assert not before.pausing or after.iteration == before.iteration


@for_any_history
def test_never_past_the_cap(history):
    for before, _, after, effects in history:
        assert before.iteration <= after.iteration <= before.iteration + 1
        assert after.iteration <= after.settings.max_iterations
        assert after.iteration == before.iteration or any(type(e) is Prompt for e in effects)


@for_any_history
def test_no_model_is_called_past_the_budget(history):
    for _, _, after, effects in history:
        if 0 < after.settings.max_tokens <= after.spent.usage.tokens:
            assert not any(type(effect) is Prompt or effect == Verify(ORACLE) for effect in effects)


@for_any_history
def test_nothing_after_a_cancel(history):
    cancelled = False
    for before, event, after, effects in history:
        assert not cancelled or (after, effects) == (before, [])
        cancelled = cancelled or isinstance(event, events.Cancelled)
        assert not cancelled or after.final


@for_any_history
def test_a_repeated_event_changes_nothing(history):
    for _, event, after, _ in history:
        assert step(after, event, Now(99, 99)) == (after, [])


@for_any_history
def test_no_ending_is_silent_and_only_resume_undoes_one(history):
    for before, event, after, effects in history:
        if before.running and not after.running:
            assert Announce(NoticeKind.ENDED) in effects
        if after.running and not before.running:
            assert isinstance(event, events.Resumed)


@given(histories())
def test_every_state_survives_being_stored(history):
    for _, _, loop, _ in history[::6]:
        assert decode(Loop, json.loads(json.dumps(encode(loop))), "loop") == loop
