"""A real process that plays an agent. Each call runs the next piece of Python it was given."""

import json
import shlex
import sys

import psutil

from tests.support.sandbox import wait_for, write

# Begins a step that waits until the test creates the file `go` in the puppet's home.
HELD = "while not (home / 'go').exists(): time.sleep(0.02)\n"

PROGRAM = '''
import json, os, signal, subprocess, sys, time
from pathlib import Path

home = Path(__file__).resolve().parent
if "--input-format" in sys.argv:  # It plays Claude Code, but takes only one prompt.
    while (line := json.loads(input()))["type"] == "control_request":
        print(json.dumps({"type": "control_response", "response": {}}), flush=True)
    prompt = line["message"]["content"]
else:
    prompt = sys.stdin.read()
call = {"prompt": prompt, "argv": sys.argv[1:], "time": time.time(), "env": dict(os.environ)}
with open(home / "calls", "a+") as calls:
    calls.write(json.dumps(call) + "\\n")
    calls.seek(0)
    number = len(calls.readlines())

DONE, VERIFIED, REJECTED = (f"<promise>{x}</promise>" for x in ("DONE", "VERIFIED", "REJECTED"))

def say(what):
    print(what if isinstance(what, str) else json.dumps(what), flush=True)

def result(text, **more):
    say({"type": "result", "subtype": "success", "is_error": False, "result": text} | more)

def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)

def brood():
    """Starts children that are as hard to find and to end as we can make them."""
    stubborn = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(300)"
    pids = [os.getpid(), subprocess.Popen(["sleep", "300"]).pid]
    pids.append(subprocess.Popen([sys.executable, "-c", stubborn], start_new_session=True).pid)
    orphan = "sleep 300 >/dev/null 2>&1 & echo $!"
    env = {"PATH": os.environ["PATH"]}
    pids.append(int(subprocess.check_output(["sh", "-c", orphan], env=env, start_new_session=True)))
    time.sleep(0.2)
    put(home / "pids.new", json.dumps(pids))
    os.replace(home / "pids.new", home / "pids")

steps = json.loads((home / "steps").read_text())
exec(steps[min(number, len(steps)) - 1])
'''


class Puppet:
    def __init__(self, sandbox, *steps, name="puppet"):
        """Also on PATH under `name`, where it can stand in for a built-in agent's program."""
        self.home = sandbox.folder / f"the {name}"
        program = write(self.home / "main.py", PROGRAM)
        write(self.home / "steps", list(steps))
        self.command = shlex.join([sys.executable, str(program)])
        write(sandbox.bin / name, f'#!/bin/sh\nexec {self.command} "$@"\n').chmod(0o755)
        self.options = ["--agent-command", self.command] if name == "puppet" else ["--agent", name]
        self.options += ["--retry-delay", "0"]

    @property
    def calls(self):
        path = self.home / "calls"
        return (
            [json.loads(line) for line in path.read_text().split("\n")[:-1]]
            if path.exists()
            else []
        )

    @property
    def prompts(self):
        return [call["prompt"] for call in self.calls]

    def brood(self):
        return json.loads(
            wait_for(lambda: (self.home / "pids").exists() and self.home / "pids").read_text()
        )


def alive(pids):
    found = [p for p in psutil.process_iter(["status"]) if p.pid in pids]
    return [p.pid for p in found if p.info["status"] != psutil.STATUS_ZOMBIE]
