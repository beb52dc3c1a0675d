"""Checks that were green all along say nothing about a backlog task that changed nothing."""

from ralph_loop.core.settings import Settings
from ralph_loop.core.state import WORK, Finding, Verdict
from ralph_loop.verify import Claim
from ralph_loop.verify.guard import kinds


class Work:
    name = WORK

    def applies(self, settings: Settings) -> bool:
        return False  # A backlog asks for it by name.

    def verify(self, claim: Claim) -> Finding:
        changed = set(claim.history.changed_files()).difference(claim.loop.backlog.bookkeeping)
        if not all(map(kinds.is_cache_or_dependency, changed)):
            return Finding(self.name, Verdict.PASSED, "The task changed files.")
        detail = "No file was changed for this task, so the checks do not show that it is done."
        return Finding(self.name, Verdict.UNPROVEN, detail)
