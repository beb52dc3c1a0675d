"""The transitions from a claim to done, or back to work."""

from ralph_loop.core.effects import Announce, News, Verify
from ralph_loop.core.events import Judged
from ralph_loop.core.moves import Step, advance, end, go_on, see
from ralph_loop.core.state import ORACLE, Ending, Finding, Loop, Now, Phase, Rejection, Verdict

KEPT_REJECTIONS = 20


def verify(loop: Loop, now: Now) -> Step:
    """Asks the next verifier. This is the only way to done."""
    verifier = loop.next_verifier
    if verifier is None:
        return end(loop, Ending.DONE)
    loop = advance(loop, Phase.VERIFYING)
    if verifier == ORACLE:
        # With no file changed, the work is the reply itself, and that is new each time.
        for earlier in loop.rejected if loop.tree != loop.start_tree else ():
            if earlier.tree == loop.tree:
                return _send_back(loop, Finding(ORACLE, Verdict.FAILED, earlier.reasons), now)
        if limit := loop.limit_reached:
            return end(loop, limit)
    return loop, [Announce(News.VERIFYING), Verify(verifier)]


def take_judgement(loop: Loop, event: Judged, now: Now) -> Step:
    finding = event.finding
    if finding.verifier == ORACLE and event.tree != loop.tree:
        finding = Finding(ORACLE, Verdict.UNCLEAR, "The files changed while it was reading them.")
        loop = loop._replace(findings=())
    loop = see(loop, event.tree)._replace(limit_waits=0)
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
        rejected = (*others, Rejection(loop.tree, finding.detail))[-KEPT_REJECTIONS:]
        loop = loop._replace(rejections=loop.rejections + 1, rejected=rejected)
    return go_on(loop, now)
