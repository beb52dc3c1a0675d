"""Saves a loop's diff and notifies the observers, once for each ending."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Interrupted
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.text import counted, listing
from ralph_loop.git import changes, copy
from ralph_loop.plugins import parts
from ralph_loop.runtime import lost_edits, scoreboard, views
from ralph_loop.runtime.observers import Notifier, Observer
from ralph_loop.store import records
from ralph_loop.store.best import Best
from ralph_loop.store.file_history import Author, FileHistory
from ralph_loop.store.record import Record
from ralph_loop.store.start_files import StartFiles
from ralph_loop.store.timeline import Timeline
from ralph_loop.system.debug import explain


def conclude(record: Record, loop: Loop) -> list[str]:
    """Wraps up a loop whose agent has stopped. Returns any problems, which change nothing."""
    if loop.running:  # It has been resumed elsewhere.
        return []
    problems = []
    if not os.path.exists(record.change_file):
        problems = leave_best(loop)
        with suppress(RalphError, OSError):  # `diff` then compares with the files as they are.
            save_change(record, loop)
        if loop.settings.metric and (commits := lost_edits.commits(loop)):
            problems.append(
                f"No branch was moved: the agent's {counted(commits, 'commit')} may hold undone "
                "work. The files are what counts."
            )
    remove_scratch(record)
    if loop.final:
        StartFiles(loop).discard()
    return problems + tell_once(record, loop)


def leave_best(loop: Loop) -> list[str]:
    """Undoes a turn that a loop with a metric has not kept. Says so, if it was cut short."""
    if not loop.settings.metric:
        return []
    try:
        best = Best(loop, history := FileHistory(loop))
        if (last := history.last()).author is Author.UNDO and last.tree != best.tree:
            return []  # The user has chosen other files, after a kill.
        loops = records.list_loops(loop.project)[0]
        if later := [
            each.id
            for _, each in loops
            if each.started * 1e9 > history.saved_at() and each.started > loop.started
        ]:
            return [f"The best files were not restored, since loop {later[0]} has run here since."]
        undone = best.restore()
    except (RalphError, OSError) as error:
        return [f"The files are not the best ones. {explain(error)}"]
    way_back = scoreboard.way_back(loop, loop.iteration)
    return [f"Undone, since it was not judged: {listing(undone, 5)}. {way_back}"] if undone else []


def interrupt(record: Record, why: str) -> None:
    """Pauses a loop whose driver has failed, and so cannot announce the ending."""
    loop, effects = record.apply(Interrupted(record.load().ticket, why))
    if effects:
        conclude(record, loop)


def save_change(record: Record, loop: Loop) -> None:
    """Saves a checkpoint, which also covers a turn that was cut short, and the diff up to it."""
    history = FileHistory(loop)
    tree = history.checkpoints.take()
    if not loop.settings.metric and (last := history.last()).author is Author.UNDO:
        history.save_if_changed(last.iteration, tree, Author.USER)  # That was after a kill.
    elif not loop.settings.metric:
        history.save(loop.iteration, tree)
    lost_edits.note_commit(loop, "last-commit")
    changes.write_diff(
        history.checkpoints, history.start, history.work_in(tree), record.change_file
    )
    lost_edits.keep(loop, history, tree)


@contextmanager
def change_of(record: Record, loop: Loop, iteration: int = 0) -> Iterator[BinaryIO]:
    """Opens a unified diff of one turn, or of the whole loop: up to its ending, or up to now."""
    with tempfile.TemporaryDirectory(prefix="ralph-loop-") as folder:
        path = record.change_file
        if iteration:
            path, timeline = os.path.join(folder, "change"), Timeline(loop)
            changes.write_diff(timeline.checkpoints, *timeline.of_turn(iteration), path)
        elif loop.running or not os.path.exists(path):
            if not os.path.isdir(loop.root):
                raise RalphError(f"The change cannot be shown, because {loop.root} is gone.")
            path, history = os.path.join(folder, "change"), FileHistory(loop)
            changes.write_diff(history.checkpoints, history.start, history.work_in(), path)
        with open(path, "rb") as diff:
            yield diff


def remove_scratch(record: Record) -> None:
    for name in ("scratch", "scratch-worker"):
        shutil.rmtree(record.path(name), ignore_errors=True)
    copy.remove_leftovers(record.id)


def tell_once(record: Record, loop: Loop) -> list[str]:
    try:
        open(record.path(f"told-{loop.ticket}"), "x").close()
    except FileExistsError:
        return []
    except OSError:  # With a full disk, a repeated notification is better than none.
        pass
    return tell({"event": "ended", **views.full(loop)}, loop.settings)


def tell_waiting(loop: Loop) -> list[str]:
    """Runs --notify for a loop that waits for the user. Other observers hear only of endings."""
    try:
        Notifier().ended({"event": "waiting", **views.full(loop)}, loop.settings)
    except RalphError as error:
        return [f"{Notifier.name} failed: {error}"]
    return []


def tell(event: dict[str, object], settings: Settings) -> list[str]:
    try:
        observers: dict[str, Observer] = parts("observers")
    except RalphError as error:
        return [str(error)]
    problems = []
    for name, observer in observers.items():
        try:
            observer.ended(json.loads(json.dumps(event)), settings)  # Each gets a copy.
        except Exception as error:
            problems.append(f"{name} failed: {explain(error)}")
    return problems
