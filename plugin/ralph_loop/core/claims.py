"""The transitions from a claim to done, or back to work."""

from ralph_loop.core.effects import Announce, NoticeKind, Verify
from ralph_loop.core.events import Judged
from ralph_loop.core.state import (
    ORACLE,
    PROTECT,
    Ending,
    Finding,
    Loop,
    Now,
    Phase,
    Ruling,
    Stage,
    Verdict,
)
from ralph_loop.core.transitions import Step, advance, end, go_on, pause, see

KEPT_REJECTIONS = 20


def verify(loop: Loop, now: Now) -> Step:
    """Asks the next verifier. This is the only way to done."""
    if loop.unheard:  # the claim is about a task that has changed since
        return go_on(loop._replace(findings=()), now)
    verifier = loop.next_verifier
    if verifier is None:
        return end(loop, Ending.DONE)
    loop = advance(loop, Phase.VERIFYING)
    if loop.pausing and awaits_github(loop):
        return pause(loop)
    if verifier == ORACLE:
        if loop.approved and loop.approved.tree == loop.tree:
            approval = Finding(ORACLE, Verdict.PASSED, loop.approved.reasons)
            return verify(loop._replace(findings=(*loop.findings, approval)), now)
        # With no file changed, the work is the reply itself, and that is new each time.
        for earlier in loop.rejected if loop.tree != loop.start_tree else ():
            if earlier.tree == loop.tree:
                return _send_back(loop, Finding(ORACLE, Verdict.FAILED, earlier.reasons), now)
        if limit := loop.limit_reached:
            return end(loop, limit)
    return loop, [Announce(NoticeKind.VERIFYING), Verify(verifier)]


def awaits_github(loop: Loop) -> bool:
    late = loop.phase is Phase.VERIFYING and loop.stage in (Stage.CI, Stage.MERGE)
    return late and Stage.CI in loop.stages


def take_judgement(loop: Loop, event: Judged, now: Now) -> Step:
    finding = event.finding
    if finding.verifier == ORACLE and event.tree != loop.tree:
        finding = Finding(ORACLE, Verdict.UNCLEAR, "The files changed while it was reading them.")
        loop = loop._replace(findings=())
    elif event.tree != loop.tree and finding.verifier in set(loop.verifiers) - {PROTECT}:
        # What the checks wrote may include a protected file.
        loop = loop._replace(findings=tuple(f for f in loop.findings if f.verifier != PROTECT))
    loop = see(_with_approval(loop, finding, event.tree), event.tree)._replace(limit_waits=0)
    match finding.verdict:
        case Verdict.PASSED:
            return verify(loop._replace(findings=(*loop.findings, finding)), now)
        case Verdict.DOUBTFUL if finding.verifier != ORACLE:
            return _take_doubt(loop, finding, now)
        case Verdict.UNPROVEN if finding.verifier != ORACLE and loop.has_oracle:
            return verify(loop._replace(findings=(*loop.findings, finding)), now)
        case Verdict.FAILED | Verdict.UNPROVEN:
            return _send_back(loop, finding, now)
        case _ if loop.asked_twice:
            return end(loop, Ending.NO_VERDICT, f"{finding.verifier}: {finding.detail}")
        case _:
            return verify(loop._replace(asked_twice=True), now)


def _with_approval(loop: Loop, finding: Finding, tree: str) -> Loop:
    """Where stages follow the oracle, it is not paid twice to approve the same files."""
    if finding.verdict is not Verdict.PASSED or not loop.stages or loop.unheard:
        return loop
    if finding.verifier == ORACLE:
        return loop._replace(approved=Ruling(tree, finding.detail), rejections=0)
    if finding.verifier == Stage.COMMIT.step and loop.approved and loop.approved.tree == loop.tree:
        return loop._replace(approved=loop.approved._replace(tree=tree))
    return loop


def _take_doubt(loop: Loop, doubt: Finding, now: Now) -> Step:
    """The oracle rules on it. In a plain loop the agent first gets the chance to undo it."""
    told = loop.known_doubt is not None and loop.known_doubt.files == doubt.files
    if ORACLE not in loop.verifiers and not told:
        return _send_back(loop._replace(known_doubt=doubt), doubt, now)
    if not loop.has_oracle:
        return end(loop, Ending.TESTS_CHANGED, doubt.detail)
    return verify(loop._replace(findings=(*loop.findings, doubt)), now)


def _send_back(loop: Loop, finding: Finding, now: Now) -> Step:
    loop = loop._replace(findings=(*loop.findings, finding), last_failure=finding)
    if finding.verifier == ORACLE:
        others = [earlier for earlier in loop.rejected if earlier.tree != loop.tree]
        rejected = (*others, Ruling(loop.tree, finding.detail))[-KEPT_REJECTIONS:]
        loop = loop._replace(rejections=loop.rejections + 1, rejected=rejected)
    return go_on(loop, now)
