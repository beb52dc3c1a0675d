"""What follows each ending, once: the loop's change is kept, and the observers are told."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ralph_loop import plugins
from ralph_loop.core.errors import RalphError, explain
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Loop
from ralph_loop.git import changes, copy
from ralph_loop.git.checkpoints import Snapshot
from ralph_loop.runtime import views
from ralph_loop.store.record import Record


def conclude(record: Record, loop: Loop) -> list[str]:
    """For when the agent has stopped. Returns what went wrong, which changes nothing."""
    if loop.running:  # it has been taken up elsewhere
        return []
    # Without it, `diff` compares with the files as they are then.
    with suppress(RalphError, OSError):
        if not os.path.exists(record.change_file):
            changes.write_patch(Snapshot(record.snapshot, loop.folder), record.change_file)
    remove_scratch(record)
    return tell_once(record, loop)


@contextmanager
def change_of(record: Record, loop: Loop) -> Iterator[BinaryIO]:
    """A unified diff of all that the loop changed: up to its ending, or else up to now."""
    with tempfile.TemporaryDirectory(prefix="ralph-loop-") as folder:
        path = record.change_file
        if loop.running or not os.path.exists(path):
            if not os.path.isdir(loop.folder):
                raise RalphError(f"The change cannot be shown, because {loop.folder} is gone.")
            path = os.path.join(folder, "change")
            changes.write_patch(Snapshot(record.snapshot, loop.folder), path)
        with open(path, "rb") as patch:
            yield patch


def remove_scratch(record: Record) -> None:
    shutil.rmtree(record.path("scratch"), ignore_errors=True)
    copy.remove_leftovers(record.id)


def tell_once(record: Record, loop: Loop) -> list[str]:
    try:
        open(record.path(f"told-{loop.ticket}"), "x").close()
    except FileExistsError:
        return []
    except OSError:  # a full disk is worth hearing of, even twice
        pass
    return tell({"event": "ended", **views.full(loop)}, loop.settings)


def tell(event: dict[str, object], settings: Settings) -> list[str]:
    try:
        observers = plugins.observers()
    except RalphError as error:
        return [str(error)]
    problems = []
    for name, observer in observers.items():
        try:
            observer.ended(json.loads(json.dumps(event)), settings)  # plain, and its own
        except Exception as error:
            problems.append(f"{name} failed: {explain(error)}")
    return problems
