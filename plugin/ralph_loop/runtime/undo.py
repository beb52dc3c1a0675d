"""Takes the files back to one of a loop's checkpoints, and spares all else."""

import os
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Status
from ralph_loop.core.text import listing
from ralph_loop.git import restore
from ralph_loop.git.carry import carry
from ralph_loop.runtime import liveness, lost_edits
from ralph_loop.store import records
from ralph_loop.store.file_history import Author
from ralph_loop.store.record import Record
from ralph_loop.store.timeline import Timeline
from ralph_loop.system import files
from ralph_loop.verify.guard import kinds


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
            raise Refusal(_no_checkpoint(record))
        checkpoints, objects = timeline.checkpoints, timeline.checkpoints.objects
        target, conflicts = timeline.after(iteration)
        kept = {path: objects.find(left.tree, path) for path in loop.backlog.bookkeeping}
        changes = list(objects.changes(left.tree, target := objects.edit(target, kept)))
        large = [
            c.path for c in changes if any(map(checkpoints.is_placeholder, (c.before, c.after)))
        ]
        # The loop may have dropped an ignore rule, and so have brought the user's files into view.
        added = {c.path for c in changes if not c.after and not objects.find(history.start, c.path)}
        rules_differ = any(kinds.name_of(c.path) == ".gitignore" for c in changes)
        spared = [
            *large,
            *restore.ignored_by(checkpoints, target, added if rules_differ else set()),
        ]
        target = objects.edit(target, {path: objects.find(left.tree, path) for path in spared})
        now = checkpoints.with_files(left.tree, [change.path for change in changes])
        reports = set(filter(kinds.may_be_report, history.ever_written()))
        wanted, more = carry(checkpoints, left.tree, target, now, reports)
        todo = list(objects.changes(now, wanted))
        removed = {change.path for change in todo if not change.after}
        for change in (change for change in todo if change.after):
            more += set(restore.in_the_way(loop.project, change.path)) - removed
        if conflicts or more:
            raise Refusal(_overlap(record, sorted({*conflicts, *more})))
        restore.put_back(checkpoints, wanted, [change.path for change in todo], loop.project)
        history.save(iteration, target, Author.UNDO)
    commits = lost_edits.commits(loop)
    return Undone([change.path for change in todo], large, left.iteration, commits)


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


def _no_checkpoint(record: Record) -> str:
    if was_killed(record) and not record.load().final:
        return (
            f"Loop {record.id} was killed in its first turn, so its changes cannot be told from "
            f"later ones. To take back both: ralph-loop cancel {record.id}, and then undo it."
        )
    return (
        f"Loop {record.id} has no checkpoint after its start. To take back its diff, run this "
        f"in the project's root: ralph-loop diff {record.id} | git apply -R"
    )


def _overlap(record: Record, paths: list[str]) -> str:
    advice = "Put those changes aside, or edit the files by hand."
    if was_killed(record):
        advice += " If they are those of the turn that was killed, cancel the loop first."
    return (
        f"Nothing was undone, since later changes overlap the loop's in: {listing(paths)}. {advice}"
    )
