"""Doubts a pass if a check fails once the new suppression comments are defused."""

import re
from collections import Counter

from ralph_loop.core.results import CheckRun
from ralph_loop.core.state import DoubtKind
from ralph_loop.core.text import listing
from ralph_loop.git.copy import NoReplay
from ralph_loop.verify import running
from ralph_loop.verify.guard.inquiry import Doubt, Inquiry
from ralph_loop.verify.guard.source import Source, masked

# It is enough that a comment looks like a directive, since defusing any other changes nothing.
_DIRECTIVE = re.compile(
    r"(?i)ignore|disable|skip|suppress|\ballow|expect-error|pragma|\boff\b|\bglobals?\b"
    r"|\bno-?\s?(?:qa|lint|sec|cov|check|insp|sonar)|\b(?:mypy|pyright|eslint|ruff|flake8)\b"
)
_ATTRIBUTE = re.compile(
    r"(?m)#!?\[(?:allow|expect|coverage)\([^\]]*\]|@Suppress(?:Warnings)?\([^)]*\)"
    r"|^#pragma warning.*|@(?:\w+\.)?no_type_check\b"
)
_READS_COMMENTS = re.compile(r"(?i)cov|--(?:mypy|flake8|ruff|pylint|typecheck)|ts-(?:jest|node)")
_SETTINGS = ("pyproject.toml", "setup.cfg", "pytest.ini", "package.json")


def doubts(inquiry: Inquiry) -> list[Doubt]:
    if not (texts := _defused(inquiry)):
        return []
    commands = [c for c, run in inquiry.now.items() if not run.problem and _may_care(inquiry, run)]
    if not commands:
        return []
    only, replays = inquiry.with_steps_before(dict.fromkeys(commands, ())), inquiry.replays
    try:
        runs = replays.run(replays.version(texts=texts), only)
    except NoReplay:
        return []
    failing = {c: [runs[c].name] for c in commands if runs[c].problem and not runs[c].timed_out}
    cause = f"The checks pass only through new suppression comments in {listing([*texts])}."
    return [
        Doubt(
            DoubtKind.SUPPRESSION, [*texts], f"{cause}\n\nWithout them, {running.describe(runs[c])}"
        )
        for c in inquiry.passing_in_copy(failing)
    ]


def _may_care(inquiry: Inquiry, run: CheckRun) -> bool:
    """A bare test runner reads no comments, so its suite need not run again."""
    subfolder, steps = inquiry.loop.check_subfolder, inquiry.steps(run.command)
    if not (run.tests and len(steps) == 1):
        return True
    settings = (inquiry.read(f"{subfolder or '.'}/{name}") for name in _SETTINGS)
    options = re.findall(r"--[\w-]+|ts-jest|[cC]ollectCoverage", "\n".join(settings))
    words = " ".join([*steps[0], *options, run.output])
    return bool(
        _READS_COMMENTS.search(words) or {"c8", "nyc"} & {*steps[0]} or "All files" in words
    )


def _defused(inquiry: Inquiry) -> dict[str, str]:
    """Returns the text of each file that has new directives, without them."""
    sources = [each for each in inquiry.sources if each.adds(_DIRECTIVE) or each.adds(_ATTRIBUTE)]
    patches = "".join(inquiry.watched.patches.values()) if sources else ""
    removed, seen = "\n".join(re.findall(r"(?m)^-(?!--).*", patches)), Counter[str]()

    def new_among(spans: list[tuple[int, int]], source: Source) -> list[tuple[int, int]]:
        """Leaves out the directives that have only moved."""
        new, added = [], set(source.added)
        for start, end in spans:
            if source.text.count("\n", 0, start) in added:
                seen[words := source.text[start:end].strip()] += 1
                new += [(start, end)] if seen[words] > removed.count(words) else []
        return new

    texts = {}
    for source in sources:
        short = (span for span in source.comments if source.text.count("\n", *span) <= 1)
        comments = [span for span in short if _DIRECTIVE.search(source.text[slice(*span)][:100])]
        attributes = [match.span() for match in _ATTRIBUTE.finditer(source.text)]
        text = masked(source.text, new_among(comments, source), "[A-Za-z]", "x")
        if (text := masked(text, new_among(attributes, source), r"[^\n]", " ")) != source.text:
            texts[source.path] = text
    return texts
