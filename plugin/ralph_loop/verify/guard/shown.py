"""Finds what fails on the start's code and passes now."""

from collections.abc import Iterator
from contextlib import suppress

from ralph_loop.core import results
from ralph_loop.git.copy import NoReplay
from ralph_loop.verify.guard.inquiry import Inquiry, Names

_INLINE_TESTS = "\n#[cfg(test)]\nmod "


def candidates(inquiry: Inquiry) -> Iterator[tuple[Names, bool]]:
    """Yields sets of them, cheapest first, each with whether its failures were seen in a copy."""
    baseline, now = inquiry.baseline, inquiry.now
    found = {c: names for c in baseline if (names := results.fixed(baseline[c], now[c]))}
    if found:
        yield found, any(baseline[command].in_copy for command in found)
    if found := _new_tests(inquiry):
        yield found, True


def _new_tests(inquiry: Inquiry) -> Names:
    """Runs today's tests on the start's code."""
    replays, baseline = inquiry.replays, inquiry.baseline
    written = [
        path for path in inquiry.plan.all_tests if inquiry.watched.changed[path] != "deleted"
    ]
    inline = _old_code_with_new_inline_tests(inquiry)
    if baseline and inquiry.code and (written or inline):
        with suppress(NoReplay):  # Then nothing is shown.
            runs = replays.run(replays.version(inquiry.code, inline))
            found = {c: results.fixed(runs[c], inquiry.now[c], baseline[c].tests) for c in baseline}
            return {command: names for command, names in found.items() if names}
    return {}


def _old_code_with_new_inline_tests(inquiry: Inquiry) -> dict[str, str]:
    """Rust keeps its tests at the end of a source file."""
    texts = {}
    for source in (each for each in inquiry.sources if each.path.endswith(".rs") and each.old):
        old_code, _, old_tests = source.old.partition(_INLINE_TESTS)
        if (tests := source.text.partition(_INLINE_TESTS)[2]) not in ("", old_tests):
            texts[source.path] = old_code + _INLINE_TESTS + tests
    return texts
