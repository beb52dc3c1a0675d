"""The transitions from a claim to done, or back to work."""

from ralph_loop.core.effects import Announce, NoticeKind, RunStage, Verify
from ralph_loop.core.events import Judged
from ralph_loop.core.loop import Loop, Ruling, Verification
from ralph_loop.core.state import ORACLE, PROTECT, Ending, Finding, Now, Phase, Stage, Verdict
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


def on_finding(loop: Loop, event: Judged, now: Now) -> Step:
    finding, state = event.finding, loop.verification
    name, files_changed = finding.verifier, event.fingerprint != loop.progress.current
    if files_changed and name == ORACLE:
        finding = Finding(ORACLE, Verdict.UNCLEAR, "The files changed while it was reading them.")
        state = state.restarted()
    elif files_changed and name != PROTECT:
        # What the checks wrote may include a protected file.
        state = state._replace(findings=tuple(f for f in state.findings if f.verifier != PROTECT))
    approves = name == ORACLE and finding.verdict is Verdict.PASSED and not loop.dialogue.unheard
    if approves and loop.backlog.stages:  # A later stage may restart the claim on the same files.
        state = state._replace(approved=Ruling(event.fingerprint, finding.detail), rejections=0)
    retries = loop.retries._replace(limit_waits=0)
    loop = with_files(loop, event.fingerprint)._replace(verification=state, retries=retries)
    match finding.verdict:
        case Verdict.PASSED:
            return verify(loop, now, state.with_finding(finding))
        case Verdict.DOUBTFUL if name != ORACLE:
            return _on_doubt(loop, finding, now)
        case Verdict.UNPROVEN if name != ORACLE and loop.has_oracle:
            return verify(loop, now, state.with_finding(finding))
        case Verdict.FAILED | Verdict.UNPROVEN:
            return _send_back(loop, finding, now)
        case _ if name in state.asked_again:
            return end(loop, Ending.NO_VERDICT, f"{name}: {finding.detail}")
        case _:
            return verify(loop, now, state._replace(asked_again=(*state.asked_again, name)))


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


def _on_doubt(loop: Loop, doubt: Finding, now: Now) -> Step:
    """Asks the oracle about a doubtful change. In a plain loop the agent may first undo it."""
    state = loop.verification
    told = state.known_doubt is not None and state.known_doubt.files == doubt.files
    if ORACLE not in loop.verifiers and not told:
        return _send_back(loop._replace(verification=state._replace(known_doubt=doubt)), doubt, now)
    if not loop.has_oracle:
        return end(loop, Ending.TESTS_CHANGED, doubt.detail)
    return verify(loop, now, state.with_finding(doubt))


def _send_back(loop: Loop, finding: Finding, now: Now) -> Step:
    state = loop.verification.with_finding(finding)._replace(last_failure=finding)
    if finding.verifier == ORACLE:
        files = loop.progress.current
        others = [earlier for earlier in state.rejected if earlier.fingerprint != files]
        rejected = (*others, Ruling(files, finding.detail))[-KEPT_REJECTIONS:]
        state = state._replace(rejections=state.rejections + 1, rejected=rejected)
    return next_turn(loop._replace(verification=state), now)
