"""The transitions on the results of a backlog task's stages."""

from ralph_loop.core import claims, events, transitions
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.loop import Loop, Retries
from ralph_loop.core.state import Ending, Now, Phase, Stage, StageResult
from ralph_loop.core.transitions import Step, end, with_files

FIX_TURNS = 3
INHERITED = "This work was finished by an earlier run."

_IF_NEVER_FIXED = {
    Stage.COMMIT: Ending.NOT_COMMITTED,
    Stage.CI: Ending.HELD,
    Stage.MERGE: Ending.NOT_COMMITTED,
}


def on_report(loop: Loop, event: events.StageReport, now: Now) -> Step | None:
    state = loop.verification
    match loop.phase, event:
        case Phase.WORKING, events.Planned():
            loop = loop._replace(backlog=loop.backlog._replace(plan=event.plan), retries=Retries())
            return transitions.work_after(NoticeKind.PLANNED, loop)
        case Phase.WORKING, events.Inherited():
            loop = loop._replace(dialogue=loop.dialogue._replace(replies=(INHERITED,)))
            return claims.verify(with_files(loop, event.fingerprint), now)
        case Phase.VERIFYING, events.StagePassed() if event.result.stage is loop.stage:
            return _on_pass(loop, event.result, event.fingerprint, now)
        case Phase.VERIFYING, events.Altered() if event.result.stage not in state.redone_for:
            state = state.restarted()._replace(redone_for=(*state.redone_for, event.result.stage))
            return claims.verify(with_files(loop, event.fingerprint), now, state)
        case Phase.VERIFYING, events.FollowUp() | events.Altered():
            return _follow_up(with_files(loop, event.fingerprint), event.result, now)
    return None


def on_landed(loop: Loop, event: events.Landed, now: Now) -> Step:
    loop = loop._replace(dialogue=loop.dialogue._replace(unheard=False))
    return _on_pass(loop, StageResult(Stage.MERGE, event.detail), loop.progress.current, now)


def is_landing(loop: Loop) -> bool:
    return loop.phase is Phase.VERIFYING and loop.stage is Stage.MERGE


def _on_pass(loop: Loop, result: StageResult, fingerprint: str, now: Now) -> Step:
    state = loop.verification
    state = state._replace(stages_passed=(*state.stages_passed, result))
    if state.approved and state.approved.fingerprint == loop.progress.current:
        # A commit gives the same files a new fingerprint.
        state = state._replace(approved=state.approved._replace(fingerprint=fingerprint))
    return claims.verify(with_files(loop, fingerprint), now, state)


def _follow_up(loop: Loop, result: StageResult, now: Now) -> Step:
    task, ending = loop.backlog, _IF_NEVER_FIXED.get(result.stage)
    if ending and task.extra_turns.count(result.stage) >= FIX_TURNS:
        return end(loop, ending, f"Not fixed in {FIX_TURNS} turns. {result.detail}")
    loop = transitions.with_stall_reset(loop)._replace(
        backlog=task._replace(follow_up=result, extra_turns=(*task.extra_turns, result.stage)),
        verification=loop.verification._replace(last_failure=None),
    )
    return transitions.next_turn(loop, now)
