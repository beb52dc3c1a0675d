"""The transitions of a loop that optimises: each turn is verified, and then kept or undone."""

from ralph_loop.core import scores, verdicts
from ralph_loop.core.effects import Announce, NoticeKind, Settle, Verify
from ralph_loop.core.events import Judged, Report, Settled
from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Try
from ralph_loop.core.state import (
    METRIC,
    ORACLE,
    PROTECT,
    Ending,
    Now,
    Phase,
    Verdict,
    verifier_title,
)
from ralph_loop.core.text import headline
from ralph_loop.core.transitions import Step, advance, end, next_turn, with_files, with_stall_reset

KEPT_TRIES = 20
IDEA_CHARS = 200


def judge(loop: Loop, now: Now) -> Step:
    """Asks the next verifier, or else settles the turn."""
    findings = loop.verification.findings
    if loop.progress.current == loop.scores.fingerprint and not findings:
        attempt = Try(loop.iteration, _idea(loop), "It changed no file.", changed=False)
        return advance(loop, Phase.VERIFYING), [Settle(attempt)]
    passed = all(each.verdict is Verdict.PASSED for each in findings)
    if passed and (verifier := loop.next_verifier):
        if verifier == ORACLE and (limit := loop.limit_reached):
            return end(loop, limit)
        return advance(loop, Phase.VERIFYING), [Announce(NoticeKind.VERIFYING), Verify(verifier)]
    measured = next((each for each in findings if each.verifier == METRIC), None)
    last = measured if passed and measured else findings[-1]
    outcome = headline(last.detail.partition("\n\n")[0], IDEA_CHARS)
    if last.verifier not in (METRIC, PROTECT):  # These two say it themselves.
        outcome = f"Refused by the {verifier_title(last.verifier)}: {outcome}"
    score = measured.measured.new if measured and measured.measured else None
    attempt = Try(loop.iteration, _idea(loop), outcome, passed, score=score)
    return advance(loop, Phase.VERIFYING), [Settle(attempt)]


def on_report(loop: Loop, event: Report, now: Now) -> Step | None:
    if isinstance(event, Settled):
        return _on_settled(loop, event, now)
    if isinstance(event, Judged) and event.finding.verifier == loop.next_verifier:
        return _on_finding(loop, event, now)
    return None


def after_stop(loop: Loop) -> Loop:
    """A turn that the stop has undone keeps its number, which is what brings it back."""
    undone = any(each.iteration == loop.iteration for each in loop.scores.tried)
    over = undone or loop.phase is Phase.VERIFYING
    return loop._replace(phase=Phase.BETWEEN_TURNS) if over else loop


def is_at_target(loop: Loop, score: scores.Score | None) -> bool:
    target = loop.settings.target
    return bool(score and target is not None and loop.settings.sign * (score.value - target) >= 0)


def _on_finding(loop: Loop, event: Judged, now: Now) -> Step:
    finding, state = event.finding, loop.verification
    if finding.measured:
        loop = loop._replace(scores=loop.scores.with_best(finding.measured.best))
    if step := verdicts.stop_or_ask_again(loop, finding, now, judge):
        return step
    state = verdicts.protecting_again(state, finding.verifier).with_finding(finding)
    if finding.verdict is not Verdict.PASSED:
        state = state._replace(last_failure=finding)
    return judge(loop._replace(verification=state), now)


def _on_settled(loop: Loop, event: Settled, now: Now) -> Step:
    attempt, known = event.attempt, loop.scores
    known = known._replace(
        tried=(*known.tried, attempt)[-KEPT_TRIES:], fingerprint=event.fingerprint
    )
    if attempt.kept:
        known = known._replace(
            best=attempt.score, tree=event.tree, iteration=loop.iteration, kept=known.kept + 1
        )
        loop = with_stall_reset(loop)
    loop = with_files(loop, event.fingerprint)._replace(scores=known)
    if attempt.kept and is_at_target(loop, known.best):
        return end(loop, Ending.DONE)
    return next_turn(loop, now)


def _idea(loop: Loop) -> str:
    lines = loop.dialogue.replies[-1].split("\n") if loop.dialogue.replies else []
    said = [line for line in lines if line.strip() and "<promise>" not in line.lower()]
    return headline(said[-1], IDEA_CHARS) if said else ""
