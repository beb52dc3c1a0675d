"""Lets Claude Code's runs of the named checks reach local services, which its sandbox cuts off.

A hook turns such a command into a call of this module, the one program that is let out of that
sandbox. It runs the command in our confinement, as the loop runs its checks.
"""

import json
import os
import pickle
import re
import shlex
import sys
from collections.abc import Iterable

from ralph_loop.agents import Job, Json
from ralph_loop.core.errors import RalphError
from ralph_loop.system import files, processes
from ralph_loop.system.sandbox import Confinement

PROGRAM = "run-named-check"


def allow(job: Job, confinement: Confinement, reset: Iterable[str]) -> tuple[Json, str]:
    """Returns the hooks, and the folder of the program. It gives `reset` their present values."""
    saved, before = os.path.join(job.scratch, "checks.pickle"), processes.environment()
    variables = {name: before.get(name) for name in reset}
    files.replace_bytes(saved, pickle.dumps((job.checks, confinement, variables)), durable=False)
    ours = shlex.join([sys.executable, "-E", "-P", "-m", __name__, saved])
    os.makedirs(folder := os.path.join(job.scratch, "bin"), exist_ok=True)
    script = f'#!/bin/sh\nexec {ours} "$@"\n'
    files.replace_text(os.path.join(folder, PROGRAM), script, durable=False, mode=0o700)
    # It may let a whole command out for one excluded part, so a hook that fails must refuse.
    hook = {"type": "command", "command": f"{ours} || exit 2"}
    return {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}, folder


def _answer(call: Json, checks: tuple[str, ...]) -> Json:
    command = call["command"].strip()
    if PROGRAM in re.sub(r"[^\w-]", "", command):
        why = f"Run the check's own command, without {PROGRAM}."
        return {"permissionDecision": "deny", "permissionDecisionReason": why}
    if Job("", "", checks=checks).allows(command):
        return {"updatedInput": call | {"command": f"{PROGRAM} {command.encode().hex()}"}}
    return {}


def _write(chunk: bytes) -> None:
    sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()


def main(saved: str, command: str = "") -> int:
    with open(saved, "rb") as file:
        checks, confinement, variables = pickle.load(file)
    if not command:
        answer = _answer(json.load(sys.stdin.buffer)["tool_input"], checks)
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}))
        return 0
    environment = {
        name: text for name, text in (os.environ | variables).items() if text is not None
    }
    processes.users_environment.set(environment)
    try:
        line = bytes.fromhex(command).decode()
        return processes.run(line, os.getcwd(), 0, on_stdout=_write, confinement=confinement).status
    except RalphError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
