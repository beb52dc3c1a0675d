"""One loop's folder: its state file and its event log. Only this module writes them."""

import json
import os
from collections.abc import Callable

from ralph_loop.core import machine
from ralph_loop.core.errors import RalphError
from ralph_loop.core.events import Event, TurnEnded
from ralph_loop.core.state import Loop
from ralph_loop.core.transitions import Step
from ralph_loop.store.codec import decode, encode
from ralph_loop.system import clock, files

FORMAT = 1


class UnreadableRecord(RalphError):
    pass


class Record:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.id = os.path.basename(folder)
        self.state_file = f"{folder}{os.sep}state.json"
        self.events_file = f"{folder}{os.sep}events.jsonl"
        self.snapshot = f"{folder}{os.sep}snapshot"
        self.change_file = f"{folder}{os.sep}change.diff"  # as of its ending

    def has_begun(self) -> bool:
        return os.path.exists(self.state_file) or os.path.exists(self.events_file)

    def path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def load(self) -> Loop:
        try:
            with open(self.state_file, "rb", buffering=0) as file:
                stored = json.loads(file.read())
            if decode(int, stored["format"], "format") > FORMAT:
                raise UnreadableRecord(
                    f"Loop {self.id} was recorded by a newer ralph-loop. Upgrade to open it."
                )
            loop: Loop = decode(Loop, stored["loop"], "loop")
        except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise UnreadableRecord(
                f"The record of loop {self.id} is damaged ({error}), so that loop cannot go on. "
                f"It is kept at {self.state_file}. Repair it, or move its folder away."
            ) from error
        return loop

    def load_locked(self) -> Loop:
        """Between two steps, so that the event log holds all that led to it."""
        with files.locked(self.path("lock")):
            return self.load()

    def remove_if(self, unwanted: Callable[[Loop], bool]) -> bool:
        import shutil

        with files.locked(self.path("lock")):
            if not unwanted(self.load()):
                return False
            for name in (self.events_file, self.state_file):  # without these it is no record
                files.remove_if_exists(name)
        shutil.rmtree(self.folder, ignore_errors=True)
        return True

    def begin(self, loop: Loop, event: Event) -> Step:
        """Takes a new loop's first step."""
        with files.locked(self.path("lock")):
            return self._step(loop, event)

    def apply(self, event: Event) -> Step:
        with files.locked(self.path("lock")):
            return self._step(self.load(), event)

    def _step(self, before: Loop, event: Event) -> Step:
        now = clock.now()
        loop, effects = machine.step(before, event, now)
        if loop != before:
            stored = {"format": FORMAT, "loop": encode(loop)}
            files.replace_text(self.state_file, json.dumps(stored))
            self._log(event, loop, now.wall)
        return loop, effects

    def _log(self, event: Event, loop: Loop, now: float) -> None:
        if isinstance(event, TurnEnded):
            event = event._replace(reply=loop.replies[-1])
        entry = {
            "format": FORMAT,
            "time": now,
            "event": type(event).__name__,
            "data": encode(event) or {},
            "iteration": loop.iteration,
            "phase": loop.phase,
            "stage": loop.stage,
            "waiting": bool(loop.waiting_until),
            "sent_back": loop.sent_back and loop.sent_back.verifier,
            "ending": loop.ending,
            "detail": loop.ending_detail,
        }
        with open(self.events_file, "a", encoding="utf-8") as log:
            log.write(json.dumps(entry) + "\n")
