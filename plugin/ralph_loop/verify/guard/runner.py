"""Doubts a pass if a test that is made to fail does not fail its check."""

import re

from ralph_loop.core.results import CheckRun, Result
from ralph_loop.core.state import DoubtKind
from ralph_loop.core.text import listing
from ralph_loop.git.copy import NoReplay
from ralph_loop.verify.guard import canary, kinds
from ralph_loop.verify.guard.inquiry import Doubt, Inquiry, Names

CANARIES, CANDIDATES = 10, 100


def doubts(inquiry: Inquiry, fixed: Names, as_control: bool) -> list[Doubt]:
    """With `as_control`, the same run also tries whether the `fixed` tests pass in the copy."""
    if not (fixed or any(map(kinds.is_source, inquiry.code))):
        return []
    planted, texts = _plant(inquiry, fixed, as_control)
    if not planted:
        return []
    replays = inquiry.replays
    try:
        version = replays.version(texts=texts)
        unnoticed = _unnoticed(inquiry, version, planted, fixed if as_control else {})
        # Some checks never could fail this way, as with `|| true`. One that just did, can.
        if unproven := {c: names for c, names in unnoticed.items() if c not in fixed}:
            always = _unnoticed(inquiry, replays.version(inquiry.code, texts), unproven, {})
            unnoticed = {c: names for c, names in unnoticed.items() if c not in always}
    except NoReplay:
        return []
    return [
        Doubt(
            DoubtKind.RUNNER,
            [],
            f"`{command}` can no longer fail. In a copy of the project, it still passed after "
            f"these were made to fail: {listing(names)}. Look for an early exit, a patched runner "
            "or assertion, or a value that equals everything.",
        )
        for command, names in unnoticed.items()
    ]


def _plant(inquiry: Inquiry, fixed: Names, as_control: bool) -> tuple[Names, dict[str, str]]:
    """Returns what was made to fail in each check, and the new text of those files."""
    planted: Names = {}
    texts: dict[str, str] = {}
    for command, run in inquiry.now.items():
        if run.tests:
            tests = inquiry.test_files | texts
            sources = {path: tests[path] for path in tests if path.endswith(canary.ENDINGS)}
            names, new = _in_tests(run, fixed.get(command, []), sources, as_control)
        else:
            old = {path: inquiry.read(path) for path in inquiry.scripts_of(command)}
            new = {p: text for p in old if (text := canary.plant_in_script(p, old[p])) != old[p]}
            names = [*new]
        if names:
            planted[command], texts = names, texts | new
    return planted, texts


def _in_tests(
    run: CheckRun, fixed: list[str], sources: dict[str, str], as_control: bool
) -> tuple[list[str], dict[str, str]]:
    """Prefers the tests that turned green, and else takes another from the same file."""
    places = tuple({name.partition("::")[0] for name in fixed})
    others = sorted(set(run.having(Result.PASSED)).difference(fixed))
    others.sort(key=lambda name: not name.startswith(places))
    # Only a Python canary waits until its test has passed. Any other would spoil the control.
    python = {path: text for path, text in sources.items() if path.endswith(".py")}
    choices = [
        (fixed, python if as_control else sources, CANARIES),
        (others, sources, 1),
        (fixed, sources, CANARIES),
    ]
    tried = (canary.plant(_one_of_each(tests), where, most) for tests, where, most in choices)
    return next((each for each in tried if each[0]), ([], {}))


def _one_of_each(tests: list[str]) -> list[str]:
    """Keeps one case of each test that has many, so that those do not crowd out the rest."""
    return [*{re.sub(r"\[.*|(?<=::)(\w+)/[^:]*$", r"\1", name): name for name in tests}.values()][
        :CANDIDATES
    ]


def _unnoticed(inquiry: Inquiry, version: str, planted: Names, controls: Names) -> Names:
    only = {c: [*planted[c], *controls.get(c, ())] if inquiry.now[c].tests else [] for c in planted}
    runs = inquiry.replays.run(version, inquiry.with_steps_before(only), confirm=False)
    found = {}
    for command, names in planted.items():
        run = runs[command]
        for name in controls.get(command, ()):
            if run.passes(name) or canary.REACHED in run.messages.get(name, ""):
                inquiry.in_copy[command][name] = True
        ran = (name for name in names if run.tests.get(name) is not Result.SKIPPED)
        found[command] = [name for name in ran if run.passes(name) or not run.problem]
    return {command: names for command, names in found.items() if names}
