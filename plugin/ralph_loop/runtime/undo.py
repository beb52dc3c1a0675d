"""Takes the files back to one of a loop's checkpoints, and spares all else."""

import os
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Status
from ralph_loop.core.text import listing
from ralph_loop.git import restore
from ralph_loop.git.carry import carry
from ralph_loop.git.runner import Git
from ralph_loop.runtime import liveness
from ralph_loop.store import records
from ralph_loop.store.file_history import Author
from ralph_loop.store.record import Record
from ralph_loop.store.timeline import Timeline
from ralph_loop.system import files


class Undone(NamedTuple):
    paths: list[str]
    too_large: list[str]
    came_from: int  # Undoing to this iteration takes the undo back.
    commits: int


def undo(record: Record, iteration: int) -> Undone:
    """Writes nothing unless all of it can be done. Only the paths that differ are read."""
    loop = liveness.pause_if_dead(record)
    _require_undoable(loop)
    with files.locked(record.path("files.lock")):
        timeline = Timeline(loop)
        history, left = timeline.history, timeline.states[-1]
        if len(timeline.states) == 1 and not loop.settings.metric:
            raise Refusal(
                f"Loop {loop.id} has no checkpoint after its start, so its changes cannot be told "
                f"from later ones. To take back both: ralph-loop diff {loop.id} | git apply -R"
            )
        checkpoints, objects = timeline.checkpoints, timeline.checkpoints.objects
        target, conflicts = timeline.after(iteration)
        kept = {path: objects.find(left.tree, path) for path in loop.backlog.bookkeeping}
        changes = list(objects.changes(left.tree, target := objects.edit(target, kept)))
        large = [
            c.path for c in changes if any(map(checkpoints.is_placeholder, (c.before, c.after)))
        ]
        target = objects.edit(target, {path: objects.find(left.tree, path) for path in large})
        now = checkpoints.with_files(left.tree, [change.path for change in changes])
        wanted, more = carry(checkpoints, left.tree, target, now, history.ever_written())
        todo = list(objects.changes(now, wanted))
        removed = {change.path for change in todo if not change.after}
        for change in (change for change in todo if change.after):
            more += set(restore.in_the_way(loop.project, change.path)) - removed
        if conflicts or more:
            raise Refusal(_overlap(record, loop, sorted({*conflicts, *more})))
        restore.put_back(checkpoints, wanted, [change.path for change in todo], loop.project)
        history.save(iteration, target, Author.UNDO)
    return Undone([change.path for change in todo], large, left.iteration, _commits(record, loop))


def was_killed(record: Record) -> bool:
    """Says whether the loop stopped with no last checkpoint."""
    return not os.path.exists(record.change_file)


def _require_undoable(loop: Loop) -> None:
    loops = (each for _, each in records.list_loops(loop.project)[0])
    if live := next(filter(liveness.is_live, loops), None):
        raise Refusal(f"Loop {live.id} is running in this project. Pause or cancel it first.")
    if loop.backlog.id and loop.status is not Status.DONE:
        raise Refusal(
            f"Task {loop.backlog.id} has not landed, so there is nothing to undo. "
            "`ralph-loop cancel` ends its run, and saves the work on a branch."
        )


def _overlap(record: Record, loop: Loop, paths: list[str]) -> str:
    advice = "Put those changes aside, or edit the files by hand."
    if was_killed(record):
        advice += " If they are those of the turn that was killed, cancel the loop first."
    return (
        f"Nothing was undone, since later changes overlap the loop's in: {listing(paths)}. {advice}"
    )


def _commits(record: Record, loop: Loop) -> int:
    first, last = (files.read_or_empty(record.path(name)) for name in ("commit", "last-commit"))
    last = last or ("HEAD" if was_killed(record) else first)
    span = f"{first}..{last}" if first else last
    return int(Git(loop.project).ask("rev-list", "--count", span, "--") or 0) if last else 0
