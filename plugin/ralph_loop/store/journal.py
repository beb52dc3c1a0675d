"""Stores what a backlog run needs to resume after a kill, and locks out other runs."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum, auto
from typing import NamedTuple

from ralph_loop.core.attempts import Attempt
from ralph_loop.core.backlog import RunOptions
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Owner
from ralph_loop.store import records
from ralph_loop.store.formats import Format
from ralph_loop.system import files, identity, paths, supervisor


class Entries(NamedTuple):
    attempts: tuple[Attempt, ...] = ()
    held: dict[str, str] = {}  # Each branch holds proven work, with a digest of its task.
    run: str = ""
    driver: Owner | None = None
    options: str = "{}"  # These were typed for the latest run. They are in JSON.
    run_options: RunOptions = RunOptions()
    last_file: str = ""
    last_branch: str = ""
    last_text: str = ""
    scaffold: tuple[str, ...] = ()  # `init` wrote these files.
    holds_sentinel: bool = False


_ADVICE = "Look in `git status` and the task file for unfinished work, then move that file away."
JOURNAL = Format("journal", Entries, 3, nested=True, advice=_ADVICE)


class RunCommand(StrEnum):
    """A user's command to a whole run, from another terminal."""

    PAUSE = auto()
    CANCEL = auto()


class Journal:
    def __init__(self, project: str) -> None:
        self.project = project
        self.folder = os.path.join(paths.records(), "backlogs", records.project_name(project))
        self._file = os.path.join(self.folder, "journal.json")
        self._lock_file = os.path.join(self.folder, "lock")
        self._writing = threading.RLock()
        self.entries = self._load()
        self.last_heartbeat = 0.0  # This is when the run before ours was last alive.
        # Until the user's edits since then are noted, a new heartbeat would make them the agent's.
        self.edits_noted = False

    @property
    def live(self) -> bool:
        return self.entries.driver is not None and identity.alive(self.entries.driver)

    def update(self, change: Callable[[Entries], Entries]) -> None:
        with self._writing:
            if (entries := change(self.entries)) != self.entries:
                JOURNAL.write(self._file, entries)
                self.entries = entries

    def attempt(self, key: str) -> Attempt | None:
        return next((each for each in self.entries.attempts if each.task.key == key), None)

    def put(self, key: str, attempt: Attempt | None) -> None:
        """Sets or removes the attempt at one task."""
        with self._writing:
            if attempt != self.attempt(key):
                others = [each for each in self.entries.attempts if each.task.key != key]
                attempts = (*others, attempt) if attempt else tuple(others)
                self.update(lambda entries: entries._replace(attempts=attempts))

    def hold(self, branch: str, digest: str | None) -> None:
        with self._writing:
            held = {name: each for name, each in self.entries.held.items() if name != branch}
            held |= {branch: digest} if digest else {}
            self.update(lambda entries: entries._replace(held=held))

    def text_before_agent(self, file: str) -> str | None:
        """Returns a task file's earlier text, if an agent may have edited the file since."""
        exposed = (each for each in self.entries.attempts if each.agent_has_task_file)
        return next((each.in_place.file_text for each in exposed if each.file == file), None)

    def send(self, command: RunCommand) -> None:
        files.replace_text(os.path.join(self.folder, command), "", durable=False)

    def take(self, command: RunCommand) -> bool:
        return files.remove_if_exists(os.path.join(self.folder, command))

    def heartbeat(self, margin: float = supervisor.GRACE_SECONDS + 0.2) -> None:
        """Records the time. Later edits are the user's, but a killed run's agent lags a little."""
        if self.edits_noted:
            os.utime(self._lock_file, (moment := time.time() + margin, moment))

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps other runs out. Where there is a `.ralph`, it also holds meta-ralph's lock."""
        sentinel = os.path.join(self.project, ".ralph", ".lock")
        files.private_folder("backlogs")
        os.makedirs(self.folder, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self._lock_file, wait=False))
            except OSError:
                raise Refusal(
                    "A backlog is already being worked on in this project. "
                    "Let it finish, or stop it with `ralph-loop cancel`."
                ) from None
            self.entries = self._load()
            self.last_heartbeat = os.path.getmtime(self._lock_file)
            for stale in RunCommand:
                self.take(stale)
            if os.path.lexists(sentinel) and not self.entries.holds_sentinel:
                raise Refusal(
                    f"{sentinel} says that another driver is running. If none is, remove it."
                )
            if os.path.isdir(os.path.dirname(sentinel)):
                self.update(lambda entries: entries._replace(holds_sentinel=True))
                os.makedirs(sentinel, exist_ok=True)
                stack.callback(self._release, sentinel)
            yield

    def _release(self, sentinel: str) -> None:
        with suppress(OSError):  # The agent or the user has removed it, or put something in it.
            os.rmdir(sentinel)
        self.update(lambda entries: entries._replace(holds_sentinel=False))

    def _load(self) -> Entries:
        return JOURNAL.read(self._file) or Entries()
