"""Writes the messages that users see about a loop."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from ralph_loop.core import state
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import shown
from ralph_loop.core.state import Ending, FailureKind, Phase, Stage, Status
from ralph_loop.core.text import duration, headline, listing, printable
from ralph_loop.runtime import costs, evidence, scoreboard, switching
from ralph_loop.system import clock

HEADLINES = {
    Status.RUNNING: "running",
    Status.DONE: "done",
    Status.FAILED: "failed",
    Status.LIMIT: "reached a limit",
    Status.NEEDS_PERSON: "needs you",
    Status.PAUSED: "paused",
    Status.CANCELLED: "cancelled",
}
_TONES = {Status.DONE: "success", Status.FAILED: "error", Status.CANCELLED: "info"}
_AT_STAGE: dict[Stage | None, str] = {
    Stage.AUDIT: "Looking for the project's next audit.",
    Stage.COMMIT: "Committing the work.",
    Stage.REVIEW: "The oracle is reviewing the change.",
    Stage.CI: "Pushing the pull request, and waiting for its CI.",
    Stage.MERGE: "Landing the work.",
}


class Notice(NamedTuple):
    title: str
    text: str
    tone: str = "info"  # It may also be success, warning or error.


class CommandHints(NamedTuple):
    """Holds these commands as the user would type them where the loop runs."""

    resume: str
    cancel: str


def terminal_hints(loop: Loop) -> CommandHints:
    return CommandHints(f"ralph-loop resume {loop.id}", f"ralph-loop cancel {loop.id}")


def announce(kind: NoticeKind, loop: Loop, hints: CommandHints, warnings: list[str]) -> Notice:
    match kind:
        case NoticeKind.STARTED | NoticeKind.RESUMED:
            from ralph_loop.runtime import start_lines  # A plain turn needs none of its imports.

            stop = f"Stop it with {hints.cancel}"
            lines = [subject(loop), *start_lines.describe(loop), *warnings, stop]
            return Notice(f"Loop {loop.id} {kind}", printable("\n".join(lines)))
        case NoticeKind.BASELINE:
            score = f"The score is {shown(loop.scores.best)}." if loop.scores.best else ""
            if loop.baseline:
                return Notice(
                    "Already failing", printable(f"{loop.baseline} {score}".strip()), "warning"
                )
            passing = "No check fails before the work begins." if loop.settings.check else ""
            return Notice("Baseline", f"{passing} {score}".strip())
        case NoticeKind.PLANNED:
            return Notice("Planned", printable(headline(loop.backlog.plan, 200)))
        case NoticeKind.ITERATION:
            fixing = loop.backlog.follow_up and loop.stage is not Stage.AUDIT
            setback = fixing or loop.about_to_stall or loop.verification.sent_back
            text = printable(_why_again(loop))
            return Notice(progress(loop), text, "warning" if setback else "info")
        case NoticeKind.VERIFYING:
            return Notice(f"Stage {loop.stage}" if loop.stage else "Verifying", reason(loop))
        case NoticeKind.WAITING:
            failed = loop.waiting and loop.waiting.failure
            lines = [reason(loop), switching.outages(loop), switching.advice(loop)]
            text = printable("\n".join(filter(None, lines)))
            return Notice("Waiting", text, "warning" if failed else "info")
        case NoticeKind.SWITCHED:
            return Notice("Switched", printable(switching.switched(loop)), "warning")
        case NoticeKind.PERMISSION:
            return Notice("Waiting", printable("\n".join([reason(loop), *warnings])), "warning")
        case NoticeKind.ENDED:
            return summary(loop, hints, warnings)


def summary(loop: Loop, hints: CommandHints, warnings: Sequence[str] = ()) -> Notice:
    title = f"Loop {loop.id} {HEADLINES[loop.status]}"
    said = [f"You said: {headline(note.text, 200)}" for note in loop.dialogue.notes if note.said]
    if last := [each for each in loop.scores.tried[-1:] if each.iteration == loop.iteration]:
        said.insert(0, scoreboard.describe(loop, last[0]))
    if loop.denied:
        said.append(f"Denied: {listing([headline(tool) for tool in loop.denied], 3)}")
    lines = [reason(loop), *said, f"{progress(loop)}, {costs.spending(loop)}.", *warnings]
    lines += [
        lost(loop),
        switching.describe(loop, not loop.final),
        _review(loop) if loop.resumable and hints.resume else "",
        next_step(loop, hints),
        switching.advice(loop),
    ]
    text = "\n".join(filter(None, lines))
    return Notice(title, printable(text.rstrip()), tone(loop.status))


def tone(status: Status) -> str:
    return "info" if status is Status.RUNNING else _TONES.get(status, "warning")


def subject(loop: Loop, limit: int = 60) -> str:
    return headline(loop.task.strip().partition("\n\n")[0], limit)


def progress(loop: Loop) -> str:
    count = f"{loop.iteration} of {loop.cap}" if loop.cap else loop.iteration
    return f"{'Run' if loop.interval else 'Iteration'} {count}"


def lost(loop: Loop) -> str:
    """Names the user's uncommitted edits that the loop wiped, and says how to get them back."""
    from ralph_loop.runtime import lost_edits

    if loop.running or not (paths := lost_edits.listed(loop)):
        return ""
    return (
        f"Your uncommitted edits to {listing(paths, 5)} are gone. To get them back, "
        f"copy the files as they were at the start from {lost_edits.folder(loop)}"
    )


