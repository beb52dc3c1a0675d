"""Asks an independent agent whether the task is really done."""

from ralph_loop import prompts
from ralph_loop.core import promise
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import ORACLE, Finding, Verdict, verifier_title
from ralph_loop.core.text import headline
from ralph_loop.prompts import tokens
from ralph_loop.store import known_secrets
from ralph_loop.verify import Claim, evidence

CLAIM_TOKENS = 1500
FINDING_TOKENS = 3000
REASONS_TOKENS = 2000


class Oracle:
    name = ORACLE

    def applies(self, settings: Settings) -> bool:
        return settings.ultrawork

    def verify(self, claim: Claim) -> Finding:
        facts = _evidence(claim)
        if claim.loop.settings.metric:
            facts += f"\n\n{prompts.render('oracle_metric')}"
        reply = claim.ask_oracle(prompts.render("oracle", evidence=facts))
        reading = promise.read(reply, promise.VERIFIED, promise.REJECTED)
        if reading.yes == reading.no:
            problem = "It gave both verdicts" if reading.yes else "It gave no verdict"
            return Finding(ORACLE, Verdict.UNCLEAR, f"{problem}: {headline(reply, 300)}")
        verdict = Verdict.PASSED if reading.yes else Verdict.FAILED
        return Finding(ORACLE, verdict, tokens.excerpt(reading.rest, REASONS_TOKENS))


def _evidence(claim: Claim) -> str:
    loop, redact = claim.loop, known_secrets.redactor(claim.loop)
    findings = [
        f"The {verifier_title(found.verifier)}: "
        f"{tokens.excerpt(redact(found.detail), FINDING_TOKENS)}"
        for found in loop.verification.findings
    ]
    return prompts.render(
        "evidence",
        task=promise.inert(prompts.task_of(loop)),
        claim=prompts.quoted(tokens.tail(redact(loop.dialogue.replies[-1]), CLAIM_TOKENS)),
        findings=prompts.quoted("\n\n".join(findings)) or "No checks were run.",
        change=prompts.quoted(evidence.change_since_start(claim.history, redact)),
    )
