"""A small process that runs programs for its parent and lets nothing of theirs outlive them.

It exists because a parent that is killed cannot clean up. When the pipe from the parent closes,
for whatever reason, the keeper ends the program and all of its descendants. It runs as a script.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

MARKER = "RALPH_LOOP_KEPT"
GRACE_SECONDS = 0.5
CHUNK_BYTES = 1 << 17
STOP, EXITED, OUT, ERR, UNSTARTED = "stop", "exited", "out", "err", "unstarted"
_PR_SET_CHILD_SUBREAPER = 36


def sweep(marker: str, own_children: bool = False) -> None:
    """Ends each process that has `marker` in its environment, with its descendants."""
    import psutil

    started, asked = time.monotonic(), set[psutil.Process]()
    while time.monotonic() - started < 5 and (found := _survivors(marker, own_children, asked)):
        for process in found:
            with suppress(psutil.Error):
                if time.monotonic() - started > GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= found
        time.sleep(0.01)


def _survivors(
    marker: str, own_children: bool, known: "set[psutil.Process]"
) -> "set[psutil.Process]":
    import psutil

    alive = [p for p in psutil.process_iter(["environ", "ppid", "status"]) if p.pid != os.getpid()]
    alive = [p for p in alive if p.info["status"] != psutil.STATUS_ZOMBIE]
    found = {p for p in alive if p in known or (p.info["environ"] or {}).get(MARKER) == marker}
    parents = {p.pid for p in found} | ({os.getpid()} if own_children else set())
    while children := {p for p in alive if p.info["ppid"] in parents} - found:
        found |= children
        parents = {p.pid for p in children}
    return found


class _Keeper:
    def __init__(self) -> None:
        self.inbox: SimpleQueue[Any] = SimpleQueue()  # None once the parent has gone
        self.writing = threading.Lock()
        self.adopts = False
        if sys.platform == "linux":
            import ctypes

            # Orphans now come to us instead of to init, so none can slip away.
            self.adopts = not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.inbox.put(None))
        _spawn(self._listen)
        while (job := self.inbox.get()) is not None:
            if isinstance(job, dict) and not self._run(**job):
                break
        os._exit(0)

    def _listen(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.inbox.put(pickle.load(sys.stdin.buffer))
        self.inbox.put(None)

    def _send(self, *frame: object) -> None:
        with self.writing, suppress(OSError):
            pickle.dump(frame, sys.stdout.buffer)
            sys.stdout.buffer.flush()

    def _run(self, number: int, marker: str, stdin: bytes, **options: Any) -> bool:
        """Returns whether the parent is still there."""
        options["env"][MARKER] = marker
        try:
            pipe = subprocess.PIPE
            child = subprocess.Popen(stdin=pipe, stdout=pipe, start_new_session=True, **options)
        except (OSError, ValueError) as error:
            self._send(number, UNSTARTED, str(error))
            return True
        _spawn(_feed, child.stdin, stdin)
        pipes = {OUT: child.stdout, ERR: child.stderr}
        pumps = [_spawn(self._pump, number, *each) for each in pipes.items() if each[1]]
        waiter = _spawn(self._wait, number, child)
        while (order := self.inbox.get()) not in (None, (STOP, number), (EXITED, number)):
            pass
        if order != (EXITED, number):
            sweep(marker, own_children=True)
        waiter.join(1)
        # A search misses the child of one that forks and exits just then, so we look again.
        for _ in range(3 if self.adopts else 1):
            if self._has_orphans():
                sweep(marker, own_children=True)
        # Some outsider may hold a pipe open, so its end is not waited for: only what is in it.
        for pump in pumps * 3:
            pump.join(0.1)
            with self.writing:
                pass
        self._send(number, EXITED, -1 if child.returncode is None else child.returncode)
        return order is not None

    def _pump(self, number: int, stream: str, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), CHUNK_BYTES):
                self._send(number, stream, chunk)

    def _wait(self, number: int, child: "subprocess.Popen[bytes]") -> None:
        while self.adopts and child.returncode is None:
            pid, status = os.wait()  # collects adopted orphans on the way
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
        child.wait()
        self.inbox.put((EXITED, number))

    def _has_orphans(self) -> bool:
        """Collects those that have ended. Where we adopt none, only a search can tell."""
        try:
            while self.adopts and os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True


def _feed(pipe: IO[bytes], content: bytes) -> None:
    with suppress(OSError), pipe:  # the program need not read it
        pipe.write(content)


def _spawn(target: Any, *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    _Keeper().serve()
