"""Starts a new loop on a finished one's task, with the user's objection."""

import os
import shutil

from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import Cancelled
from ralph_loop.core.loop import Dialogue, Loop, Reopening
from ralph_loop.core.settings import Strategy
from ralph_loop.core.state import HEADLESS, KEPT_NAMES, Ending, Note
from ralph_loop.runtime import endings, headless, launch, liveness
from ralph_loop.store import records
from ralph_loop.store.check_runs import CheckRuns
from ralph_loop.store.file_history import WATCHED, FileHistory
from ralph_loop.store.record import Record
from ralph_loop.store.start_files import StartFiles
from ralph_loop.store.timeline import Timeline
from ralph_loop.verify import watch


def latest(record: Record) -> Record:
    """Follows a loop to its last reopening, which has all the objections and doubts."""
    for later, loop in reversed(records.list_loops(record.load().project)[0]):
        if loop.reopened and loop.reopened.loop == record.id:
            record = later
    return record


def prepare(record: Record, options: dict[str, object]) -> launch.ResolvedConfig:
    old = liveness.pause_if_dead(record)
    if old.running:
        raise Refusal(f"Loop {old.id} is still running. Add to its task with: ralph-loop say TEXT")
    if old.interval or (old.backlog.id and old.ending is not Ending.DONE):
        raise Refusal(f"Loop {old.id} has no finished task. Use `ralph-loop say`, then `resume`.")
    if old.owner.host != HEADLESS and "agent_command" in options:  # It has no conversation.
        options = {"strategy": Strategy.RESET, **options}
    return launch.revise(old, options, headless.context(old, options))


def begin(record: Record, config: launch.ResolvedConfig, objection: str) -> launch.Launch:
    if was_open := (old := record.load()).resumable:  # Two loops must not go on with one task.
        old = record.apply(Cancelled("It was reopened."))[0]
    # A loop that was cancelled in a host's turn has had no last checkpoint either.
    if was_open or not os.path.exists(record.change_file):
        config = config._replace(warnings=[*config.warnings, *endings.conclude(record, old)])
    note = Note(os.urandom(6).hex(), objection, said=True)
    dialogue = Dialogue(notes=(*old.dialogue.notes, note), replies=old.dialogue.replies)
    return launch.begin(
        config, old.task, headless.context(), dialogue=dialogue,
        prepare=lambda loop, history: _take_over(old, loop, history),
    )  # fmt: skip


def _take_over(old: Loop, loop: Loop, history: FileHistory) -> Loop:
    """Gives the new loop the first one's start for its doubts, less what the user has changed."""
    timeline = Timeline(old)
    earlier, objects = timeline.history, history.checkpoints.objects
    first = WATCHED.require(earlier.first_watched_file if old.reopened else earlier.watched_file)
    ended = timeline.states[-1].tree if timeline.states[1:] else history.start
    worked_on = earlier.changed_files(ended)
    # A file that both have changed is still the agent's to answer for.
    changes = objects.changes(ended, history.start)
    users = {c.path: c.after for c in changes if c.before == objects.find(first.tree, c.path)}
    watched = watch.with_users_edits(history, first, users, records.of_loop(old))
    WATCHED.write(history.first_watched_file, watched)
    if os.path.isdir(results := CheckRuns(old, bool(old.reopened)).folder) and watched == first:
        shutil.copytree(results, CheckRuns(loop, first=True).folder)
    StartFiles(loop).take_over(StartFiles(old))
    files = dict.fromkeys([*(old.reopened.files if old.reopened else ()), *worked_on])
    return loop._replace(reopened=Reopening(old.id, tuple(files)[:KEPT_NAMES]))
