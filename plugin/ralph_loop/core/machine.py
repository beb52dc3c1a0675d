"""The transition function: every decision on whether a loop goes on or ends starts here."""

from ralph_loop.core import claims, promise, retries, stages, user_commands
from ralph_loop.core.effects import Announce, NoticeKind, Prompt
from ralph_loop.core.events import (
    Event,
    Failed,
    Interrupted,
    Judged,
    Landed,
    Moved,
    Order,
    Overflowed,
    Report,
    Resumed,
    Spent,
    StageReport,
    Started,
    StepLost,
    TimePassed,
    TurnEnded,
    Waited,
)
from ralph_loop.core.state import Ending, Loop, Now, Phase, Usage
from ralph_loop.core.text import clip
from ralph_loop.core.transitions import (
    Step,
    advance,
    announce,
    begin_iteration,
    end,
    go_on,
    see,
    work,
)

MAX_OVERFLOWS = 3

# These keep the state, and so each turn's cost, the same size however long the loop runs.
KEPT_BILLS = 16
KEPT_REPLIES = 3
REPLY_CHARS = 6000


def step(loop: Loop, event: Event, now: Now) -> Step:
    """Returns the loop after `event` and what to do next. A late or repeated event does nothing."""
    if loop.final:
        return loop, []
    # Nobody knows how long a deserted loop went on after its last step.
    deserted = isinstance(event, Interrupted) and event.ending is Ending.DRIVER_DIED
    ran = loop.running and loop.iteration and not deserted
    seconds = loop.seconds + (max(0, now.awake - loop.seconds_as_of) if ran else 0)
    return _take(loop._replace(seconds=seconds, seconds_as_of=now.awake), event, now) or (loop, [])


def _take(loop: Loop, event: Event, now: Now) -> Step | None:
    match event:
        case _ if isinstance(event, Order):
            return user_commands.take(loop, event)
        case Landed() if stages.is_landing(loop):
            return stages.take_landing(loop, event, now)
        case Started() if loop.running and not loop.iteration:
            loop = loop._replace(started=now.wall, iteration=1, iteration_started=now.wall)
            loop = advance(see(loop, loop.start_tree), Phase.WORKING)
            return loop, [Announce(NoticeKind.STARTED), Prompt(briefing=True)]
        case Resumed() if loop.resumable and event.ticket == loop.ticket:
            return _resume(loop, event, now)
        case Spent() if event.bill not in loop.bills:
            return _pay(loop, event)
        case TimePassed() if loop.running and 0 < loop.settings.max_time <= loop.seconds:
            return end(loop, Ending.MAX_TIME, halt=True)
        case _ if isinstance(event, Report) and loop.running and event.ticket == loop.ticket:
            return _take_report(loop, event, now)
    return None


def _take_report(loop: Loop, event: Report, now: Now) -> Step | None:
    match loop.phase, event:
        case _, Interrupted():
            return end(loop, event.ending, event.detail)
        case _ if loop.waiting_until:
            return _next_step(loop, now) if isinstance(event, Waited) else None
        case _ if isinstance(event, StageReport):
            return stages.take_report(loop, event, now)
        case _, StepLost():
            return _next_step(loop._replace(last_turn=event.last_turn), now)
        case _, Failed():
            return retries.take_failure(
                loop._replace(last_turn=event.last_turn), event.failure, now
            )
        case Phase.WORKING, TurnEnded() if event.turn != loop.last_turn:
            return _read_turn(loop, event, now)
        case Phase.WORKING, Moved() if event.conversation != loop.owner.conversation:
            owner = loop.owner._replace(conversation=event.conversation)
            return loop._replace(owner=owner, context_tokens=0, spent_in_conversation=Usage()), []
        case Phase.WORKING, Overflowed() if loop.overflows + 1 < MAX_OVERFLOWS:
            return advance(loop, Phase.WORKING)._replace(overflows=loop.overflows + 1), []
        case Phase.WORKING, Overflowed():
            detail = f"The context overflowed {MAX_OVERFLOWS} times in one turn."
            return end(loop, Ending.INTERRUPTED, detail, halt=True)
        case Phase.VERIFYING, Judged() if event.finding.verifier == loop.next_verifier:
            return claims.take_judgement(loop, event, now)
    return None


def _next_step(loop: Loop, now: Now) -> Step:
    """Takes the loop up from its phase, after a wait, a lost step or a stop."""
    if loop.phase is Phase.VERIFYING:
        return claims.verify(loop, now)
    if limit := loop.limit_reached:
        return end(loop, limit)
    if loop.phase is Phase.WORKING:
        return work(loop)
    return begin_iteration(loop, now, briefing=True)


def _read_turn(loop: Loop, turn: TurnEnded, now: Now) -> Step:
    sent = [loop.task, *(note.text for note in loop.notes)]
    reading = promise.read(turn.reply, loop.settings.completion_promise, promise.BLOCKED, sent)
    if loop.task_id and not reading.yes:  # the word that older backlog prompts teach
        reading = reading._replace(
            yes=promise.read(turn.reply, "COMPLETE", promise.BLOCKED, sent).yes
        )
    loop = see(loop, turn.tree)._replace(
        phase=Phase.BETWEEN_TURNS,
        last_turn=turn.turn,
        replies=(*loop.replies, turn.reply[-REPLY_CHARS:])[-KEPT_REPLIES:],
        misplaced_promise=reading.mentioned and not reading.yes,
        context_tokens=turn.context_tokens,
        stalled_turns=loop.stalled_turns + 1 if turn.tree in loop.seen_trees else 0,
        overflows=0,
        failed_attempts=0,
        limit_waits=0,
        findings=(),
        asked_twice=False,
    )
    if loop.interval:
        stop = promise.says_stop(turn.reply, sent) and not loop.unheard
        return end(loop, Ending.DONE) if stop else retries.await_next_run(loop, now)
    if reading.no and not loop.unheard:
        return end(loop, Ending.BLOCKED, clip(reading.rest, REPLY_CHARS))
    return claims.verify(loop, now) if reading.yes else go_on(loop, now)


def _pay(loop: Loop, event: Spent) -> Step:
    loop = loop._replace(
        spent=loop.spent.plus(event.usage), bills=(*loop.bills, event.bill)[-KEPT_BILLS:]
    )
    if loop.phase is Phase.WORKING:
        loop = loop._replace(spent_in_conversation=loop.spent_in_conversation.plus(event.usage))
    # A reply that is already paid for is still read: it may hold the claim.
    if loop.running and event.more_to_come and (limit := loop.limit_reached):
        return end(loop, limit, halt=True)
    return loop, []


def _resume(stopped: Loop, event: Resumed, now: Now) -> Step | None:
    same_conversation = event.owner.conversation == stopped.owner.conversation
    loop = see(stopped, event.tree)._replace(
        owner=event.owner,
        settings=event.settings,
        verifiers=event.verifiers,
        has_oracle=event.has_oracle,
        last_turn=event.last_turn,
        ending=None,
        ending_detail="",
        stalled_turns=0,
        overflows=0,
        failed_attempts=0,
        limit_waits=0,
        rejections=0,
        approved=stopped.approved
        if stopped.settings.ultrawork == event.settings.ultrawork
        else None,
        findings=(),
        asked_twice=False,
        spent_in_conversation=stopped.spent_in_conversation if same_conversation else Usage(),
    )
    return None if loop.limit_reached else announce(NoticeKind.RESUMED, _next_step(loop, now))
