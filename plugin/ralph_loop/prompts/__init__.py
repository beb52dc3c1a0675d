"""Every text that a model reads. The wording is in the templates beside this file."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache

from ralph_loop.core import promise
from ralph_loop.core.effects import Prompt
from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import shown
from ralph_loop.core.state import Finding, Stage, Verdict, verifier_title
from ralph_loop.prompts import tokens
from ralph_loop.system import files

# Text this short fits its tokens unless it is far from ASCII, so a plain turn loads no vocabulary.
REPLY_CHARS, REPLY_TOKENS = 1000, 1300
FILES_CHARS, FILES_TOKENS = 2000, 2400

_FOLLOW_UPS = {Stage.AUDIT: "audit", Stage.CI: "ci"}
_SECTION_TAG = re.compile(
    r"<(?=\s*/?\s*(?:task|claim|change|reply|failure|findings|instructions|learnings|plan)\s*>)",
    re.IGNORECASE,
)


def render(template: str, **values: object) -> str:
    return _template(template).format(**values)


def for_turn(
    loop: Loop, prompt: Prompt, changed_files: Callable[[], list[str]], rights: str = ""
) -> str:
    """Builds what the agent is sent. It always holds the whole task."""
    if loop.interval:
        return task_of(loop)  # It goes as typed, so that it may be a slash command.
    settings, failure = loop.settings, loop.verification.last_failure
    sections = [render("task", n=loop.iteration, max=loop.cap, task=task_of(loop))]
    if prompt.briefing:
        sections += _briefing(loop, changed_files, rights)
    if loop.may_be_talk:
        sections.append(render("no_task", prompt=quoted(loop.dialogue.with_keyword)))
    if settings.metric:
        return "\n\n".join([*sections, *_optimising(loop)])
    if failure and (loop.verification.sent_back or prompt.briefing):
        sections.append(_failure(loop, failure))
    if asked := loop.backlog.follow_up:
        sections.append(render(_FOLLOW_UPS.get(asked.stage, "repair"), detail=quoted(asked.detail)))
    if loop.dialogue.misplaced_promise:
        sections.append(render("misplaced_promise"))
    if loop.about_to_stall:
        sections.append(render("stalling", turns=loop.progress.stalled_turns))
    return "\n\n".join([*sections, render("promise", promise=settings.completion_promise)])


def by_file(loop: Loop, path: str) -> str:
    """Builds a short prompt that points to a file, for one that is too long for the host."""
    pointer = render("by_file", n=loop.iteration, max=loop.cap, path=path)
    return f"{pointer}\n\n{render('promise', promise=loop.settings.completion_promise)}"


def task_of(loop: Loop) -> str:
    notes = (render("note", text=note.text) for note in loop.dialogue.notes)
    return "\n\n".join([loop.task, *notes])


def quoted(text: str) -> str:
    """Makes an agent's or a tool's text unable to promise anything, or to close its section."""
    return _SECTION_TAG.sub("‹", promise.inert(text))


def _briefing(loop: Loop, changed_files: Callable[[], list[str]], rights: str) -> Iterator[str]:
    """Yields the sections for an agent that has not seen the earlier turns."""
    settings, backlog = loop.settings, loop.backlog
    yield render("ultrawork" if settings.ultrawork else "briefing")
    if rights:
        yield rights
    if backlog.guidance:
        yield backlog.guidance
    if backlog.plan:
        yield render("planned", plan=quoted(backlog.plan))
    if loop.subfolder:
        yield render("subfolder", folder=loop.subfolder)
    if settings.check:
        where = f"{loop.check_subfolder}/" if loop.check_subfolder else "the project's root"
        yield render("checks", folder=where, commands="\n".join(settings.check))
    if settings.found_tests:
        yield render("found_tests", commands="\n".join(settings.found_tests))
    if loop.baseline:
        template = "baseline_allowed" if settings.allow_old_failures else "baseline"
        yield render(template, failures=quoted(loop.baseline))
    if settings.protect:
        yield render("protected", patterns=", ".join(settings.protect))
    if loop.reopened:
        yield render("reopened", files=quoted("\n".join(loop.reopened.files)) or "no file")
    if loop.dialogue.prompts > 1 or loop.dialogue.replies:
        yield _handoff(loop, changed_files())


def _optimising(loop: Loop) -> Iterator[str]:
    settings, known, failure = loop.settings, loop.scores, loop.verification.sent_back
    if known.tried:
        tries = (
            f"{each.iteration}. {each.idea} ({'kept' if each.kept else 'undone'}: {each.outcome})"
            for each in known.tried
        )
        yield render("tried", tries=quoted("\n".join(tries)))
    if failure and "\n" in failure.detail:
        verifier = verifier_title(failure.verifier)
        yield render("undone", verifier=verifier, detail=quoted(failure.detail))
    standing = f" The best so far is {shown(known.best)}." if known.best else ""
    standing += "" if settings.target is None else f" The target is {shown(settings.target)}."
    direction = "higher" if settings.maximize else "lower"
    yield render("optimise", command=settings.metric, direction=direction, standing=standing)


def _failure(loop: Loop, failure: Finding) -> str:
    template = "rejected" if loop.verification.sent_back else "last_failure"
    if failure.verdict is Verdict.DOUBTFUL:
        template = "doubted"
    elif failure.verdict is Verdict.UNPROVEN and failure.evidence:
        template = "unchanged"
    verifier = verifier_title(failure.verifier)
    return render(template, verifier=verifier, detail=quoted(failure.detail))


def _handoff(loop: Loop, changed: list[str]) -> str:
    listing = "".join(f"{path}\n" for path in changed)[:FILES_CHARS]
    listed = tokens.head(listing, FILES_TOKENS).split("\n")[:-1]
    if len(listed) < len(changed):
        listed.append(f"and {len(changed) - len(listed)} more")
    ends = (tokens.tail(r.strip()[-REPLY_CHARS:], REPLY_TOKENS) for r in loop.dialogue.replies)
    replies = "\n".join(f"<reply>\n{quoted(end)}\n</reply>" for end in ends)
    return render("handoff", files=quoted("\n".join(listed)) or "none", replies=replies or "none")


@cache
def _template(name: str) -> str:
    return files.read_text(os.path.join(os.path.dirname(__file__), f"{name}.md")).rstrip("\n")
