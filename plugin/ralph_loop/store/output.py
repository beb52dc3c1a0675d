"""Logs what a loop's agents and checks print. Only the latest few megabytes are kept."""

import os
from typing import Self

from ralph_loop.store.record import Record

FILE_BYTES = 4 << 20


class OutputLog:
    def __init__(self, record: Record, heading: str) -> None:
        self._path, self._older = record.path("output.log"), record.path("output.1.log")
        self._heading = heading

    def __enter__(self) -> Self:
        self._file = open(self._path, "ab", buffering=0)
        self.write(f"\n=== {self._heading}\n".encode(errors="replace"))
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, chunk: bytes) -> None:
        if self._file.tell() > FILE_BYTES:
            self._file.close()
            os.replace(self._path, self._older)
            self._file = open(self._path, "ab", buffering=0)  # noqa: SIM115
        self._file.write(chunk)
