"""The baseline: how the checks went on the files as they were at the start."""

from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import running


def take(loop: Loop, history: FileHistory) -> str:
    """Runs every check in the working folder, before the first turn. Says what fails.

    If the files have changed already, the baseline is left for the first claim, in a copy.
    """
    before, lines = history.checkpoints.take(), []
    if history.changed_files(before):
        return ""
    try:
        checks = [running.Check(loop, command, "baseline") for command in loop.settings.check]
        for run in running.confirmed([(check, check.run()) for check in checks]):
            if (why := running.sandbox_note(loop, run)) and not loop.settings.allow_old_failures:
                raise RalphError(why)
            CheckRuns(loop).save_baseline(run)
            if run.problem:
                tests = f" Failing: {listing(run.failures)}." if run.failures else ""
                lines.append(f"{run.name} {run.problem}.{tests}")
    finally:
        history.note_written(history.changes_since(before))
    return "\n".join(lines)
