"""The transition function: every decision on whether a loop goes on or ends starts here."""

from ralph_loop.core import (
    claims,
    events,
    fallback,
    promise,
    retries,
    scoring,
    stages,
    transitions,
    user_commands,
    verdicts,
)
from ralph_loop.core.effects import Announce, NoticeKind, Prompt
from ralph_loop.core.loop import Loop, Retries
from ralph_loop.core.spending import Share
from ralph_loop.core.state import TOOL_CHARS, Ending, Failure, FailureKind, Now, Phase, Usage
from ralph_loop.core.text import clip, headline
from ralph_loop.core.transitions import Step, end

MAX_OVERFLOWS = 3

# These keep the state, and so each turn's cost, the same size however long the loop runs.
KEPT_BILLS = 16
KEPT_REPLIES = 3
KEPT_DENIALS = 20
REPLY_CHARS = 6000


def step(loop: Loop, event: events.Event, now: Now) -> Step:
    """Returns the loop after `event` and what to do next. A late or repeated event does nothing."""
    if loop.final:
        return loop, []
    # Nobody knows how long such a loop went on after its last step.
    unseen = isinstance(event, events.Interrupted) and (
        event.noticed_late or event.ending is Ending.DRIVER_DIED
    )
    taken = _on_event(fallback.as_of(timed(loop, now, not unseen), now), event, now)
    return _with_switch_announced(loop, taken) if taken else (loop, [])


def _with_switch_announced(before: Loop, taken: Step) -> Step:
    loop, effects = taken
    same = loop.fallback._replace(outages=()) == before.fallback._replace(outages=())
    if same or not (before.running and effects):
        return taken
    return loop, [*effects[:-1], Announce(NoticeKind.SWITCHED), effects[-1]]


def timed(loop: Loop, now: Now, worked: bool = True) -> Loop:
    """Brings the loop's clock up to `now`."""
    ran = worked and loop.running and loop.iteration
    seconds = loop.spent.seconds + (max(0, now.awake - loop.spent.as_of) if ran else 0)
    return loop._replace(spent=loop.spent._replace(seconds=seconds, as_of=now.awake))


def _on_event(loop: Loop, event: events.Event, now: Now) -> Step | None:
    out_of_time = 0 < loop.settings.max_time <= loop.spent.seconds
    match event:
        case _ if isinstance(event, events.UserCommand):
            return user_commands.on_command(loop, event)
        case events.Landed() if stages.is_landing(loop):
            return stages.on_landed(loop, event, now)
        case events.Started() if loop.running and not loop.iteration:
            return _start(loop, now)
        case events.Resumed() if loop.resumable and event.ticket == loop.ticket:
            return _resume(loop, event, now)
        case events.Spent() if event.bill not in loop.spent.bills:
            return _add_spending(loop, event)
        case events.Denied() if event.tools:
            tools = [*loop.denied, *(headline(tool, TOOL_CHARS) for tool in event.tools)]
            return loop._replace(denied=tuple(dict.fromkeys(tools))[:KEPT_DENIALS]), []
        case events.TimePassed() if loop.running and out_of_time:
            return end(loop, Ending.MAX_TIME, halt=True)
        case _ if isinstance(event, events.Report) and loop.running and event.ticket == loop.ticket:
            return _on_report(loop, event, now)
    return None


def _on_report(loop: Loop, event: events.Report, now: Now) -> Step | None:
    match loop.phase, event:
        case _, events.Interrupted():
            return end(loop, event.ending, event.detail)
        case _ if loop.waiting:
            return _continue(loop, now) if isinstance(event, events.Waited) else None
        case _ if isinstance(event, events.StageReport):
            return stages.on_report(loop, event, now)
        case _, events.StepLost():
            return _continue(_with_last_turn(loop, event.last_turn), now)
        case _, events.Failed():
            loop, failure = _with_last_turn(loop, event.last_turn), event.failure
            switched = retries.fall_back(loop, failure, now, _continue)
            return switched or retries.on_failure(loop, failure, now)
        case Phase.VERIFYING, events.OracleUnavailable():
            failure = Failure(FailureKind.FATAL, event.detail)
            switched = retries.fall_back(loop, failure, now, _continue)
            if loop.settings.metric and not switched:
                return end(loop, Ending.NO_VERDICT, f"oracle: {event.detail}")
            return switched or claims.on_report(loop, event, now)
        case Phase.VERIFYING, _ if loop.settings.metric:
            return scoring.on_report(loop, event, now)
        case Phase.VERIFYING, _:
            return claims.on_report(loop, event, now)
        case Phase.WORKING, _:
            return _on_turn_report(loop, event, now)
    return None


