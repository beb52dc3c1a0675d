"""Runs a function in a process that outlives this one, its terminal and its login."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.system.debug import explain

# Windows gives it a console of its own, which is hidden and which its programs share.
_FLAGS = sum(getattr(subprocess, f"CREATE_{x}", 0) for x in ("NO_WINDOW", "NEW_PROCESS_GROUP"))

Answer = Callable[[object], None]


def start(work: Callable[[Answer], object]) -> Any:
    """Returns the first thing that `work` answers, or raises what it raised before that."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=_FLAGS,
    )
    assert process.stdin
    assert process.stdout
    try:
        with process.stdin:
            pickle.dump(work, process.stdin)
        with process.stdout:
            answer = pickle.load(process.stdout)
    except (EOFError, BrokenPipeError):
        status = process.wait()
        raise RalphError(f"The background process exited at once, with status {status}.") from None
    except KeyboardInterrupt:  # The user no longer wants it to start.
        process.terminate()
        process.wait()
        raise
    threading.Thread(target=process.wait, daemon=True).start()
    if isinstance(answer, RalphError):
        raise answer
    return answer


def _main() -> None:
    work, pipe, lock = pickle.load(sys.stdin.buffer), os.fdopen(os.dup(1), "wb"), threading.Lock()
    for stream in (0, 1):
        os.dup2(2, stream)

    def answer(value: object) -> None:
        # The caller may be gone with its terminal, and the work goes on without it.
        with lock, suppress(OSError):
            if not pipe.closed:
                with pipe:
                    pickle.dump(value, pipe)

    try:
        work(answer)
    except Exception as error:
        answer((Refusal if isinstance(error, Refusal) else RalphError)(explain(error)))


if __name__ == "__main__":
    _main()
