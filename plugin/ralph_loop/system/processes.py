"""The process runner. Every program that ralph-loop starts goes through this module.

Each call has a time limit, honours the current cancel token, and gets `environment()`.
"""

import os
import select
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from ralph_loop.core.errors import Aborted, CannotStart
from ralph_loop.core.text import duration
from ralph_loop.system import cancel
from ralph_loop.system.clock import POLL_SECONDS, Stopwatch

if TYPE_CHECKING:
    from ralph_loop.system.sandbox import Confinement
    from ralph_loop.system.supervised import Process

# git sets these for its hooks and aliases, where they would point us at another repository.
_GIT_VARIABLES = frozenset({
    "GIT_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_PREFIX",
    "GIT_NAMESPACE", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_REPLACE_REF_BASE", "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
})  # fmt: skip
_SIGKILL = 9

# A thread that works for another terminal than this process's own sets that one's variables here.
users_environment: ContextVar[Mapping[str, str]] = ContextVar("environment")


class Result(NamedTuple):
    status: int
    stopped_for: str = ""  # If we ended the program, this says why.
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def problem(self) -> str:
        """Says how the program failed. Empty if it did not."""
        return self.stopped_for or (f"failed with exit status {self.status}" if self.status else "")


def environment() -> dict[str, str]:
    users = users_environment.get(os.environ)
    return {name: value for name, value in users.items() if name not in _GIT_VARIABLES}


def run(
    command: list[str] | str,
    folder: str,
    seconds: float,
    *,
    variables: Mapping[str, str] = {},
    stdin: bytes = b"",
    more_input: Callable[[], bytes | None] = lambda: None,
    marker: str = "",
    on_stdout: Callable[[bytes], None] | None = None,
    on_stderr: Callable[[bytes], None] | None = None,
    should_stop: Callable[[float], str] = lambda elapsed: "",
    gentle: bool = False,
    confinement: "Confinement | None" = None,
) -> Result:
    """Runs a program under a supervisor, so that nothing that it starts outlives it.

    A string is run by the shell, with stderr joined to stdout. A stream that has no callback is
    kept in the result. `should_stop` is polled for a reason to end the program early. `marker`
    lets `supervisor.sweep` find its processes later.

    A `gentle` call is for a program that must not be cut off halfway, such as `git merge`. It
    starts even after a cancel, its children are ended before it is, and its success still counts.
    """
    with start(command, folder, variables, marker, gentle, confinement) as process:
        process.write(stdin)
        return attend(
            process,
            seconds,
            on_stdout,
            on_stderr,
            should_stop,
            more_input=more_input,
            gentle=gentle,
        )


def start(
    command: list[str] | str,
    folder: str,
    variables: Mapping[str, str],
    marker: str,
    gentle: bool = False,
    confinement: "Confinement | None" = None,
) -> "Process":
    """Does the first half of `run`. The caller must close the process."""
    from ralph_loop.system.supervised import Process  # A plain turn in a hook needs none.

    if not gentle:
        cancel.current().check()
    env = environment() | {"PWD": folder, **variables}
    # A waiting agent runs beside the checks, and the end of one must not sweep up the other.
    return Process(command, folder, env, f"{marker}#{os.urandom(8).hex()}", gentle, confinement)


def attend(
    process: "Process",
    seconds: float,
    on_stdout: Callable[[bytes], None] | None,
    on_stderr: Callable[[bytes], None] | None,
    should_stop: Callable[[float], str],
    *,
    more_input: Callable[[], bytes | None] = lambda: None,
    leave_running: Callable[[], bool] = lambda: False,
    gentle: bool = False,
) -> Result:
    """Does the second half of `run`: reads the program's output until it ends.

    `more_input` is asked after each read for what to add to stdin, until it returns None. Then
    stdin is closed, unless `leave_running` says that the call is over as it is.
    """
    from ralph_loop.system.supervised import OUT

    token, watch, polled, stopped_for = cancel.current(), Stopwatch(), 0.0, ""
    stdout, stderr = bytearray(), bytearray()
    more: bytes | None = b""
    while process.status is None:
        if more is not None and (more := more_input()) != b"":
            if more is None and not (stopped_for or token.cancelled) and leave_running():
                break
            process.write(more)
        stream, chunk = process.read()
        if chunk:
            (on_stdout or stdout.extend if stream == OUT else on_stderr or stderr.extend)(chunk)
        now = watch.read()
        if process.status is None and not stopped_for and now - polled >= POLL_SECONDS / 2:
            polled, stopped_for = now, should_stop(now) or _overdue(now, seconds, token)
            if stopped_for:
                process.stop()
    if gentle and process.status == 0:
        stopped_for = ""
    return _checked(Result(process.status or 0, stopped_for, bytes(stdout), bytes(stderr)), token)


def start_helper(
    command: list[str], seconds: float, variables: Mapping[str, str]
) -> Callable[[bytes], Result]:
    """Starts a short program that runs none of the project's code, and so needs no supervisor.

    The function that it returns takes stdin and waits for the result. A hook does this at every
    turn, and importing `subprocess` would add a tenth to its time.
    """
    if not hasattr(os, "posix_spawnp"):
        return lambda stdin: run(
            command, os.sep, seconds, variables=variables, stdin=stdin, gentle=True
        )
    (its_in, our_in), (our_out, its_out), (our_err, its_err) = os.pipe(), os.pipe(), os.pipe()
    its, ours = [its_in, its_out, its_err], [our_in, our_out, our_err]
    streams = [(os.POSIX_SPAWN_DUP2, pipe, number) for number, pipe in enumerate(its)]
    try:
        pid = os.posix_spawnp(
            command[0], command, environment() | {**variables}, file_actions=streams, setpgroup=0
        )
    except OSError as error:
        its += ours
        raise CannotStart(f"The program could not be started: {error}") from None
    finally:
        for pipe in its:
            os.close(pipe)
    return lambda stdin: _finish_helper(pid, ours, memoryview(stdin), seconds)


def _finish_helper(pid: int, pipes: list[int], stdin: memoryview, seconds: float) -> Result:
    token, watch, stopped_for, poller = cancel.current(), Stopwatch(), "", select.poll()
    output = {pipe: bytearray() for pipe in pipes[1:]}
    for pipe in (unfinished := set(pipes)):
        poller.register(pipe, select.POLLIN if pipe in output else select.POLLOUT)
    try:
        while unfinished and not stopped_for:
            for pipe, events in poller.poll(POLL_SECONDS * 1000):
                if pipe in output and (chunk := os.read(pipe, 1 << 16)):
                    output[pipe] += chunk
                elif stdin and events == select.POLLOUT:
                    stdin = stdin[os.write(pipe, stdin[: select.PIPE_BUF]) :]
                else:
                    poller.unregister(pipe)
                    unfinished.remove(pipe)
                    os.close(pipe)
            # Cleanup after a cancel needs helpers too, so a quick one may finish.
            if unfinished and (now := watch.read()) > min(1, seconds):
                stopped_for = _overdue(now, seconds, token)
    finally:
        if unfinished:
            os.killpg(pid, _SIGKILL)
        for pipe in unfinished:
            os.close(pipe)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return _checked(Result(status, stopped_for, *map(bytes, output.values())), token)


def _overdue(elapsed: float, seconds: float, token: cancel.CancelToken) -> str:
    if token.cancelled:
        return "was cancelled"
    return f"timed out after {duration(seconds)}" if 0 < seconds < elapsed else ""


def _checked(result: Result, token: cancel.CancelToken) -> Result:
    if result.stopped_for and token.cancelled:
        raise Aborted
    return result
