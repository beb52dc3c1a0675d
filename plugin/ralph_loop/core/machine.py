"""The transition function: every decision on whether a loop goes on or ends."""

from ralph_loop.core import promise
from ralph_loop.core.effects import Announce, Effect, Halt, News, Prompt, Verify
from ralph_loop.core.events import (
    Cancelled,
    Event,
    Interrupted,
    Judged,
    Moved,
    Overflowed,
    Report,
    Resumed,
    Started,
    StepLost,
    TurnEnded,
    UserSpoke,
)
from ralph_loop.core.options import Strategy
from ralph_loop.core.state import ORACLE, Ending, Finding, Loop, Phase, Rejection, Verdict
from ralph_loop.core.text import clip

MAX_OVERFLOWS = 3

# These keep the state, and so each turn's cost, the same size however long the loop runs.
KEPT_TREES = 1000
KEPT_REJECTIONS = 20
KEPT_REPLIES = 3
REPLY_CHARS = 6000
NOTES_CHARS = 200_000

Step = tuple[Loop, list[Effect]]


def step(loop: Loop, event: Event, now: float) -> Step:
    """Returns the loop after `event` and what to do next. A late or repeated event does nothing."""
    match event:
        case _ if loop.final:
            pass
        case Cancelled():
            return _end(loop, Ending.CANCELLED, halt=loop.running)
        case Started() if loop.running and not loop.iteration:
            loop = _see(loop._replace(started=now, iteration=1), loop.start_tree)
            return _then(_work(loop, Prompt(briefing=True)), News.STARTED)
        case UserSpoke():
            return _listen(loop, event)
        case Resumed() if loop.resumable and event.ticket == loop.ticket:
            return _resume(loop, event)
        case _ if isinstance(event, Report) and loop.running and event.ticket == loop.ticket:
            return _take_report(loop, event)
    return loop, []


def _take_report(loop: Loop, event: Report) -> Step:
    match loop.phase, event:
        case _, Interrupted():
            return _end(loop, event.ending, event.detail)
        case Phase.WORKING, TurnEnded() if event.turn != loop.last_turn:
            return _read_turn(loop, event)
        case Phase.WORKING, Moved():
            return loop._replace(owner=loop.owner._replace(conversation=event.conversation)), []
        case Phase.WORKING, StepLost():
            return _work(loop._replace(last_turn=event.last_turn), Prompt(briefing=True))
        case Phase.WORKING, Overflowed() if loop.overflows + 1 < MAX_OVERFLOWS:
            return _advance(loop, Phase.WORKING)._replace(overflows=loop.overflows + 1), []
        case Phase.WORKING, Overflowed():
            detail = f"The context overflowed {MAX_OVERFLOWS} times in one turn."
            return _end(loop, Ending.INTERRUPTED, detail, halt=True)
        case Phase.VERIFYING, StepLost():
            return _verify(loop)
        case Phase.VERIFYING, Judged() if event.finding.verifier == loop.next_verifier:
            return _take_judgement(loop, event)
    return loop, []


def _read_turn(loop: Loop, turn: TurnEnded) -> Step:
    sent = [loop.task, *(note.text for note in loop.notes)]
    reading = promise.read(turn.reply, loop.settings.completion_promise, promise.BLOCKED, sent)
    loop = _see(loop, turn.tree)._replace(
        phase=Phase.BETWEEN_TURNS,
        last_turn=turn.turn,
        replies=(*loop.replies, turn.reply[-REPLY_CHARS:])[-KEPT_REPLIES:],
        misplaced_promise=reading.mentioned and not reading.yes,
        stalled_turns=loop.stalled_turns + 1 if turn.tree in loop.seen_trees else 0,
        overflows=0,
        findings=(),
        asked_twice=False,
    )
    if reading.no:
        return _end(loop, Ending.BLOCKED, clip(reading.rest, REPLY_CHARS))
    return _verify(loop) if reading.yes else _next_turn(loop)


def _next_turn(loop: Loop) -> Step:
    settings = loop.settings
    loop = loop._replace(phase=Phase.BETWEEN_TURNS)
    if loop.rejections >= settings.max_rejections:
        return _end(loop, Ending.REJECTED, loop.last_failure.detail if loop.last_failure else "")
    if loop.iteration >= settings.max_iterations:
        return _end(loop, Ending.MAX_ITERATIONS)
    if 0 < settings.stall_limit <= loop.stalled_turns:
        return _end(loop, Ending.STALLED)
    fresh = settings.strategy is Strategy.RESET
    loop = loop._replace(iteration=loop.iteration + 1)
    return _then(_work(loop, Prompt(briefing=fresh, fresh=fresh)), News.ITERATION)


