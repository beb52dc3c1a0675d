"""A small process that runs programs for its parent and lets nothing of theirs outlive them.

It exists because a parent that is killed cannot clean up. When the pipe from the parent closes,
for whatever reason, the supervisor ends the program and its descendants. It runs as a script.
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
GIT_SECONDS, GRACE_SECONDS = 0.3, 0.5
CHILDREN_SECONDS, GENTLE_SECONDS = 1, 5
CHUNK_BYTES = 1 << 17
STOP, EXITED, IN, OUT, ERR, UNSTARTED = "stop", "exited", "in", "out", "err", "unstarted"
_PR_SET_CHILD_SUBREAPER = 36


def sweep(marker: str, group: int = 0, spare: int = 0) -> None:
    """Ends each process that has `marker` in its environment, and all of its descendants.

    A loop's marker also finds those of its programs, which add `#` and a part of their own.
    A supervisor also names its program's process `group`. That adds the group's members and the
    supervisor's own children. The process `spare` is left running.
    """
    import psutil

    started, known, asked = time.monotonic(), set[psutil.Process](), set[psutil.Process]()
    while time.monotonic() - started < 5:
        found = _survivors(marker, group, known, os.getpid() if group else None)
        if not (found := {each for each in found if each.pid != spare}):
            return
        for process in found:
            with suppress(psutil.Error):  # It has just exited, or belongs to another user.
                if (waited := time.monotonic() - started) > GRACE_SECONDS:
                    process.kill()
                # git gets a moment, since half a checkout would pass for the agent's work.
                elif process not in asked and (waited > GIT_SECONDS or process.name() != "git"):
                    process.terminate()
                    asked.add(process)
        known |= found
        time.sleep(0.01)


def family(supervisor: int, marker: str) -> "set[psutil.Process]":
    """Finds what a sweep by that supervisor would end."""
    import psutil

    if sys.platform == "linux":  # It adopts every orphan, and this way is much quicker.
        return set(psutil.Process(supervisor).children(recursive=True))
    programs = psutil.Process(supervisor).children()
    return _survivors(marker, programs[0].pid if programs else 0, set(), supervisor)


def _survivors(
    marker: str, group: int, known: "set[psutil.Process]", supervisor: int | None
) -> "set[psutil.Process]":
    import psutil

    alive = [p for p in psutil.process_iter(["environ", "ppid", "status"]) if p.pid != os.getpid()]
    alive = [p for p in alive if p.info["status"] != psutil.STATUS_ZOMBIE]
    marks = {p: (p.info["environ"] or {}).get(MARKER, "") for p in alive}
    found = {p for p in alive if p in known or f"{marks[p]}#".startswith(f"{marker}#")}
    found |= {p for p in alive if group and _session_of(p.pid) == group}
    parents = {p.pid for p in found} | {supervisor} - {None}
    while children := {p for p in alive if p.info["ppid"] in parents} - found:
        found |= children
        parents = {p.pid for p in children}
    return found


def _session_of(pid: int) -> int:
    """Returns a process's session, which spans a program's process group and its shell's groups."""
    try:
        return os.getsid(pid) if sys.platform != "win32" else 0
    except OSError:
        return 0


def become_subreaper() -> bool:
    """Makes this process adopt orphans in place of init, so that none escapes. Only Linux can."""
    if sys.platform != "linux":
        return False
    import ctypes

    return not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Supervisor:
    def __init__(self, adopts_orphans: bool) -> None:
        self.inbox: SimpleQueue[Any] = SimpleQueue()  # None means that the parent has gone.
        self.writing = threading.Lock()
        self.adopts = adopts_orphans

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.inbox.put(None))
        _spawn(self._listen)
        while (job := self.inbox.get()) is not None:
            if isinstance(job, dict) and not self._run(**job):
                break
        os._exit(0)

    def _listen(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):  # The parent has gone.
            while True:
                self.inbox.put(pickle.load(sys.stdin.buffer))
        self.inbox.put(None)

    def _send(self, *frame: object) -> None:
        with self.writing, suppress(OSError):  # `_listen` notices that the parent has gone.
            pickle.dump(frame, sys.stdout.buffer)
            sys.stdout.buffer.flush()

    def _run(
        self, number: int, marker: str, gentle: bool, undo: list[bytes], **options: Any
    ) -> bool:
        """Returns whether the parent is still there. If not, it takes the pickled `undo` steps."""
        options["env"][MARKER] = marker
        try:
            pipe = subprocess.PIPE
            child = subprocess.Popen(stdin=pipe, stdout=pipe, start_new_session=True, **options)
        except (OSError, ValueError) as error:
            self._send(number, UNSTARTED, str(error))
            return True
        stdin: SimpleQueue[bytes | None] = SimpleQueue()
        _spawn(_feed, child.stdin, stdin)
        pipes = {OUT: child.stdout, ERR: child.stderr}
        pumps = [_spawn(self._pump, number, *each) for each in pipes.items() if each[1]]
        waiter = _spawn(self._wait, number, child)
        while (message := self.inbox.get()) not in (None, (STOP, number), (EXITED, number)):
            if message[:2] == (IN, number):
                stdin.put(message[2])
        stdin.put(None)
        if message != (EXITED, number):
            if gentle:  # What holds git up is nearly always a hook, and git finishes without it.
                waiter.join(CHILDREN_SECONDS)
                sweep(marker, child.pid, spare=child.pid)
                waiter.join(GENTLE_SECONDS)
            sweep(marker, child.pid)
        waiter.join(1)
        # A search misses the child of one that forks and exits just then, so we look again.
        for _ in range(3 if self.adopts else 1):
            if self._has_orphans():
                sweep(marker, child.pid)
        # Some outsider may hold a pipe open, so its end is not waited for: only what is in it.
        for pump in pumps * 3:
            pump.join(0.1)
            with self.writing:
                pass
        self._send(number, EXITED, -1 if child.returncode is None else child.returncode)
        for step in undo if message is None else ():
            with suppress(OSError):  # Nobody is left to be told.
                pickle.loads(step)()
        return message is not None

    def _pump(self, number: int, stream: str, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), CHUNK_BYTES):
                self._send(number, stream, chunk)

    def _wait(self, number: int, child: "subprocess.Popen[bytes]") -> None:
        while self.adopts and child.returncode is None:
            pid, status = os.wait()  # This also collects adopted orphans.
            if pid == child.pid:
                child.returncode = os.waitstatus_to_exitcode(status)
        child.wait()
        self.inbox.put((EXITED, number))

    def _has_orphans(self) -> bool:
        """Collects the orphans that have exited. Without adoption, there may always be more."""
        try:
            while self.adopts and os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True


def _feed(pipe: IO[bytes], chunks: "SimpleQueue[bytes | None]") -> None:
    with suppress(OSError), pipe:  # The program need not read it.
        while (chunk := chunks.get()) is not None:
            pipe.write(chunk)
            pipe.flush()


def _spawn(target: Any, *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    Supervisor(become_subreaper()).serve()
