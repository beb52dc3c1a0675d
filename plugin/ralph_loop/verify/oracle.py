"""Asks an independent agent whether the task is really done."""

from ralph_loop import prompts, tokens
from ralph_loop.core import promise
from ralph_loop.core.options import Settings
from ralph_loop.core.state import ORACLE, Finding, Verdict
from ralph_loop.core.text import headline
from ralph_loop.verify import Claim, evidence

CLAIM_TOKENS = 1500
REASONS_TOKENS = 2000


class Oracle:
    name = ORACLE

    def applies(self, settings: Settings) -> bool:
        return settings.ultrawork

    def verify(self, claim: Claim) -> Finding:
        loop = claim.loop
        prompt = prompts.render(
            "oracle",
            task=promise.inert(prompts.task_of(loop)),
            claim=prompts.quoted(tokens.tail(loop.replies[-1], CLAIM_TOKENS)),
            change=prompts.quoted(evidence.change_since_start(claim.snapshot)),
        )
        reply = claim.ask_oracle(prompt)
        reading = promise.read(reply, promise.VERIFIED, promise.REJECTED)
        if reading.yes == reading.no:
            problem = "It gave both verdicts" if reading.yes else "It gave no verdict"
            return Finding(ORACLE, Verdict.UNCLEAR, f"{problem}: {headline(reply, 300)}")
        verdict = Verdict.PASSED if reading.yes else Verdict.FAILED
        return Finding(ORACLE, verdict, tokens.excerpt(reading.rest, REASONS_TOKENS))
