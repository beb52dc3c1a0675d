"""One loop's folder: its state file and its event log. Only this module writes them."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from ralph_loop.core import events, machine
from ralph_loop.core.effects import Announce, NoticeKind
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import Ending, Fallback, Phase, Stage
from ralph_loop.core.transitions import Step
from ralph_loop.store.codec import encode
from ralph_loop.store.formats import Format
from ralph_loop.system import clock, files


class LoggedEvent(NamedTuple):
    """One line of the event log: an event, and the loop's state after it."""

    time: float
    event: str
    data: dict[str, Any]
    iteration: int
    phase: Phase
    stage: Stage | None = None
    waiting: bool = False
    sent_back: str | None = None
    ending: Ending | None = None
    detail: str = ""
    switch: Fallback | None = None  # It is set if the event changed who works or who judges.


_ADVICE = "That loop cannot go on. Repair the file, or move its folder away."
LOOP = Format("loop", Loop, 2, nested=True, advice=_ADVICE)
EVENT = Format("event", LoggedEvent, 2)


class Record:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.id = os.path.basename(folder)
        self.state_file = f"{folder}{os.sep}state.json"
        self.events_file = f"{folder}{os.sep}events.jsonl"
        self.change_file = f"{folder}{os.sep}change.diff"

    def has_begun(self) -> bool:
        return os.path.exists(self.state_file) or os.path.exists(self.events_file)

    def path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def load(self) -> Loop:
        return LOOP.require(self.state_file)

    def load_locked(self) -> Loop:
        """Loads between two steps, so that the event log holds all that led to this state."""
        with files.locked(self.path("lock")):
            return self.load()

    def remove_if(self, unwanted: Callable[[Loop], bool]) -> bool:
        import shutil

        with files.locked(self.path("lock")):
            if not unwanted(self.load()):
                return False
            for name in (self.events_file, self.state_file):  # Without these it is no record.
                files.remove_if_exists(name)
        shutil.rmtree(self.folder, ignore_errors=True)
        return True

    def begin(self, loop: Loop, event: events.Event) -> Step:
        """Takes a new loop's first step."""
        with files.locked(self.path("lock")):
            return self._step(loop, event)

    def apply(self, event: events.Event) -> Step:
        with files.locked(self.path("lock")):
            return self._step(self.load(), event)

    def _step(self, before: Loop, event: events.Event) -> Step:
        now = clock.now()
        loop, effects = machine.step(before, event, now)
        if loop != before:
            LOOP.write(self.state_file, loop)
            self._log(event, loop, now.wall, Announce(NoticeKind.SWITCHED) in effects)
        return loop, effects

    def _log(self, event: events.Event, loop: Loop, now: float, switched: bool) -> None:
        data, sent_back = encode(event), loop.verification.sent_back
        if isinstance(event, events.TurnEnded):
            data["reply"] = loop.dialogue.replies[-1]
        entry = LoggedEvent(
            now, type(event).__name__, data, loop.iteration, loop.phase, loop.stage,
            bool(loop.waiting), sent_back.verifier if sent_back else None, loop.ending,
            loop.ending_detail, loop.fallback if switched else None,
        )  # fmt: skip
        with open(self.events_file, "a", encoding="utf-8") as log:
            log.write(EVENT.dumps(entry) + "\n")
