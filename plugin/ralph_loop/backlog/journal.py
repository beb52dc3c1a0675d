"""What a run must know to carry on after being killed, and the lock that keeps it alone."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from ralph_loop import files, places
from ralph_loop.core.backlog import Outcome, Task
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.processes.keeper import GRACE_SECONDS
from ralph_loop.records import store
from ralph_loop.records.codec import decode, encode

FORMAT = 1


class Attempt(NamedTuple):
    """At one task. It is recorded before each step that changes the repository."""

    task: Task
    file: str
    file_text: str  # as it was when the attempt began
    branch: str
    base: str
    users_files: tuple[str, ...]  # untracked, and never ours to commit or remove
    kept: dict[str, str]  # uncommitted files of ours, which a rollback must put back
    loops: tuple[str, ...] = ()  # the task's, then those that repair its commit
    at_rest: bool = False  # stopped in order, so any later change to the file is the user's
    outcome: Outcome | None = None  # once the latest loop is over
    why: str = ""
    saved_on: str = ""


class Entries(NamedTuple):
    attempt: Attempt | None = None
    options: str = "{}"  # as typed for the latest run, in JSON
    only: str | None = None
    last_file: str = ""
    last_branch: str = ""
    last_text: str = ""
    scaffold: tuple[str, ...] = ()  # what `init` wrote
    holds_sentinel: bool = False


class Journal:
    def __init__(self, project: str) -> None:
        self.project = project
        self.folder = os.path.join(places.records(), "backlogs", store.project_name(project))
        self._file = os.path.join(self.folder, "journal.json")
        self._pulse = os.path.join(self.folder, "lock")
        self.entries = self._load()

    def update(self, **changes: object) -> None:
        self.entries = self.entries._replace(**changes)  # type: ignore[arg-type]
        files.replace_text(
            self._file, json.dumps({"format": FORMAT, "journal": encode(self.entries)})
        )

    def beat(self, margin: float = GRACE_SECONDS + 0.2) -> None:
        """Files written after the last beat are the user's. A killed run's agent lags a little."""
        os.utime(self._pulse, (moment := time.time() + margin, moment))

    def last_beat(self) -> float:
        return os.path.getmtime(self._pulse)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Also holds `.ralph/.lock`, where there is a `.ralph`, for meta-ralph's own drivers."""
        sentinel = os.path.join(self.project, ".ralph", ".lock")
        store.private_folder("backlogs")
        os.makedirs(self.folder, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self._pulse, wait=False))
            except OSError:
                raise Refusal(
                    "A backlog is already being worked on in this project. "
                    "Let it finish, or stop it with `ralph-loop cancel`."
                ) from None
            self.entries = self._load()
            if os.path.lexists(sentinel) and not self.entries.holds_sentinel:
                raise Refusal(
                    f"{sentinel} says that another driver is running. If none is, remove it."
                )
            if os.path.isdir(os.path.dirname(sentinel)):
                self.update(holds_sentinel=True)
                os.makedirs(sentinel, exist_ok=True)
                stack.callback(self._release, sentinel)
            yield

    def _release(self, sentinel: str) -> None:
        with suppress(OSError):
            os.rmdir(sentinel)
        self.update(holds_sentinel=False)

    def _load(self) -> Entries:
        try:
            stored = json.loads(files.read_text(self._file))
            if stored["format"] != FORMAT:
                raise ValueError("it is from a newer ralph-loop")
            entries: Entries = decode(Entries, stored["journal"], "journal")
        except FileNotFoundError:
            return Entries()
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise RalphError(
                f"{self._file} cannot be read ({error}). Look over `git status` and the task "
                "file for the work of an unfinished task, then move that file away."
            ) from None
        return entries