def _on_turn_report(loop: Loop, event: events.Report, now: Now) -> Step | None:
    match event:
        case events.PermissionAsked():
            return _on_dialog(loop, headline(event.tool, TOOL_CHARS))
        case events.BaselineTaken() if verdicts.stops_the_start(loop, event):
            return end(loop, Ending.FAILED, event.stopped_by_sandbox)
        case events.BaselineTaken():
            loop = loop._replace(baseline=event.failures)
            if event.score:
                loop = loop._replace(scores=loop.scores.with_best(event.score))
            if scoring.is_at_target(loop, event.score) and not (event.failures or loop.reopened):
                return end(loop, Ending.DONE)
            return transitions.work_after(NoticeKind.BASELINE, loop)
        case events.TurnEnded() if event.turn != loop.dialogue.last_turn:
            return _read_turn(_with_turn(loop, event), event.reply, now)
        case events.Moved() if event.conversation != loop.owner.conversation:
            return loop._replace(
                owner=loop.owner._replace(conversation=event.conversation),
                dialogue=loop.dialogue._replace(context_tokens=0),
                spent=loop.spent._replace(in_conversation=Usage()),
            ), []
        case events.Overflowed() if loop.retries.overflows + 1 < MAX_OVERFLOWS:
            counts = loop.retries._replace(overflows=loop.retries.overflows + 1)
            return transitions.advance(loop, Phase.WORKING)._replace(retries=counts), []
        case events.Overflowed():
            detail = f"The context overflowed {MAX_OVERFLOWS} times in one turn."
            return end(loop, Ending.INTERRUPTED, detail, halt=True)
    return None


def _start(loop: Loop, now: Now) -> Step:
    loop = loop._replace(started=now.wall, iteration=1, iteration_started=now.wall)
    loop, effects = transitions.work(transitions.with_files(loop, loop.progress.start))
    # The first turn stays in the conversation that the loop was started in.
    effects = [Prompt(briefing=True) if isinstance(each, Prompt) else each for each in effects]
    return transitions.announce(NoticeKind.STARTED, (loop, effects))


def _continue(loop: Loop, now: Now) -> Step:
    """Continues from the loop's phase, after a wait, a lost step or a stop."""
    if loop.phase is Phase.VERIFYING:
        return (scoring.judge if loop.settings.metric else claims.verify)(loop, now)
    if limit := loop.limit_reached:
        return end(loop, limit)
    if loop.phase is Phase.WORKING:
        return transitions.work(loop)
    return transitions.begin_iteration(loop, now, briefing=True)


def _on_dialog(loop: Loop, tool: str) -> Step | None:
    if tool == loop.asking:
        return None
    changed: Step = loop._replace(asking=tool), []
    return transitions.announce(NoticeKind.PERMISSION, changed) if tool else changed


def _with_last_turn(loop: Loop, turn: str) -> Loop:
    return loop._replace(dialogue=loop.dialogue._replace(last_turn=turn))


def _with_turn(loop: Loop, turn: events.TurnEnded) -> Loop:
    progress, dialogue = loop.progress, loop.dialogue
    # With a metric, only a turn that is kept is progress.
    idle = turn.fingerprint in progress.seen or loop.settings.metric
    stalled = progress.stalled_turns + 1 if idle else 0
    replies = (*dialogue.replies, turn.reply[-REPLY_CHARS:])[-KEPT_REPLIES:]
    loop = loop._replace(
        phase=Phase.BETWEEN_TURNS,
        asking="",
        dialogue=dialogue._replace(
            last_turn=turn.turn, replies=replies, context_tokens=turn.context_tokens
        ),
        progress=progress._replace(stalled_turns=stalled),
        retries=Retries(failed_runs=loop.retries.failed_runs),
        verification=loop.verification.for_new_claim(),
    )
    return transitions.with_files(loop, turn.fingerprint)


