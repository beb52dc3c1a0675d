"""The transitions from a claim to done, or back to work."""

from ralph_loop.core import verdicts
from ralph_loop.core.effects import Announce, NoticeKind, RunStage, Verify
from ralph_loop.core.events import Judged, OracleUnavailable, Report
from ralph_loop.core.loop import OPEN_VERDICTS, Loop, Ruling, Verification
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import (
    CHECKS,
    ORACLE,
    PROTECT,
    Ending,
    Finding,
    Now,
    Phase,
    Stage,
    Verdict,
)
from ralph_loop.core.transitions import Step, advance, end, next_turn, pause, with_files

KEPT_REJECTIONS = 20


def verify(loop: Loop, now: Now, verification: Verification | None = None) -> Step:
    """Asks the next verifier or runs the next stage. This is the only way to done."""
    loop = loop._replace(verification=verification or loop.verification)
    if loop.dialogue.unheard:  # The claim is about a task that has changed since.
        return next_turn(loop._replace(verification=loop.verification.restarted()), now)
    if verifier := loop.next_verifier:
        loop = advance(loop, Phase.VERIFYING)
        if verifier == ORACLE:
            return _ask_oracle(loop, now)
        return loop, [Announce(NoticeKind.VERIFYING), Verify(verifier)]
    if stage := loop.next_stage:
        loop = advance(loop, Phase.VERIFYING)
        if loop.pausing and awaits_github(loop):
            return pause(loop)
        return loop, [Announce(NoticeKind.VERIFYING), RunStage(stage)]
    return end(loop, Ending.DONE)


def awaits_github(loop: Loop) -> bool:
    late = loop.phase is Phase.VERIFYING and loop.stage in (Stage.CI, Stage.MERGE)
    return late and Stage.CI in loop.backlog.stages


def on_report(loop: Loop, event: Report, now: Now) -> Step | None:
    if isinstance(event, Judged) and event.finding.verifier == loop.next_verifier:
        return _on_finding(loop, event, now)
    if isinstance(event, OracleUnavailable) and loop.next_verifier == ORACLE:
        return _without_oracle(loop, event.detail, now)
    return None


def _on_finding(loop: Loop, event: Judged, now: Now) -> Step:
    finding, state = event.finding, loop.verification
    name, files_changed = finding.verifier, event.fingerprint != loop.progress.current
    if files_changed and name == ORACLE:
        finding = Finding(ORACLE, Verdict.UNCLEAR, "The files changed while it was reading them.")
        state = state.restarted()
    elif files_changed and name not in (PROTECT, CHECKS, *state.asked_again):
        state = state.restarted()._replace(asked_again=(*state.asked_again, name))
        return verify(with_files(loop, event.fingerprint), now, state)
    state = verdicts.protecting_again(state, name, files_changed)
    approves = name == ORACLE and finding.verdict is Verdict.PASSED and not loop.dialogue.unheard
    if approves and loop.backlog.stages:  # A later stage may restart the claim on the same files.
        state = state._replace(approved=Ruling(event.fingerprint, finding.detail), rejections=0)
    retries = loop.retries._replace(limit_waits=0)
    loop = with_files(loop, event.fingerprint)._replace(verification=state, retries=retries)
    if step := verdicts.stop_or_ask_again(loop, finding, now, verify):
        return step
    if finding.verdict is Verdict.PASSED:
        return verify(loop, now, state.with_finding(finding))
    if finding.verdict in OPEN_VERDICTS and name != ORACLE:
        settled = None if loop.has_oracle else _settle_alone(loop, finding, now)
        return settled or verify(loop, now, state.with_finding(finding))
    return _send_back(loop, finding, now)


def _without_oracle(loop: Loop, why: str, now: Now) -> Step:
    """Goes on as a loop with no oracle, unless the user asked for its approval."""
    if ORACLE in loop.verifiers:
        unclear = Finding(ORACLE, Verdict.UNCLEAR, why)
        return _on_finding(loop, Judged(loop.ticket, unclear, loop.progress.current), now)
    loop, state = loop._replace(has_oracle=False, oracle_problem=why), loop.verification
    for at, finding in enumerate(state.findings):
        before = loop._replace(verification=state._replace(findings=state.findings[:at]))
        if finding.verdict in OPEN_VERDICTS and (settled := _settle_alone(before, finding, now)):
            return settled
    return verify(loop, now)


def reopened(loop: Loop, settings: Settings) -> Loop:
    """Takes a stopped loop back to its last claim, if the new settings may let that pass."""
    state = loop.verification
    allowed = settings.allow_old_failures and not loop.settings.allow_old_failures
    old_failures = state.evidence and state.evidence.already_failing
    if allowed and old_failures and state.last_failed_on == loop.progress.current:
        return loop._replace(phase=Phase.VERIFYING)
    return loop


def _ask_oracle(loop: Loop, now: Now) -> Step:
    """Reuses the oracle's verdict on the same files, and else asks it."""
    state, files = loop.verification, loop.progress.current
    if state.approved and state.approved.fingerprint == files:
        approval = Finding(ORACLE, Verdict.PASSED, state.approved.reasons)
        return verify(loop, now, state.with_finding(approval))
    # With no file changed, the work is the reply itself, and that is new each time.
    for earlier in state.rejected if files != loop.progress.start else ():
        if earlier.fingerprint == files:
            return _send_back(loop, Finding(ORACLE, Verdict.FAILED, earlier.reasons), now)
    if limit := loop.limit_reached:
        return end(loop, limit)
    return loop, [Announce(NoticeKind.VERIFYING), Verify(ORACLE)]


def _settle_alone(loop: Loop, finding: Finding, now: Now) -> Step | None:
    """Settles an open question with no oracle. None means that the claim may go on."""
    state, doubtful = loop.verification, finding.verdict is Verdict.DOUBTFUL
    if not doubtful and finding.evidence is None:
        return _send_back(loop, finding, now)
    if not doubtful and finding.evidence and finding.evidence.files_changed:
        return None
    told = state.known_doubt
    if told and (told.verdict, told.files) == (finding.verdict, finding.files):
        loop = loop._replace(verification=state.with_finding(finding))
        return end(
            loop, Ending.TESTS_CHANGED if doubtful else Ending.NOTHING_CHANGED, finding.detail
        )
    return _send_back(loop._replace(verification=state._replace(known_doubt=finding)), finding, now)


def _send_back(loop: Loop, finding: Finding, now: Now) -> Step:
    state = loop.verification.with_finding(finding)
    state = state._replace(last_failure=finding, last_failed_on=loop.progress.current)
    if finding.verifier == ORACLE:
        files = loop.progress.current
        others = [earlier for earlier in state.rejected if earlier.fingerprint != files]
        rejected = (*others, Ruling(files, finding.detail))[-KEPT_REJECTIONS:]
        state = state._replace(rejections=state.rejections + 1, rejected=rejected)
    return next_turn(loop._replace(verification=state), now)
