"""What a run must know to carry on after being killed, and the lock that keeps it alone."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum, auto
from typing import NamedTuple

from ralph_loop.core.backlog import Outcome, RunOptions, Task
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.state import Owner
from ralph_loop.runtime import liveness
from ralph_loop.store import records
from ralph_loop.store.codec import decode, encode
from ralph_loop.system import files, paths
from ralph_loop.system.supervisor import GRACE_SECONDS

FORMAT = 1


class Attempt(NamedTuple):
    """At one task. It is recorded before each step that changes the repository."""

    task: Task
    file: str
    target: str  # the branch that the work is for
    base: str
    loop: str = ""
    users_files: tuple[str, ...] = ()  # never ours to commit or remove
    kept: dict[str, str] = {}  # the text of files of ours, from before the agent had them
    outcome: Outcome | None = None
    why: str = ""
    commit: str = ""  # the one that lands, or is about to
    saved_on: str = ""

    # In the user's checkout
    as_left: Task | None = None  # in the task file, when it came to rest
    file_text: str = ""  # as it was when the attempt began
    at_rest: bool = False  # stopped in order, so any later change to the file is the user's

    # In a worktree
    worktree: str = ""
    branch: str = ""
    set_up: dict[str, str] = {}  # the tracked files that --setup changed, each with a digest
    inherited: str = ""  # a commit with work that an earlier run proved
    learnt: str = ""
    aside: tuple[str, ...] = ()  # files that are moved out while the checks run without them
    needs_leftovers: bool = False  # its checks pass only with files that no commit holds
    detached: bool = False  # the work is on its branch, and the worktree is used for landing
    onto: str = ""  # the target's commit that `commit` builds on

    # With a pull request
    pull: int = 0
    pushed: tuple[str, ...] = ()  # what we may find on our remote branch
    published: bool = False  # it holds all of the work

    def account(self) -> str:
        """Why it has not landed, and where its work is."""
        pull = f" Its pull request is #{self.pull}." * bool(self.pull)
        saved = f" Its work is on the branch {self.saved_on}" * bool(self.saved_on)
        return f"{self.why}{pull}{saved}".strip()


class Entries(NamedTuple):
    attempts: tuple[Attempt, ...] = ()
    held: dict[str, str] = {}  # branches of proven work, each with a digest of its task
    run: str = ""
    driver: Owner | None = None
    options: str = "{}"  # as typed for the latest run, in JSON
    shape: RunOptions = RunOptions()
    last_file: str = ""
    last_branch: str = ""
    last_text: str = ""
    scaffold: tuple[str, ...] = ()  # what `init` wrote
    holds_sentinel: bool = False


class Order(StrEnum):
    """From another terminal, to a whole run."""

    PAUSE = auto()
    CANCEL = auto()


class Journal:
    def __init__(self, project: str) -> None:
        self.project = project
        self.folder = os.path.join(paths.records(), "backlogs", records.project_name(project))
        self._file = os.path.join(self.folder, "journal.json")
        self._pulse = os.path.join(self.folder, "lock")
        self._writing = threading.RLock()
        self.entries = self._load()
        self.last_beat = 0.0  # of the run before ours

    @property
    def live(self) -> bool:
        return self.entries.driver is not None and liveness.alive(self.entries.driver)

    def update(self, **changes: object) -> None:
        with self._writing:
            entries = self.entries._replace(**changes)  # type: ignore[arg-type]
            files.replace_text(
                self._file, json.dumps({"format": FORMAT, "journal": encode(entries)})
            )
            self.entries = entries

    def put(self, key: str, attempt: Attempt | None) -> None:
        """Sets or removes the attempt at one task."""
        with self._writing:
            others = [each for each in self.entries.attempts if each.task.key != key]
            self.update(attempts=(*others, attempt) if attempt else tuple(others))

    def hold(self, branch: str, digest: str | None) -> None:
        with self._writing:
            held = {name: each for name, each in self.entries.held.items() if name != branch}
            if (held := held | ({branch: digest} if digest else {})) != self.entries.held:
                self.update(held=held)

    def text_before_agent(self, file: str) -> str | None:
        """Of a task file that an agent has, or was killed with, in its hands."""
        for attempt in self.entries.attempts:
            if attempt.file == file and not (attempt.worktree or attempt.at_rest):
                return None if attempt.outcome is Outcome.DONE else attempt.file_text
        return None

    def give(self, order: Order) -> None:
        files.replace_text(os.path.join(self.folder, order), "", durable=False)

    def take(self, order: Order) -> bool:
        return files.remove_if_exists(os.path.join(self.folder, order))

    def beat(self, margin: float = GRACE_SECONDS + 0.2) -> None:
        """Files written after the last beat are the user's. A killed run's agent lags a little."""
        os.utime(self._pulse, (moment := time.time() + margin, moment))

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Also holds `.ralph/.lock`, where there is a `.ralph`, for meta-ralph's own drivers."""
        sentinel = os.path.join(self.project, ".ralph", ".lock")
        records.private_folder("backlogs")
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
            self.last_beat = os.path.getmtime(self._pulse)
            for stale in Order:
                self.take(stale)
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
