"""What a finding means in any loop, whether it is about a claim or about a turn with a score."""

from collections.abc import Callable

from ralph_loop.core.events import BaselineTaken
from ralph_loop.core.loop import Loop, Verification
from ralph_loop.core.state import CHECKS, METRIC, ORACLE, PROTECT, Ending, Finding, Now, Verdict
from ralph_loop.core.transitions import Step, end


def protecting_again(
    state: Verification, verifier: str, files_changed: bool = False
) -> Verification:
    """Has the protected files compared again, if that verifier may have written to one."""
    if verifier in (CHECKS, METRIC) or (files_changed and verifier not in (PROTECT, ORACLE)):
        return state._replace(findings=tuple(f for f in state.findings if f.verifier != PROTECT))
    return state


def stop_or_ask_again(
    loop: Loop, finding: Finding, now: Now, go_on: Callable[[Loop, Now], Step]
) -> Step | None:
    """Handles a finding that no turn could answer. None means that it is about the work."""
    state, name, verdict = loop.verification, finding.verifier, finding.verdict
    if verdict is Verdict.TIMED_OUT:
        return end(loop, Ending.CHECK_TIMEOUT, finding.detail)
    if verdict is Verdict.HOPELESS:
        return end(loop, Ending.FAILED, finding.detail)
    if why := _always_stopped(finding, state.last_failure):
        return end(loop, Ending.FAILED, why)
    if verdict is Verdict.UNCLEAR or (name, verdict) == (ORACLE, Verdict.DOUBTFUL):
        if name in state.asked_again:
            return end(loop, Ending.NO_VERDICT, f"{name}: {finding.detail}")
        state = state._replace(asked_again=(*state.asked_again, name))
        return go_on(loop._replace(verification=state), now)
    return None


def stops_the_start(loop: Loop, baseline: BaselineTaken) -> bool:
    return bool(baseline.stopped_by_sandbox) and not loop.settings.allow_old_failures


def _always_stopped(finding: Finding, previous: Finding | None) -> str:
    """The agent gets one turn to do without what the sandbox closes, unless the start needed it."""
    found = finding.evidence
    if not (found and (why := found.stopped_by_sandbox)):
        return ""
    return why if found.stopped_before or (previous and why in previous.detail) else ""
