"""Follows a host's permission dialog. A hook fires when it opens, and none when it closes."""

import os
import time
from typing import NamedTuple

from ralph_loop.core.events import PermissionAsked
from ralph_loop.core.loop import Loop
from ralph_loop.hosts.hooked.dialect import Dialect
from ralph_loop.runtime import engine
from ralph_loop.store import records
from ralph_loop.store.formats import Format
from ralph_loop.system import files, identity


class Dialog(NamedTuple):
    transcript: str
    offset: int  # The transcript had this size when the dialog opened.
    opened: float


DIALOG = Format("dialog", Dialog, 1, advice="Remove that file.")
_FILE = "dialog.json"
_SEARCHED_BYTES = 8 << 20


def opened(driving: engine.Engine, loop: Loop, tool: str, transcript: str) -> None:
    path = driving.record.path(_FILE)
    offset = os.path.getsize(transcript) if os.path.exists(transcript) else 0
    files.remove_if_exists(path)
    driving.feed(PermissionAsked(loop.ticket, ""))
    driving.feed(PermissionAsked(loop.ticket, tool))
    DIALOG.write(path, Dialog(transcript, offset, time.time()), durable=False)


def is_answered(dialect: Dialect, loop: Loop) -> bool:
    """It is once the transcript has a tool's result, or while the host runs a newer program."""
    if (dialog := DIALOG.read(records.of_loop(loop).path(_FILE))) is None:
        return False
    if os.path.exists(dialog.transcript):
        with open(dialog.transcript, "rb") as transcript:
            transcript.seek(dialog.offset)
            if dialect.answered_marker in transcript.read(_SEARCHED_BYTES):
                return True
    return identity.runs_program_since(loop.owner.pid, dialog.opened)
