"""Helpers for the commands that act on an existing loop."""

import os
import sys
from typing import TYPE_CHECKING

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.events import Event
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import HEADLESS
from ralph_loop.core.text import headline, printable
from ralph_loop.git import project
from ralph_loop.runtime import liveness
from ralph_loop.store import records
from ralph_loop.store.record import Record

if TYPE_CHECKING:
    from ralph_loop.store.journal import Journal


def choose_loop(id: str | None) -> Record | None:
    """Finds the loop or the task named, else this project's live loop, else its latest."""
    if attempts := attempts_at(id):
        return attempts[-1]
    if id:
        chosen, unreadable = records.list_loops(None, prefix=id.lower())
    else:
        loops, unreadable = records.list_loops(project.find(os.getcwd()))
        chosen = [found for found in loops if liveness.is_live(found[1])] or loops[:1]
    if len(chosen) > 1:
        listed = "".join(f"\n  {loop.id}  {headline(loop.task)}" for _, loop in chosen)
        raise Refusal(f"That could be any of these loops. Give its ID:{listed}")
    if unreadable and (not chosen or chosen[0][1].final):
        raise RalphError("\n".join(unreadable.values()))
    if id and not chosen:
        raise Refusal(f"There is no loop or task {id}. `ralph-loop status --all` lists them.")
    return chosen[0][0] if chosen else None


def attempts_at(id: str | None) -> list[Record]:
    """Finds the loops of this project's task with that id, oldest first."""
    loops = records.list_loops(project.find(os.getcwd()))[0] if id else []
    wanted = (id or "").removeprefix("#").casefold()
    named = [
        (r, x) for r, x in loops if x.backlog.id and x.backlog.id.lstrip("#").casefold() == wanted
    ]
    # An earlier backlog may have had another task with that id.
    titles = [loop.task.partition("\n")[0] for _, loop in named]
    return [record for (record, _), title in zip(named, titles, strict=True) if title == titles[0]][
        ::-1
    ]


def latest_run() -> list[tuple[Record, Loop]]:
    """Lists the loops of the backlog run that a command with no ID means, newest first."""
    loops = records.list_loops(project.find(os.getcwd()))[0]
    current = [loop for _, loop in loops if liveness.is_live(loop)] or [x for _, x in loops[:1]]
    if not (current and all(loop.backlog.run for loop in current)):
        return []
    return [found for found in loops if found[1].backlog.run == current[0].backlog.run]


def require_loop(id: str | None) -> Record:
    if record := choose_loop(id):
        return record
    raise Refusal("No loop has run in this project. Start one with: ralph-loop run TASK")


def run_ending(project: str, run: str) -> str:
    """Says how a backlog run has ended, which no terminal saw if it was detached."""
    from ralph_loop.backlog import results
    from ralph_loop.store.journal import Journal

    try:
        journal = Journal(project)
    except RalphError:  # Its loops can still be shown.
        return ""
    result = None if journal.live else results.load(journal, run, [])
    return f"The backlog run: {result.title}. {result.why}".strip() if result else ""


def choose_run(id: str | None, stopped_too: bool = False) -> "Journal | None":
    """Finds the backlog run that a command with no ID means, however many tasks are running."""
    from ralph_loop.store.journal import Journal

    if id:
        return None
    try:
        journal = Journal(project.find(os.getcwd()))
    except RalphError:  # Its loops can still be reached.
        return None
    if not (journal.live or (stopped_too and journal.entries.attempts)):
        return None
    loops = [loop for _, loop in records.list_loops(journal.project)[0]]
    latest = [] if journal.live else loops[:1]
    candidates = [loop for loop in loops if liveness.is_live(loop)] or latest
    return journal if all(loop.backlog.run for loop in candidates) else None


def send(record: Record, event: Event) -> tuple[Loop, bool]:
    """Gives a loop the user's command. Returns the loop, and whether that ended it."""
    before = record.load()
    driven = liveness.is_live(before)
    loop, effects = record.apply(event)
    if effects:  # The driver would end the agent and the checks too, unless it is suspended.
        from ralph_loop.system import supervisor

        supervisor.sweep(loop.id)
    # A host's hook may never run again for a loop that has ended.
    if effects and not (driven and before.owner.host == HEADLESS):
        from ralph_loop.runtime import endings

        for problem in (endings.tell_once if driven else endings.conclude)(record, loop):
            print(f"ralph-loop: {printable(problem)}", file=sys.stderr)
    return loop, bool(effects)


def refuse_inside_loop(command: str) -> None:
    loop = os.environ.get("RALPH_LOOP_ID")
    loop = loop or liveness.enclosing_loop(each for _, each in records.list_loops(None)[0])
    if loop:
        raise Refusal(
            f"`ralph-loop {command}` is for people, and this call comes from within loop {loop}. "
            "Run it in a terminal of your own."
        )
