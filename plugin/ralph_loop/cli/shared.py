"""What several commands need."""

import os
from argparse import ArgumentParser

from ralph_loop import owners
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import Loop
from ralph_loop.core.text import headline
from ralph_loop.records import store
from ralph_loop.records.record import Record
from ralph_loop.tree import project


def add_id(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="a loop's id or its start (default: this project's)"
    )


def choose_loop(id: str | None) -> Record | None:
    """The loop named, else this project's live one, else its latest."""
    loops, unreadable = store.survey(None if id else project.find(os.getcwd()))
    if id:
        chosen = [found for found in loops if found[1].id.startswith(id.lower())]
        unreadable = {record: why for record, why in unreadable.items() if record.id.startswith(id)}
    else:
        chosen = [found for found in loops if is_live(found[1])] or loops[:1]
    if len(chosen) > 1:
        listed = "".join(f"\n  {loop.id}  {headline(loop.task)}" for _, loop in chosen)
        raise Refusal(f"That could be any of these loops. Give its ID:{listed}")
    if unreadable and (not chosen or chosen[0][1].final):
        raise RalphError("\n".join(unreadable.values()))
    if id and not chosen:
        raise Refusal(f"There is no loop {id}. `ralph-loop status --all` lists them.")
    return chosen[0][0] if chosen else None


def is_live(loop: Loop) -> bool:
    return loop.running and not owners.desertion(loop)


def refuse_inside_loop(command: str) -> None:
    loop = os.environ.get("RALPH_LOOP_ID") or owners.loop_above(
        loop for _, loop in store.survey(None)[0]
    )
    if loop:
        raise Refusal(
            f"`ralph-loop {command}` is for people, and this call comes from within loop {loop}. "
            "Run it in a terminal of your own."
        )
