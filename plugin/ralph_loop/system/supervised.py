"""Our side of a supervisor: starts a program there, and reads its output."""

import atexit
import itertools
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any, Self

from ralph_loop.core.errors import CannotStart, RalphError
from ralph_loop.system import supervisor
from ralph_loop.system.clock import POLL_SECONDS
from ralph_loop.system.sandbox import Confinement
from ralph_loop.system.supervisor import ERR, OUT, sweep

if TYPE_CHECKING:
    import psutil

__all__ = ["OUT", "Process"]

COMMAND = [sys.executable, "-E", "-P", supervisor.__file__]
_COMPLAINT, _COMPLAINT_BYTES = re.compile(rb"bwrap: .*\n"), 1000
_Command = list[str] | str


class Process:
    """One run of a program. Leaving the `with` block ends it and all that it started."""

    def __init__(
        self,
        args: _Command,
        cwd: str,
        env: dict[str, str],
        marker: str,
        gentle: bool,
        confinement: Confinement | None = None,
    ) -> None:
        self.status: int | None = None
        self._open = True
        self._number, self._marker = next(_numbers), marker
        self._cleanup, self._confined, self._output = ExitStack(), False, b""
        stderr = subprocess.STDOUT if isinstance(args, str) else subprocess.PIPE
        words: Sequence[str] = ()
        undo: Sequence[object] = ()
        if confinement:
            from ralph_loop.system.sandbox import bubblewrap

            words, undo = self._cleanup.enter_context(bubblewrap.prefix(confinement, env))
        if words:
            args = [*words, *(["/bin/sh", "-c", args] if isinstance(args, str) else args)]
            self._confined = True
        self._connection = _Connection.take()
        job = {"number": self._number, "marker": marker, "gentle": gentle, "stderr": stderr}
        job["undo"] = [pickle.dumps(step) for step in reversed(undo)]
        self._connection.send(
            job | {"args": args, "cwd": cwd, "env": env, "shell": isinstance(args, str)}
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def attended(self) -> bool:
        """Says whether it may still be read and written."""
        return self._open and self.status is None and self._connection.supervisor.poll() is None

    def family(self) -> "dict[psutil.Process, int]":
        """Returns the program's living processes, each with its resident memory."""
        import psutil

        found: dict[psutil.Process, int] = {}
        with suppress(psutil.NoSuchProcess):  # The supervisor has gone.
            found = dict.fromkeys(
                supervisor.family(self._connection.supervisor.pid, self._marker), 0
            )
        for process in list(found):
            try:
                found[process] = process.memory_info().rss
                if process.status() == psutil.STATUS_ZOMBIE:
                    del found[process]
            except psutil.NoSuchProcess:
                del found[process]
            except psutil.AccessDenied:  # It runs as another user, and still counts.
                pass
        return found

    def close(self) -> None:
        was_open, self._open = self._open, False
        if not was_open:
            return
        if self.status is None:
            self._connection.close()
        else:
            _idle.append(self._connection)
        self._cleanup.close()

    def read(self) -> tuple[str, bytes]:
        """Returns the next output, or nothing after a moment. Sets `status` at the end."""
        try:
            frame = self._connection.frames.get(timeout=POLL_SECONDS)
        except Empty:
            return OUT, b""
        if frame is None:
            sweep(self._marker)
            raise RalphError("The program's supervisor process was killed.")
        number, kind, content = frame
        if number == self._number and kind in (OUT, ERR):
            self._output += content[: _COMPLAINT_BYTES - len(self._output)]
            return kind, content
        if number == self._number and kind == supervisor.UNSTARTED:
            raise CannotStart(f"The program could not be started: {content}")
        if number == self._number:
            self.status = content
            # This is no failure of the program, which never ran.
            if self._confined and content == 1 and _COMPLAINT.fullmatch(self._output):
                why = self._output.decode(errors="replace").strip()
                raise CannotStart(
                    f"The sandbox could not be set up; --sandbox off does without. {why}"
                )
        return OUT, b""

    def write(self, chunk: bytes | None) -> None:
        """Adds to the program's standard input. None closes it."""
        self._connection.send((supervisor.IN, self._number, chunk))

    def stop(self) -> None:
        """Asks the supervisor to end it. Keep reading, to get what it wrote until then."""
        self._connection.send((supervisor.STOP, self._number))


class _Connection:
    """The pipes to one supervisor. It is reused, since starting one takes about 20 ms."""

    def __init__(self) -> None:
        self.frames: Queue[Any] = Queue(maxsize=8)
        self.supervisor = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # A signal to our process group must not reach it.
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @staticmethod
    def take() -> "_Connection":
        with suppress(IndexError):  # No supervisor is idle.
            while (connection := _idle.pop()).supervisor.poll() is not None:
                connection.close()
            return connection
        return _Connection()

    def send(self, message: object) -> None:
        assert self.supervisor.stdin
        with suppress(OSError):  # The reader thread reports a dead supervisor.
            pickle.dump(message, self.supervisor.stdin)
            self.supervisor.stdin.flush()

    def close(self) -> None:
        """Returns once the supervisor has ended its program and exited."""
        assert self.supervisor.stdin
        with suppress(OSError):  # It is dead already.
            self.supervisor.stdin.close()
        while self._reader.is_alive():
            with suppress(Empty):  # Frames are dropped only so that the reader can reach the end.
                self.frames.get(timeout=0.002)
        self.supervisor.wait()

    def _read(self) -> None:
        assert self.supervisor.stdout
        # Either error means that the supervisor has exited.
        with self.supervisor.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.frames.put(pickle.load(pipe))
        self.frames.put(None)


_numbers = itertools.count()
_idle: list[_Connection] = []


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
