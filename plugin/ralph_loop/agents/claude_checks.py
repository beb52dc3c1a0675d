"""Lets Claude Code's runs of the named checks reach local services, which its sandbox cuts off.

This module is a hook. It turns such a command into a call of `check_program`, the one program
that is let out of that sandbox.
"""

import json
import re
import shlex
import sys

from ralph_loop.agents import Job, Json, check_program


def hooks(job: Job) -> Json:
    ours = shlex.join([sys.executable, "-E", "-P", "-m", __name__, json.dumps(job.checks)])
    # It may let a whole command out for one excluded part, so a hook that fails must refuse.
    hook = {"type": "command", "command": f"{ours} || exit 2"}
    return {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}


def _answer(call: Json, checks: tuple[str, ...]) -> Json:
    command = call["command"].strip()
    if check_program.NAME in re.sub(r"[^\w-]", "", command):
        why = f"Run the check's own command, without {check_program.NAME}."
        return {"permissionDecision": "deny", "permissionDecisionReason": why}
    if Job("", "", checks=checks).allows(command):
        return {"updatedInput": call | {"command": check_program.command_for(command)}}
    return {}


if __name__ == "__main__":
    answer = _answer(json.load(sys.stdin.buffer)["tool_input"], json.loads(sys.argv[1]))
    print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}))
