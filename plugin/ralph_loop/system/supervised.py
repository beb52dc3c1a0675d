"""Runs agents and checks so that none of their processes is left behind."""

import atexit
import itertools
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from queue import Empty, Queue
from typing import Any, Self

from ralph_loop.core.errors import RalphError
from ralph_loop.system import supervisor
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.system.supervisor import ERR, OUT, sweep

__all__ = ["ERR", "OUT", "CannotStart", "Process", "sweep"]


class CannotStart(RalphError):
    pass


class Process:
    """One run of a program. Leaving the `with` block ends it and all that it started."""

    def __init__(
        self,
        command: list[str] | str,
        folder: str,
        variables: dict[str, str],
        marker: str,
        stdin: bytes = b"",
    ) -> None:
        """A string is run by the shell, with its two streams joined in the order written."""
        self.status: int | None = None
        self._number = next(_numbers)
        self._marker = marker
        self._stopping = False
        self._line = _Line.take()
        shell = isinstance(command, str)
        job = {"number": self._number, "marker": marker, "stdin": stdin, "args": command}
        job |= {"cwd": folder, "env": os.environ | {"PWD": folder} | variables, "shell": shell}
        self._line.send(job | {"stderr": subprocess.STDOUT if shell else subprocess.PIPE})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.status is None:
            self._line.close()
        else:
            _idle.append(self._line)

    def read(self) -> tuple[str, bytes]:
        """The next output, or nothing after a moment. `status` is set once all has been read."""
        try:
            frame = self._line.frames.get(timeout=POLL_SECONDS)
        except Empty:
            return OUT, b""
        if frame is None:
            sweep(self._marker)
            raise RalphError("The process that watched over the program was killed.")
        number, kind, content = frame
        if number == self._number and kind in (OUT, ERR):
            return kind, content
        if number == self._number and kind == supervisor.UNSTARTED:
            raise CannotStart(f"The program could not be started: {content}")
        if number == self._number:
            self.status = content
        return OUT, b""

    def stop(self) -> None:
        """Asks for the end. Go on reading for what it wrote until then."""
        if not self._stopping:
            self._stopping = True
            self._line.send((supervisor.STOP, self._number))


class _Line:
    """The pipes to one keeper, which is used again because starting one costs a turn's worth."""

    def __init__(self) -> None:
        self.frames: Queue[Any] = Queue(maxsize=8)
        self._supervisor = subprocess.Popen(
            [sys.executable, "-E", "-P", supervisor.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of what kills our group
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @staticmethod
    def take() -> "_Line":
        with suppress(IndexError):
            while (line := _idle.pop())._supervisor.poll() is not None:
                line.close()
            return line
        return _Line()

    def send(self, order: object) -> None:
        assert self._supervisor.stdin
        with suppress(OSError):  # the reader reports a dead keeper
            pickle.dump(order, self._supervisor.stdin)
            self._supervisor.stdin.flush()

    def close(self) -> None:
        """Returns once the keeper has ended what it ran, and itself."""
        assert self._supervisor.stdin
        with suppress(OSError):
            self._supervisor.stdin.close()
        while self._reader.is_alive():
            with suppress(Empty):
                self.frames.get(timeout=0.002)
        self._supervisor.wait()

    def _read(self) -> None:
        assert self._supervisor.stdout
        with self._supervisor.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.frames.put(pickle.load(pipe))
        self.frames.put(None)


_numbers = itertools.count()
_idle: list[_Line] = []


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
