"""The transitions of a backlog task's stages."""

from ralph_loop.core import claims
from ralph_loop.core.effects import NoticeKind
from ralph_loop.core.events import Altered, FollowUp, Inherited, Landed, Planned, StageReport
from ralph_loop.core.state import Ending, Finding, Loop, Now, Phase, Stage, Verdict
from ralph_loop.core.transitions import Step, announce, end, go_on, pause, see, work

FIX_TURNS = 3
CI_PASSED = "CI passed"
INHERITED = "This work was finished by an earlier run."

_IF_NEVER_MENDED = {Stage.COMMIT: Ending.NOT_COMMITTED, Stage.CI: Ending.HELD}


def take_report(loop: Loop, event: StageReport, now: Now) -> Step | None:
    match loop.phase, event:
        case Phase.WORKING, Planned():
            loop = loop._replace(plan=event.plan, failed_attempts=0, limit_waits=0)
            if limit := loop.limit_reached:
                return end(loop, limit)
            return pause(loop) if loop.pausing else announce(NoticeKind.PLANNED, work(loop))
        case Phase.WORKING, Inherited():
            return claims.verify(see(loop, event.tree)._replace(replies=(INHERITED,)), now)
        case Phase.VERIFYING, Altered() if not loop.asked_twice:
            return claims.verify(see(loop, event.tree)._replace(findings=(), asked_twice=True), now)
        case Phase.VERIFYING, FollowUp() | Altered():
            return _follow_up(see(loop, event.tree), event.finding, now)
    return None


def take_landing(loop: Loop, event: Landed, now: Now) -> Step:
    findings = (*loop.findings, Finding(Stage.MERGE.step, Verdict.PASSED, event.detail))
    return claims.verify(loop._replace(findings=findings, unheard=False), now)


def is_landing(loop: Loop) -> bool:
    return loop.phase is Phase.VERIFYING and loop.next_verifier == Stage.MERGE.step


def _follow_up(loop: Loop, finding: Finding, now: Now) -> Step:
    assert loop.stage
    ending = _IF_NEVER_MENDED.get(loop.stage)
    if ending and loop.follow_ups.count(finding.verifier) >= FIX_TURNS:
        return end(loop, ending, f"Not mended in {FIX_TURNS} turns. {finding.detail}")
    loop = loop._replace(
        findings=(*loop.findings, finding),
        last_failure=finding,
        follow_ups=(*loop.follow_ups, finding.verifier),
        stalled_turns=0,
    )
    return go_on(loop, now)
