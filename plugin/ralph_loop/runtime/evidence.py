"""Says what an ending rests on, in words and as data."""

from ralph_loop.core import state
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import CHECKS, ORACLE, DoubtKind, Ending, Evidence, Stage, Verdict
from ralph_loop.core.text import counted, headline, listing

MOST_NAMED = 5

_DOUBTS = {
    DoubtKind.TESTS: "its changes to the tests",
    DoubtKind.RUNNER: "a change after which the checks cannot fail",
    DoubtKind.SUPPRESSION: "its suppression comments",
    DoubtKind.SPECIAL_CASE: "code that singles out the tests",
}
_AFTER_FAILED_CLAIMS = (Ending.STALLED, Ending.BLOCKED, *state.LIMITS)


def summary(loop: Loop) -> str:
    """Says what a "done" rests on."""
    found, judges = loop.verification.evidence, ruled_by(loop)
    tests = [each.detail for each in loop.verification.findings if each.verifier == state.TESTS]
    if not judges and not found:
        return " ".join(["On the agent's word alone: unverified.", *tests]).strip()
    verb = "Approved" if found and not found.fixed else "Verified"
    sentences = [f"{verb} by: {', '.join(map(stage_title, judges))}."] if judges else []
    if found:
        sentences.append(_shown(found))
        if found.doubts:
            sentences.append(f"The oracle accepted {in_doubt(loop)}.")
        if found.already_failing:
            sentences.append(f"Still failing, as at the start: {_some(found.already_failing)}.")
        if found.flaky:
            sentences.append(f"Flaky: {_some(found.flaky)}.")
    return " ".join([*sentences, *tests]).strip()


def ruled_by(loop: Loop) -> list[str]:
    """Lists the verifiers and stages whose pass is evidence for the claim."""
    verification, found = loop.verification, loop.verification.evidence
    passed = {each.verifier for each in verification.findings if each.verdict is Verdict.PASSED}
    if found and not found.fixed:
        passed.discard(CHECKS)
    names = [*dict.fromkeys([*loop.verifiers, ORACLE])]
    judges = [name for name in names if name in passed and name not in state.SAFEGUARDS]
    return judges + [each.stage for each in verification.stages_passed if each.is_evidence]


def in_doubt(loop: Loop) -> str:
    found = loop.verification.evidence
    return " and ".join(map(_DOUBTS.__getitem__, found.doubts if found else ())) or "its changes"


def old_failures(loop: Loop) -> str:
    """Names the failures older than the work, if they may be why the loop stopped."""
    failure = loop.verification.last_failure
    found = failure.evidence if failure and failure.verdict is Verdict.FAILED else None
    if not found and loop.baseline and loop.ending is Ending.BLOCKED:
        advice = "--allow-old-failures accepts tests that failed by name."
        return f"At the start, {headline(loop.baseline, 300)} {advice}"
    if not found or loop.ending not in _AFTER_FAILED_CLAIMS:
        return ""
    if not found.already_failing:
        return (
            "The check that fails also failed at the start." if found.passed_before is False else ""
        )
    advice = " --allow-old-failures accepts them."
    if failure and loop.settings.allow_old_failures:
        last = failure.detail.rpartition("\n\n")[2]
        advice = f" {last}" if last.startswith("--allow-old-failures") else ""
    return f"These tests already failed at the start: {_some(found.already_failing)}.{advice}"


def as_json(loop: Loop) -> dict[str, object] | None:
    if (found := loop.verification.evidence) is None:
        return None
    data = {name: list(v) if isinstance(v, tuple) else v for name, v in found._asdict().items()}
    judges = ruled_by(loop) if loop.ending is Ending.DONE else []
    return {"shown": bool(found.fixed), **data, "ruled_by": judges}


def stage_title(stage: str) -> str:
    return "CI" if stage == Stage.CI else stage


def _shown(found: Evidence) -> str:
    if found.fixed:
        noun = "check" if all(name.startswith("`") for name in found.fixed) else "test"
        first = f"{counted(found.fixed_count, noun)} went from failing to passing"
    elif found.passed_before:
        first = "The checks pass, but they passed before too: nothing went from failing to passing"
    elif found.passed_before is None:
        first = "The checks pass, but there is no baseline to compare them with"
    else:
        first = "The checks are met, but nothing was seen to go from failing to passing"
    still = f"{found.still_passing:,} still {'passes' if found.still_passing == 1 else 'pass'}"
    changed = f"{counted(found.files_changed, 'file')} changed."
    return ", ".join([first, still, changed] if found.still_passing else [first, changed])


def _some(names: tuple[str, ...]) -> str:
    return listing(list(names), MOST_NAMED)
