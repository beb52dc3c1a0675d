"""Says how a loop that optimises stands, in words and as data."""

from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Try, shown
from ralph_loop.core.scoring import is_at_target
from ralph_loop.core.state import Ending
from ralph_loop.core.text import counted

_WHY_OVER = {
    Ending.STALLED: "It stopped improving.",
    Ending.MAX_ITERATIONS: "The iteration limit was reached.",
    Ending.MAX_TIME: "The time limit was reached.",
    Ending.MAX_TOKENS: "The token limit was reached.",
    Ending.MAX_COST: "The cost limit was reached.",
}


def brief(loop: Loop) -> str:
    start, best = loop.scores.start, loop.scores.best
    if not (start and best):
        return ""
    return f"score {shown(start)}" + (f" → {shown(best)}" if best != start else "")


def standing(loop: Loop) -> str:
    """Follows the reason for an ending."""
    known, target = loop.scores, loop.settings.target
    if not (known.start and known.best):
        return ""
    start, best = shown(known.start), shown(known.best)
    if known.kept:
        change = known.start.value and (known.best.value - known.start.value) / abs(
            known.start.value
        )
        percent = f" ({change:+.1%})" if change else ""
        kept = counted(known.kept, "turn")
        text = f"The score went from {start} to {best}{percent}, with {kept} kept."
    else:
        text = f"No turn was kept, and the score is {best}."
    if target is None:
        return text
    met = "is met" if is_at_target(loop, known.best) else "is not met"
    return f"{text} The target of {shown(target)} {met}."


def done(loop: Loop) -> str:
    over = next((why for ending, why in _WHY_OVER.items() if ending == loop.ending_detail), "")
    return f"{standing(loop)} {over}".strip()


def describe(loop: Loop, attempt: Try) -> str:
    turn = f"Turn {attempt.iteration}"
    if attempt.kept:
        return f"{turn} is kept. {attempt.outcome}"
    if not attempt.changed:
        return f"{turn} changed no file."
    return f"{turn} is undone. {attempt.outcome} {way_back(loop, attempt.iteration)}"


def way_back(loop: Loop, iteration: int) -> str:
    return f"`ralph-loop undo --to {iteration} {loop.id}` brings it back."


def as_json(loop: Loop) -> dict[str, object] | None:
    if not loop.settings.metric:
        return None
    known = loop.scores
    return {
        "start": known.start and known.start.value,
        "best": known.best and known.best.value,
        "best_iteration": known.iteration,
        "kept": known.kept,
        "target": loop.settings.target,
    }