def reason(loop: Loop) -> str:
    """Says why the loop stopped, or what it is doing."""
    if loop.ending is None:
        return _doing(loop)
    settings, detail = loop.settings, headline(loop.ending_detail, 500)
    limit = "limit was reached." if not detail else f"limit would be passed while waiting. {detail}"
    why = {
        Ending.DONE: "The agent said STOP_LOOP." if loop.interval else evidence.summary(loop),
        Ending.CANCELLED: detail or "Cancelled by the user.",
        Ending.MAX_ITERATIONS: "The iteration limit was reached.",
        Ending.MAX_TIME: f"The time {limit}",
        Ending.MAX_TOKENS: "The token limit was reached.",
        Ending.MAX_COST: detail or "The cost limit was reached.",
        Ending.BLOCKED: f"The agent is blocked: {detail or 'it gave no reason.'}",
        Ending.STALLED: f"Stalled: {settings.stall_limit} turns in a row made no new change."
        + _repeated_reply(loop),
        Ending.TESTS_CHANGED: f"The agent stands by {evidence.in_doubt(loop)}. {detail}",
        Ending.NOTHING_CHANGED: f"The agent claimed twice to be done. {detail}",
        Ending.CHECK_TIMEOUT: f"{detail} It needs a longer --check-timeout, or a quicker check.",
        Ending.REJECTED: f"The oracle rejected {settings.max_rejections} claims in a row: {detail}",
        Ending.NO_VERDICT: f"Asked twice, and no verdict came from the {detail}",
    }.get(loop.ending, detail)
    if settings.metric and loop.ending is Ending.DONE:
        return scoreboard.done(loop)
    if settings.metric:
        stalled = f"Stalled: {settings.stall_limit} turns in a row brought no improvement."
        why = stalled + _repeated_reply(loop) if loop.ending is Ending.STALLED else why
        why += "." if why[-1:].isalnum() else ""
        why = f"{why} {scoreboard.standing(loop)}".strip()
    no_oracle = (
        loop.oracle_problem and f"The oracle was not asked: {headline(loop.oracle_problem, 200)}"
    )
    return " ".join(filter(None, [why, evidence.old_failures(loop), no_oracle]))


def _repeated_reply(loop: Loop) -> str:
    """Some agents pass a provider's error off as a reply."""
    replies = [headline(each, 300) for each in loop.dialogue.replies[-loop.settings.stall_limit :]]
    # An error's request id, time or count may differ.
    alike = {re.sub(r"[\w:.-]*\d[\w:.-]*", "", each, flags=re.ASCII) for each in replies}
    repeated = len(replies) > 1 and len(alike) == 1 and replies[-1]
    return f" Each reply was: {repeated}" if repeated else ""


