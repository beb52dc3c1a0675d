"""What one hook call leaves for the next, such as how far it has read the transcript."""

import json
import os
from contextlib import suppress

from ralph_loop.hosts.hooked.dialect import Dialect, Json, TranscriptUpdate
from ralph_loop.store.record import Record
from ralph_loop.system import files

FORMAT = 1
LINE_BYTES = 8 << 20


class HookState:
    def __init__(self, record: Record | None = None) -> None:
        self.format = FORMAT
        self.transcript = ""
        self.offset = 0
        self.turn = ""
        self.last_call = ""  # the newest model call that is paid for
        self.continuations = 0
        self.queued = False  # a continuation has not reached the model yet
        self.overtaken = False  # and a typed prompt got in ahead of it
        self.waiting = False  # for background tasks
        self.ending_untold = True
        if record:
            with suppress(OSError, ValueError):  # at worst a transcript is read from its start
                vars(self).update(json.loads(files.read_text(record.path("hook.json"))))

    def save(self, record: Record) -> None:
        files.replace_text(record.path("hook.json"), json.dumps(vars(self)), durable=False)

    def skip_to_end(self, transcript: str) -> None:
        self.transcript = transcript
        self.offset = os.path.getsize(transcript) if os.path.exists(transcript) else 0

    def read_new(
        self, dialect: Dialect, transcript: str, update: TranscriptUpdate, payload: Json
    ) -> TranscriptUpdate:
        """Only what is new is read, so that a long conversation costs no more than a short one."""
        if not os.path.exists(transcript):
            return update
        if transcript != self.transcript or os.path.getsize(transcript) < self.offset:
            self.transcript, self.offset = transcript, 0
        with open(transcript, "rb") as file:
            file.seek(self.offset)
            while (line := file.readline(LINE_BYTES)).endswith(b"\n") or len(line) == LINE_BYTES:
                self.offset += len(line)  # a half-written last line is left for next time
                if any(clue in line for clue in dialect.clues):
                    with suppress(
                        ValueError, LookupError, TypeError, AttributeError, RecursionError
                    ):
                        dialect.scan(json.loads(line), update, payload)
        return update
