"""The basic moves that every transition is made of."""

from ralph_loop.core.effects import Announce, Effect, Halt, NoticeKind, Prompt, Wait
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import Ending, Failure, Loop, Now, Phase

KEPT_TREES = 1000

Step = tuple[Loop, list[Effect]]


def advance(loop: Loop, phase: Phase) -> Loop:
    return loop._replace(phase=phase, ticket=loop.ticket + 1, waiting_until=0, waiting_for=None)


def see(loop: Loop, tree: str) -> Loop:
    seen = loop.seen_trees if tree in loop.seen_trees else (*loop.seen_trees, tree)[-KEPT_TREES:]
    return loop._replace(tree=tree, seen_trees=seen)


def work(loop: Loop, briefing: bool = True) -> Step:
    """Gives the agent a turn in this iteration."""
    settings = loop.settings
    too_full = settings.strategy is Strategy.AUTO and loop.context_tokens > settings.context_limit
    fresh = too_full or settings.strategy is Strategy.RESET or not loop.owner.conversation
    return advance(loop._replace(unheard=False), Phase.WORKING), [Prompt(briefing or fresh, fresh)]


def begin_iteration(loop: Loop, now: Now, briefing: bool = False) -> Step:
    loop = loop._replace(iteration=loop.iteration + 1, iteration_started=now.wall)
    return announce(NoticeKind.ITERATION, work(loop, briefing))


def go_on(loop: Loop, now: Now) -> Step:
    """After a turn that did not finish the task: the next one, unless a limit says no."""
    loop = loop._replace(phase=Phase.BETWEEN_TURNS)
    if loop.unheard:  # what the user said may be just what was missing
        loop = loop._replace(rejections=0, stalled_turns=0)
    if loop.rejections >= loop.settings.max_rejections:
        return end(loop, Ending.REJECTED, loop.last_failure.detail if loop.last_failure else "")
    if limit := loop.limit_reached:
        return end(loop, limit)
    if 0 < loop.settings.stall_limit <= loop.stalled_turns:
        return end(loop, Ending.STALLED)
    return pause(loop) if loop.pausing else begin_iteration(loop, now)


def wait(loop: Loop, until: float, failure: Failure | None, now: Now) -> Step:
    """Puts off the next step, unless a limit forbids it or will by then."""
    if limit := loop._replace(seconds=loop.seconds + until - now.wall).limit_reached:
        return end(loop, limit, failure.detail if failure else "")
    if loop.pausing:
        return pause(loop)
    loop = advance(loop, loop.phase)._replace(waiting_until=until, waiting_for=failure)
    return loop, [Announce(NoticeKind.WAITING), Wait()]


def announce(news: NoticeKind, step: Step) -> Step:
    loop, effects = step
    return loop, [Announce(news), *effects]


def pause(loop: Loop) -> Step:
    return end(loop, Ending.INTERRUPTED, loop.pausing)


def end(loop: Loop, ending: Ending, detail: str = "", halt: bool = False) -> Step:
    loop = advance(loop, loop.phase)._replace(ending=ending, ending_detail=detail, pausing="")
    return loop, [Halt(), Announce(NoticeKind.ENDED)] if halt else [Announce(NoticeKind.ENDED)]
