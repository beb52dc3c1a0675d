"""The gap between turns inside real Claude Code, and the hook's time with no loop."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common import gaps, make_files, row, spread
from benchmarks.peers.install import OFFICIAL_NEEDS, official_plugin
from ralph_loop.hosts.hooked.dialect import HOOK_CODE
from tests.support.agents import AGENTS
from tests.support.model import DONE, Model
from tests.support.sandbox import Sandbox

TURNS, ROUNDS = 30, 4


def prepare(folder, model, files, official=None):
    sandbox = Sandbox(folder)
    project = sandbox.project(make_files(files))
    AGENTS["claude"].configure(project, model)
    sandbox.env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = "0"
    if not official:
        project.ralph("install")
        return project, ["/ralph-loop Build it --stall-limit 0"]
    for program in OFFICIAL_NEEDS:
        sandbox.allow(program)
    task = "/ralph-loop:ralph-loop Build it --completion-promise DONE"
    return project, [task, "--plugin-dir", official, "--allowedTools=Bash"]


def measure(model, project, arguments, megabytes):
    def edit(request):
        """Each turn changes a file, so that each checkpoint has something to store."""
        project.write("src/part_0/file_0.py", str(time.time()))
        return "Working."

    def first(request):
        """Pads the transcript with lines that the host keeps out of the model's context."""
        line = json.dumps({"type": "progress", "data": "x" * 4000}) + "\n"
        if megabytes:
            time.sleep(0.3)
            paths = project.sandbox.home.glob(".claude/projects/*/*.jsonl")
            with max(paths, key=lambda path: path.stat().st_mtime).open("a") as transcript:
                transcript.write(line * 250 * megabytes)
        return "Working."

    model.play(first, *[edit] * TURNS, DONE)
    project.run("claude", "-p", *arguments)
    assert len(model.worker) == TURNS + 2
    return gaps(model.worker[1:])


def with_no_loop(project):
    payload = json.dumps({"session_id": "none", "cwd": str(project.path), "prompt": "Hello"})
    commands = {"pass": [], HOOK_CODE: []}
    for _ in range(200):
        for code, times in commands.items():
            command = [sys.executable, "-E", "-P", "-c", code, "claude", "UserPromptSubmit"]
            began = time.perf_counter()
            subprocess.run(
                command, input=payload.encode(), cwd=project.path, env=project.sandbox.env
            )
            times.append(time.perf_counter() - began)
    (bare, bare_text), (hook, hook_text) = map(spread, commands.values())
    row("A bare Python start", bare_text)
    row("The hook with no loop", f"{hook_text}, {hook / bare:.2f} times that")


def main():
    official = official_plugin()
    with tempfile.TemporaryDirectory() as folder, closing(Model()) as model:
        for files, megabytes in [(10, 0), (10, 100), (50_000, 0)]:
            here = Path(folder, f"{files}-{megabytes}")
            setups = {"ralph-loop": prepare(here / "ours", model, files)}
            if official:
                setups["official"] = prepare(here / "theirs", model, files, official)
            found = {name: [] for name in setups}
            for _ in range(ROUNDS):
                for name, setup in setups.items():
                    found[name] += measure(model, *setup, megabytes)
            for name, seconds in found.items():
                median, text = spread(seconds)
                ratio = f", ours is {spread(found['ralph-loop'])[0] / median:.2f} of it"
                what = f"Gap at {files} files and {megabytes} MB of transcript, {name}"
                row(what, text + ratio * (name == "official"))
        with_no_loop(setups["ralph-loop"][0])