def _read_turn(loop: Loop, reply: str, now: Now) -> Step:
    sent, unheard = [loop.task, *(note.text for note in loop.dialogue.notes)], loop.dialogue.unheard
    if loop.interval:
        stop = promise.says_stop(reply, sent) and not unheard
        return end(loop, Ending.DONE) if stop else retries.wait_for_next_run(loop, now)
    untouched = loop.may_be_talk and loop.progress.current == loop.progress.start and not unheard
    if untouched and promise.read(reply, promise.NO_TASK, promise.BLOCKED, sent).yes:
        return end(loop, Ending.CANCELLED, "The agent took the prompt for talk about the keyword.")
    reading = promise.read(reply, loop.settings.completion_promise, promise.BLOCKED, sent)
    claimed = reading.yes
    if loop.backlog.id and not claimed:  # Other tools' backlog prompts teach this word.
        claimed = promise.read(reply, "COMPLETE", promise.BLOCKED, sent).yes
    misplaced = reading.mentioned and not claimed
    loop = loop._replace(dialogue=loop.dialogue._replace(misplaced_promise=misplaced))
    if reading.no and not unheard:
        return end(loop, Ending.BLOCKED, clip(reading.rest, REPLY_CHARS))
    if loop.settings.metric:
        return scoring.judge(loop, now)
    if not claimed:
        return transitions.next_turn(loop, now)
    return claims.verify(loop._replace(backlog=loop.backlog._replace(follow_up=None)), now)


def _add_spending(loop: Loop, event: events.Spent) -> Step:
    share = Share(event.usage, loop.phase is Phase.VERIFYING, event.agent, event.call)
    spent = loop.spent.plus(share).with_rates(event.rates)
    spent = spent._replace(bills=(*spent.bills, event.bill)[-KEPT_BILLS:])
    if loop.phase is Phase.WORKING:
        spent = spent._replace(in_conversation=spent.in_conversation.plus(event.usage))
    loop = loop._replace(spent=spent)
    so_far = loop._replace(spent=spent.excused()) if event.call else loop
    # A reply that is already paid for is still read, since it may hold the claim.
    if loop.running and event.more_to_come and (limit := so_far.limit_reached):
        return end(loop, limit, halt=True)
    return loop, []


def _resume(stopped: Loop, event: events.Resumed, now: Now) -> Step | None:
    stopped = claims.reopened(stopped, event.settings)
    verification, spent = stopped.verification.for_new_claim()._replace(rejections=0), stopped.spent
    if stopped.settings.ultrawork != event.settings.ultrawork:  # The oracle's question differs.
        verification = verification._replace(approved=None)
    if event.owner.conversation != stopped.owner.conversation:
        spent = spent._replace(in_conversation=Usage())
    loop = transitions.with_files(_with_last_turn(stopped, event.last_turn), event.fingerprint)
    loop = transitions.with_stall_reset(loop)._replace(
        owner=event.owner,
        settings=event.settings,
        verifiers=event.verifiers,
        has_oracle=event.has_oracle,
        oracle_problem="",
        check_subfolder=event.check_subfolder,
        ending=None,
        ending_detail="",
        retries=Retries(failed_runs=stopped.retries.failed_runs),
        verification=verification,
        scores=event.scores or stopped.scores,
        spent=spent.with_rates(event.rates).excused(),
    )
    if loop.limit_reached:
        return None
    if loop.settings.metric:
        loop = scoring.after_stop(loop)
        same_task = stopped.settings.check == loop.settings.check and not loop.dialogue.unheard
        if same_task and loop.scores.kept and scoring.is_at_target(loop, loop.scores.best):
            return end(loop, Ending.DONE)
    return transitions.announce(NoticeKind.RESUMED, _continue(fallback.forgotten(loop), now))
