"""What people are told about a loop."""

from typing import NamedTuple

from ralph_loop.core.effects import News
from ralph_loop.core.state import Ending, Loop, Phase, Status, Verdict
from ralph_loop.core.text import headline, printable

_HEADLINES = {
    Status.RUNNING: "running",
    Status.DONE: "done",
    Status.FAILED: "failed",
    Status.LIMIT: "reached a limit",
    Status.NEEDS_PERSON: "needs you",
    Status.PAUSED: "paused",
    Status.CANCELLED: "cancelled",
}
_TONES = {Status.DONE: "success", Status.FAILED: "error", Status.CANCELLED: "info"}


class Notice(NamedTuple):
    title: str
    text: str
    tone: str = "info"  # or success, warning, error


class Phrases(NamedTuple):
    """How the user gives these orders where the loop runs."""

    resume: str
    cancel: str


def announce(news: News, loop: Loop, phrases: Phrases, warnings: list[str]) -> Notice:
    match news:
        case News.STARTED | News.RESUMED:
            lines = [headline(loop.task), limits(loop), *warnings, f"Stop it with {phrases.cancel}"]
            tone = "warning" if warnings else "info"
            return Notice(f"Loop {loop.id} {news}", printable("\n".join(lines)), tone)
        case News.ITERATION:
            return Notice(progress(loop), printable(_why_again(loop)))
        case News.VERIFYING:
            return Notice("Verifying", reason(loop))
        case News.ENDED:
            return summary(loop, phrases)


def summary(loop: Loop, phrases: Phrases) -> Notice:
    title = f"Loop {loop.id} {_HEADLINES[loop.status]}"
    text = f"{progress(loop)}. {reason(loop)}\n{next_step(loop, phrases)}"
    tone = "info" if loop.running else _TONES.get(loop.status, "warning")
    return Notice(title, printable(text), tone)


def progress(loop: Loop) -> str:
    return f"Iteration {loop.iteration} of {loop.settings.max_iterations}"


def limits(loop: Loop) -> str:
    settings = loop.settings
    stall = f"stall limit {settings.stall_limit}" if settings.stall_limit else "no stall limit"
    text = f"Up to {settings.max_iterations} iterations, {stall}, strategy {settings.strategy}. "
    if not loop.verifiers:
        return text + "Nothing will check the agent's word that it is done."
    text += f"A claim must pass: {', '.join(loop.verifiers)}"
    return text + (f" (up to {settings.max_rejections} rejections)." if settings.ultrawork else ".")


def reason(loop: Loop) -> str:
    """Why the loop stopped, or what it is doing."""
    detail = headline(loop.ending_detail, 400)
    match loop.ending:
        case None if loop.phase is Phase.VERIFYING:
            return f"The agent claims to be done. Now asking the {loop.next_verifier}."
        case None:
            return "The agent is working."
        case Ending.DONE if loop.verifiers:
            return f"Verified by: {', '.join(loop.verifiers)}."
        case Ending.DONE:
            return "On the agent's word alone: unverified."
    return {
        Ending.CANCELLED: "Cancelled by the user.",
        Ending.MAX_ITERATIONS: "The iteration limit was reached before the task was done.",
        Ending.BLOCKED: f"The agent is blocked: {detail or 'it gave no reason.'}",
        Ending.STALLED: f"Stalled: {loop.stalled_turns} turns in a row made no new change.",
        Ending.REJECTED: f"The oracle rejected {loop.rejections} claims in a row. Last: {detail}",
        Ending.NO_VERDICT: f"Asked twice, and no verdict came from the {detail}",
    }.get(loop.ending, detail)


def next_step(loop: Loop, phrases: Phrases) -> str:
    if loop.running:
        return f"Stop it with {phrases.cancel}"
    if loop.final:
        return "Review the changes." if loop.ending is Ending.DONE else "The work so far is kept."
    resume = phrases.resume
    if loop.next_iteration > loop.settings.max_iterations:
        resume += f" --max-iterations {loop.iteration * 2}"
    if loop.status is Status.NEEDS_PERSON:
        return f"Look into it, then go on with {resume}"
    return f"Go on with {resume}"


def _why_again(loop: Loop) -> str:
    for finding in loop.findings:
        if finding.verdict is Verdict.FAILED:
            return f"Rejected by the {finding.verifier}: {headline(finding.detail, 200)}"
    if loop.about_to_stall:
        return "No progress: the agent is told to change its approach."
    return "Not done yet: the task goes back in."
