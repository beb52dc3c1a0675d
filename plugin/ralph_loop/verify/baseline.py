"""The baseline: how the checks went on the files as they were at the start."""

from ralph_loop.core.events import BaselineTaken
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import listing
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import FileHistory
from ralph_loop.verify import running


def take(loop: Loop, history: FileHistory) -> BaselineTaken:
    """Runs every check in the working folder, before the first turn. Says what fails.

    If the files have changed already, the baseline is left for the first claim, in a copy.
    """
    before, lines, stopped = history.checkpoints.take(), [], ""
    if history.changed_files(before):
        return BaselineTaken(loop.ticket, "")
    try:
        checks = [running.Check(loop, command, "baseline") for command in loop.settings.check]
        for run in running.confirmed([(check, check.run()) for check in checks]):
            stopped = stopped or running.sandbox_note(loop, run)
            CheckRuns(loop).save_baseline(run)
            if run.problem:
                tests = f" Failing: {listing(run.failures)}." if run.failures else ""
                lines.append(f"{run.name} {run.problem}.{tests}")
    finally:
        history.note_written(history.changes_since(before))
    return BaselineTaken(loop.ticket, "\n".join(lines), stopped_by_sandbox=stopped)