def next_step(loop: Loop, hints: CommandHints) -> str:
    if loop.running:
        return f"Stop it with {hints.cancel}"
    if not hints.resume:  # A backlog run says what comes next.
        return ""
    if loop.final and loop.may_be_talk and loop.progress.current == loop.progress.start:
        return "To start a loop whatever the words, use the ralph-loop command."
    if loop.final:
        first = "Review the changes." if loop.ending is Ending.DONE else "The work so far is kept."
        return f"{first} {_review(loop)}"
    resume = f"{hints.resume} {raised_limit(loop)}".rstrip()
    if loop.ending is Ending.MAX_TIME and not loop.limit_reached:  # A wait would have passed it.
        return f"Once that wait is over, go on with {resume}; or now, with a higher --max-time"
    if loop.ending is Ending.MAX_COST and loop.spent.uncounted:
        return (
            "Start a new loop with --max-tokens instead, "
            f"or change to a model that has a price and go on with {hints.resume}"
        )
    if loop.ending is Ending.TESTS_CHANGED:
        return f"If the task called for them, go on with {resume} --allow-test-changes"
    if loop.ending is Ending.CHECK_TIMEOUT:
        return f"Go on with {resume} --check-timeout {int(loop.settings.check_timeout // 30) + 1}m"
    if "--allow-old-failures" in evidence.old_failures(loop):
        return f"Go on with {resume}; or accept them: {hints.resume} --allow-old-failures"
    if loop.status in (Status.NEEDS_PERSON, Status.FAILED):
        return f"Look into it, then go on with {resume}"
    return f"Go on with {resume}"


def _review(loop: Loop) -> str:
    return f"ralph-loop diff {loop.id} shows its work, and ralph-loop undo {loop.id} takes it back."


def raised_limit(loop: Loop) -> str:
    """Returns the option that would let a loop at its limit go on."""
    limit = loop.limit_reached
    doubled = {
        Ending.MAX_ITERATIONS: loop.iteration * 2,
        Ending.MAX_TIME: f"{int(loop.spent.seconds * 2 // 60) + 1}m",
        Ending.MAX_TOKENS: loop.spent.usage.tokens * 2,
        Ending.MAX_COST: f"{loop.spent.total.cost * 2 + 0.01:.2f}",
    }
    return f"--{limit.replace('_', '-')} {doubled[limit]}" if limit else ""


def _doing(loop: Loop) -> str:
    if not loop.waiting:
        return _step(loop) + (" It pauses before the next turn." if loop.pausing else "")
    left, failure = loop.waiting.left(clock.now()), loop.waiting.failure
    form = "%a %H:%M" if left > 3600 else "%H:%M:%S"
    when = f"at {time.strftime(form, time.localtime(time.time() + left))}, in {duration(left)}"
    if loop.phase is Phase.BETWEEN_TURNS:
        failed = f" This one failed. {failure.detail}" if failure else ""
        return f"The next run is {when}.{failed}"
    if failure and failure.kind is FailureKind.USAGE_LIMIT:
        return f"Waiting for a usage limit to reset. Going on {when}. {failure.detail}"
    attempt = f"Attempt {loop.retries.failed_attempts + 1} of {loop.settings.retries}"
    return f"{attempt} follows {when}. {failure.detail if failure else ''}"


def _step(loop: Loop) -> str:
    if loop.phase is Phase.VERIFYING:
        verifier = state.verifier_title(loop.next_verifier or "")
        if loop.settings.metric:
            return f"Judging the turn. Next: the {verifier}." if verifier else "Settling the turn."
        return _AT_STAGE.get(loop.stage, f"The agent claims to be done. Next: the {verifier}.")
    if loop.asking:
        return f"Waiting for your permission, in {loop.owner.host}: {loop.asking}"
    if loop.needs_baseline:
        what = "checks" if loop.settings.check else "metric"
        return f"Running the {what} before the first turn, for the baseline."
    if loop.stage is Stage.PLAN:
        return "The planner is reading the project."
    return "The agent is working."


def _why_again(loop: Loop) -> str:
    def gist(detail: str) -> str:
        return headline(detail.partition("\n\n")[0], 200)

    if loop.scores.tried:
        return scoreboard.describe(loop, loop.scores.tried[-1])
    if finding := loop.verification.sent_back:
        return f"Sent back by the {state.verifier_title(finding.verifier)}: {gist(finding.detail)}"
    if asked := loop.backlog.follow_up:
        if asked.stage is Stage.AUDIT:
            return f"Stage audit: {gist(asked.detail)}"
        return f"Sent back by the {evidence.stage_title(asked.stage)} stage: {gist(asked.detail)}"
    if loop.about_to_stall:
        return "No progress: the agent is told to change its approach."
    return "Running the prompt." if loop.interval else "Not done yet: the task goes back in."
