"""The basic transitions, from which all others are built."""

from ralph_loop.core import effects, fallback
from ralph_loop.core.effects import Announce, NoticeKind
from ralph_loop.core.loop import Loop, Waiting
from ralph_loop.core.settings import Strategy
from ralph_loop.core.spending import Share
from ralph_loop.core.state import LIMITS, Ending, Failure, Now, Phase, Stage

KEPT_FINGERPRINTS = 1000

Step = tuple[Loop, list[effects.Effect]]


def advance(loop: Loop, phase: Phase) -> Loop:
    """Begins a new step, so that the result of the last one no longer counts."""
    loop = loop._replace(phase=phase, ticket=loop.ticket + 1, waiting=None, asking="")
    return fallback.chosen(loop)


def with_files(loop: Loop, fingerprint: str) -> Loop:
    seen = loop.progress.seen
    if fingerprint not in seen:
        seen = (*seen, fingerprint)[-KEPT_FINGERPRINTS:]
    return loop._replace(progress=loop.progress._replace(current=fingerprint, seen=seen))


def with_stall_reset(loop: Loop) -> Loop:
    return loop._replace(progress=loop.progress._replace(stalled_turns=0))


def work(loop: Loop, briefing: bool = True) -> Step:
    """Gives the agent a turn in this iteration, unless something else comes first."""
    loop, settings, dialogue = advance(loop, Phase.WORKING), loop.settings, loop.dialogue
    if loop.backlog.inherits and not dialogue.replies:
        return loop, [effects.Inherit()]
    if loop.needs_baseline and not loop.backlog.inherits:
        return loop, [effects.TakeBaseline()]
    if loop.stage is Stage.PLAN:
        return loop, [effects.RunStage(Stage.PLAN)]
    full = settings.strategy is Strategy.AUTO and dialogue.context_tokens > settings.context_limit
    fresh = full or settings.strategy is Strategy.RESET or not loop.owner.conversation
    loop = loop._replace(dialogue=dialogue._replace(unheard=False, prompts=dialogue.prompts + 1))
    return loop, [effects.Prompt(briefing or fresh, fresh)]


def work_after(kind: NoticeKind, loop: Loop) -> Step:
    """Goes on to the first turn after a step that prepared it, unless the loop must stop."""
    if limit := loop.limit_reached:
        return end(loop, limit)
    return pause(loop) if loop.pausing else announce(kind, work(loop))


def begin_iteration(loop: Loop, now: Now, briefing: bool = False) -> Step:
    loop = loop._replace(iteration=loop.iteration + 1, iteration_started=now.wall)
    return announce(NoticeKind.ITERATION, work(loop, briefing))


def next_turn(loop: Loop, now: Now) -> Step:
    """Follows a turn that did not finish the task with another, unless a limit forbids it."""
    loop = loop._replace(phase=Phase.BETWEEN_TURNS)
    if loop.dialogue.unheard:  # What the user said may be just what was missing.
        verification = loop.verification._replace(rejections=0)
        loop = with_stall_reset(loop)._replace(verification=verification)
    if loop.verification.rejections >= loop.settings.max_rejections:
        failure = loop.verification.last_failure
        return end(loop, Ending.REJECTED, failure.detail if failure else "")
    if limit := loop.limit_reached:
        return end(loop, limit)
    if 0 < loop.settings.stall_limit <= loop.progress.stalled_turns:
        return end(loop, Ending.STALLED)
    return pause(loop) if loop.pausing else begin_iteration(loop, now)


def wait(loop: Loop, seconds: float, failure: Failure | None, now: Now) -> Step:
    """Delays the next step, unless a limit forbids that step or will by then."""
    by_then = loop.spent._replace(seconds=loop.spent.seconds + seconds)
    if limit := loop._replace(spent=by_then).limit_reached:
        return end(loop, limit, failure.detail if failure else "")
    if loop.pausing:
        return pause(loop)
    waiting = Waiting(now.after(seconds), failure)
    loop = advance(loop, loop.phase)._replace(waiting=waiting)
    return loop, [Announce(NoticeKind.WAITING), effects.Wait()]


def announce(kind: NoticeKind, step: Step) -> Step:
    loop, rest = step
    return loop, [Announce(kind), *rest]


def pause(loop: Loop) -> Step:
    return end(loop, Ending.INTERRUPTED, loop.pausing)


def end(loop: Loop, ending: Ending, detail: str = "", halt: bool = False) -> Step:
    open_ended = loop.settings.target is None and ending in (Ending.STALLED, *LIMITS)
    if open_ended and loop.scores.has_improved(loop.settings.sign):  # No more was asked for.
        ending, detail = Ending.DONE, ending
    if ending is Ending.MAX_COST:
        detail = _why_uncounted(loop.spent.uncounted)
    loop = advance(loop._replace(ending=ending, ending_detail=detail, pausing=""), loop.phase)
    ended = Announce(NoticeKind.ENDED)
    return loop, [effects.Halt(), ended] if halt else [ended]


def _why_uncounted(share: Share | None) -> str:
    if share is None:
        return ""
    model = share.usage.model
    why = f"no price is known for its model, {model}" if model else "named no model"
    return f"--max-cost cannot be kept: {share.agent or 'the agent'} reported no cost, and {why}."