def _verify(loop: Loop) -> Step:
    verifier = loop.next_verifier
    if verifier is None:
        return _end(loop, Ending.DONE)
    # With no file changed, the work is the reply itself, and that is new each time.
    if verifier == ORACLE and loop.tree != loop.start_tree:
        for earlier in loop.rejected:
            if earlier.tree == loop.tree:
                return _send_back(loop, Finding(ORACLE, Verdict.FAILED, earlier.reasons))
    return _advance(loop, Phase.VERIFYING), [Announce(News.VERIFYING), Verify(verifier)]


def _take_judgement(loop: Loop, event: Judged) -> Step:
    finding = event.finding
    if finding.verifier == ORACLE and event.tree != loop.tree:
        finding = Finding(ORACLE, Verdict.UNCLEAR, "The files changed while it was reading them.")
        loop = loop._replace(findings=())
    loop = _see(loop, event.tree)
    match finding.verdict:
        case Verdict.PASSED:
            return _verify(loop._replace(findings=(*loop.findings, finding)))
        case Verdict.FAILED:
            return _send_back(loop, finding)
        case _ if loop.asked_twice:
            return _end(loop, Ending.NO_VERDICT, f"{finding.verifier}: {finding.detail}")
        case _:
            return _verify(loop._replace(asked_twice=True))


def _send_back(loop: Loop, finding: Finding) -> Step:
    loop = loop._replace(findings=(*loop.findings, finding), last_failure=finding)
    if finding.verifier == ORACLE:
        others = [earlier for earlier in loop.rejected if earlier.tree != loop.tree]
        rejected = (*others, Rejection(loop.tree, finding.detail))[-KEPT_REJECTIONS:]
        loop = loop._replace(rejections=loop.rejections + 1, rejected=rejected)
    return _next_turn(loop)


def _listen(loop: Loop, event: UserSpoke) -> Step:
    if any(note.id == event.note.id for note in loop.notes):
        return loop, []
    notes = [*loop.notes, event.note._replace(text=clip(event.note.text, NOTES_CHARS // 2))]
    while sum(len(note.text) for note in notes) > NOTES_CHARS:
        del notes[0]
    owner = loop.owner._replace(details=loop.owner.details | event.details)
    loop = loop._replace(notes=tuple(notes), owner=owner, rejected=())
    if loop.phase is Phase.VERIFYING:
        # The claim was about a task that has just changed. The answer to the user reopens the turn.
        loop = _advance(loop._replace(findings=()), Phase.WORKING)
    return loop, []


def _resume(stopped: Loop, event: Resumed) -> Step:
    if stopped.next_iteration > event.settings.max_iterations:
        return stopped, []
    loop = _see(stopped, event.tree)._replace(
        owner=event.owner,
        settings=event.settings,
        verifiers=event.verifiers,
        last_turn=event.last_turn,
        iteration=stopped.next_iteration,
        ending=None,
        ending_detail="",
        stalled_turns=0,
        overflows=0,
        rejections=0,
        asked_twice=False,
    )
    if stopped.phase is Phase.VERIFYING:
        loop, effects = _verify(loop._replace(findings=()))
        return loop, [Announce(News.RESUMED), *effects]
    fresh = loop.settings.strategy is Strategy.RESET
    return _then(_work(loop, Prompt(briefing=True, fresh=fresh)), News.RESUMED)


def _see(loop: Loop, tree: str) -> Loop:
    seen = loop.seen_trees if tree in loop.seen_trees else (*loop.seen_trees, tree)[-KEPT_TREES:]
    return loop._replace(tree=tree, seen_trees=seen)


def _advance(loop: Loop, phase: Phase) -> Loop:
    return loop._replace(phase=phase, ticket=loop.ticket + 1)


def _work(loop: Loop, prompt: Prompt) -> Step:
    return _advance(loop, Phase.WORKING), [prompt]


def _then(taken: Step, news: News) -> Step:
    loop, effects = taken
    return loop, [Announce(news), *effects]


def _end(loop: Loop, ending: Ending, detail: str = "", halt: bool = False) -> Step:
    loop = _advance(loop, loop.phase)._replace(ending=ending, ending_detail=detail)
    return loop, [Halt(), Announce(News.ENDED)] if halt else [Announce(News.ENDED)]
