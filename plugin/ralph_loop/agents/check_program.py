"""The program through which an unconfined agent runs a check, confined as the loop's runs are."""

import os
import pickle
import shlex
import sys
from collections.abc import Iterable, Sequence

from ralph_loop.agents import Job
from ralph_loop.core.errors import RalphError
from ralph_loop.system import files, processes
from ralph_loop.system.sandbox import Confinement

NAME = "run-named-check"
_WHOLE_LINE = "--hex"


def commands(checks: Sequence[str]) -> tuple[str, ...]:
    """Returns a command for each check. Any further arguments go to the check."""
    return tuple(f"{NAME} {number}" for number, _ in enumerate(checks, 1))


def command_for(line: str) -> str:
    """Returns a command that runs the line in the current folder, and that no shell misreads."""
    return f"{NAME} {_WHOLE_LINE} {line.encode().hex()}"


def install(job: Job, confinement: Confinement, where: str, reset: Iterable[str] = ()) -> str:
    """Returns the program's folder. The checks run in `where`, with `reset` as they are now."""
    saved, before = os.path.join(job.scratch, "checks.pickle"), processes.environment()
    facts = job.checks, confinement, where, {name: before.get(name) for name in reset}
    files.replace_bytes(saved, pickle.dumps(facts), durable=False)
    ours = shlex.join([sys.executable, "-E", "-P", "-m", __name__, saved])
    os.makedirs(folder := os.path.join(job.scratch, "bin"), exist_ok=True)
    script = f'#!/bin/sh\nexec {ours} "$@"\n'
    files.replace_text(os.path.join(folder, NAME), script, durable=False, mode=0o700)
    return folder


def _write(chunk: bytes) -> None:
    sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()


def main(saved: str, which: str = "", *arguments: str) -> int:
    with open(saved, "rb") as file:
        checks, confinement, folder, variables = pickle.load(file)
    if which == _WHOLE_LINE:
        line, folder = bytes.fromhex("".join(arguments)).decode(), os.getcwd()
    elif check := dict(zip(commands(checks), checks, strict=True)).get(f"{NAME} {which}"):
        line = " ".join([check.rstrip(), *map(shlex.quote, arguments)])
    else:
        sys.exit(f"Give the number of a check, from 1 to {len(checks)}.")
    environment = {
        name: text for name, text in (os.environ | variables).items() if text is not None
    }
    processes.users_environment.set(environment)
    try:
        return processes.run(line, folder, 0, on_stdout=_write, confinement=confinement).status
    except RalphError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
