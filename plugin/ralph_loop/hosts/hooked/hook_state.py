"""Stores what one hook call leaves for the next, such as how far it has read the transcript."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.core.state import Usage
from ralph_loop.hosts.hooked.dialect import Dialect, Json, TranscriptUpdate
from ralph_loop.store.formats import Damaged, Format
from ralph_loop.store.record import Record

LINE_BYTES = 8 << 20
_UNKNOWN_ENTRY = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Stored(NamedTuple):
    transcript: str = ""
    offset: int = 0
    turn: str = ""
    last_call: str = ""  # This is the newest model call that has been counted.
    continuations: int = 0
    queued: bool = False  # A continuation has not reached the model yet.
    overtaken: bool = False  # A typed prompt got in ahead of that continuation.
    waiting: bool = False  # The loop waits for background tasks.
    ending_untold: bool = True
    subagents: dict[str, int] = {}  # Each subagent's transcript has been read this far.


HOOK_STATE = Format("hook state", Stored, 1)


class HookState:
    def __init__(self, record: Record | None = None) -> None:
        self._stored = None
        if record:
            with suppress(Damaged):  # At worst, a transcript is read again from its start.
                self._stored = HOOK_STATE.read(record.path("hook.json"))
        (
            self.transcript, self.offset, self.turn, self.last_call, self.continuations,
            self.queued, self.overtaken, self.waiting, self.ending_untold, self.subagents,
        ) = self._stored or Stored()  # fmt: skip

    def save(self, record: Record) -> None:
        if (now := Stored(*(getattr(self, name) for name in Stored._fields))) != self._stored:
            HOOK_STATE.write(record.path("hook.json"), now, durable=False)

    def skip_to_end(self, transcript: str) -> None:
        self.transcript = transcript
        self.offset = os.path.getsize(transcript) if os.path.exists(transcript) else 0

    def read_subagents(self, dialect: Dialect, transcripts: list[str]) -> dict[str, Usage]:
        """Returns the new model calls in these transcripts, and in those that were read before."""
        offsets = dict(self.subagents)
        calls: dict[str, Usage] = {}
        unread = list(dict.fromkeys([*offsets, *transcripts]))
        for path in unread:
            if not os.path.exists(path) or os.path.getsize(path) == offsets.get(path):
                continue
            own = HookState()
            own.transcript, own.offset = path, offsets.get(path, 0)
            update = own.read_new(dialect, path, TranscriptUpdate(), {})
            offsets[path] = own.offset
            calls |= {f"{os.path.basename(path)} {id}": used for id, used in update.usage.items()}
            unread += [each for each in update.subagents if each not in unread]
        self.subagents = offsets
        return calls

    def read_new(
        self, dialect: Dialect, transcript: str, update: TranscriptUpdate, payload: Json
    ) -> TranscriptUpdate:
        """Reads only what is new, so that a long conversation costs no more than a short one."""
        if not os.path.exists(transcript):
            return update
        if transcript != self.transcript or os.path.getsize(transcript) < self.offset:
            self.transcript, self.offset = transcript, 0
        with open(transcript, "rb") as file:
            file.seek(self.offset)
            while (line := file.readline(LINE_BYTES)).endswith(b"\n") or len(line) == LINE_BYTES:
                self.offset += len(line)  # A half-written last line is left for next time.
                if any(marker in line for marker in dialect.markers):
                    with suppress(*_UNKNOWN_ENTRY):  # A host may also write entries of other forms.
                        dialect.scan(json.loads(line), update, payload)
        return update
