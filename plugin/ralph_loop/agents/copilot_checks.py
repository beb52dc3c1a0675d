"""Lets Copilot CLI run each check with further arguments. Its own rules name only a program.

It asks a plugin's hook, which is this module, about each command that no rule has settled.
"""

import json
import os
import sys

from ralph_loop.agents import Job
from ralph_loop.system import shells


def options(job: Job) -> list[str]:
    if not job.checks:
        return []
    os.makedirs(folder := os.path.join(job.scratch, "plugin"), exist_ok=True)
    ours = [sys.executable, "-E", "-P", "-m", __name__, json.dumps([job.exact_checks, job.checks])]
    shell = "bash" if shells.IS_POSIX else "powershell"
    hooks = {"permissionRequest": [{"type": "command", shell: shells.native_line(ours)}]}
    job.write("plugin/hooks.json", json.dumps({"version": 1, "hooks": hooks}))
    job.write("plugin/plugin.json", json.dumps({"name": "ralph-loop", "hooks": "hooks.json"}))
    return ["--plugin-dir", folder]


if __name__ == "__main__":
    match json.load(sys.stdin.buffer):
        case {"toolName": "bash" | "powershell", "toolInput": {"command": str(command)}}:
            exact, checks = json.loads(sys.argv[1])
            if Job("", "", checks=checks, exact_checks=exact).allows(command.strip()):
                print(json.dumps({"behavior": "allow"}))
