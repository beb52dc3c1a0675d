"""The guard's verdict."""

from ralph_loop.core.settings import Settings
from ralph_loop.core.state import GUARD, Finding, Verdict
from ralph_loop.core.text import listing
from ralph_loop.git.runner import GitError
from ralph_loop.verify import Claim
from ralph_loop.verify.guard import plan
from ralph_loop.verify.watch import Watch

KEPT_FILES = 200


class Guard:
    name = GUARD

    def applies(self, settings: Settings) -> bool:
        return bool(settings.check) and not settings.allow_test_changes

    def verify(self, claim: Claim) -> Finding:
        watched, checks = Watch(claim.history), claim.loop.settings.check
        todo = plan.make(watched, checks)
        files, detail = _replay(claim, watched, todo) if todo.paths else ([], "")
        if losses := plan.inline_losses(watched, checks):
            names = listing([f"{name} in {path}" for path in losses for name in losses[path]])
            files += losses
            lost = f"Tests in source files were removed, altered or switched off: {names}."
            detail = f"{lost}\n\n{detail}"
        if not files:
            return Finding(self.name, Verdict.PASSED, "The pass does not rest on changed tests.")
        kept = tuple(sorted(files)[:KEPT_FILES])
        return Finding(self.name, Verdict.DOUBTFUL, detail.strip(), kept)


def _replay(claim: Claim, watched: Watch, todo: plan.Plan) -> tuple[list[str], str]:
    """Replays the original tests. Returns the files in doubt, and why."""
    from ralph_loop.git.copy import NoReplay
    from ralph_loop.verify.guard import replay

    try:
        failure = replay.failure(claim, watched, todo)
    except (NoReplay, OSError, GitError) as error:
        suspects = plan.suspects(todo, watched)
        why = f"The original tests could not be replayed: {error}."
        changed = f"Tests or their configuration were changed: {watched.describe(suspects)}."
        return suspects, f"{changed}\n\n{why}" if suspects else ""
    if failure is None:
        return [], ""
    files = sorted({*todo.restore, *todo.configuration}) or todo.paths
    because = f"The checks pass only because of changes to {watched.describe(files)}."
    return files, f"{because}\n\nWith the originals, {failure.report()}"
