"""Each command as users call it, with few records and with many, on short loops and long ones."""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.common import make_files, row, settled
from tests.support.sandbox import Sandbox, write

# Every turn has a long reply, a changed file and a claim that a noisy check sends back.
AGENT = """#!/usr/bin/env bash
cat > /dev/null
turn=$RALPH_LOOP_ITERATION
printf 'Line %s of <this> turn & its "story", told at some length.\\n' {1..100} > "part_$turn.txt"
cat "part_$turn.txt"
printf '\\n<promise>DONE</promise>\\n'
"""
CHECK = '--check=cat part_1.txt; test "$RALPH_LOOP_ITERATION" = {}'
READERS = ["status", "status --json", "log", "watch", "diff", "report", "pause", "cancel", "clean"]


def milliseconds(project, command):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        project.ralph(*command.split(), check=True)
        seconds.append(time.perf_counter() - began)
    return f"{statistics.median(seconds) * 1000:.0f} ms"


def with_loop(sandbox, iterations, files=None):
    project = settled(sandbox.project(files))
    options = [CHECK.format(iterations), f"--max-iterations={iterations}", "--allow-test-changes"]
    project.ralph("run", "Build it", "--agent-command=agent", *options, check=True)
    return project


def multiply(project, count):
    """Copies of the project's one record, each as another loop."""
    record = project.record(project.loops()[0])
    stored = json.loads((record / "state.json").read_text())
    for number in range(1, count):
        changes = {"id": f"{number:08x}", "started": stored["loop"]["started"] - number}
        write(
            record.parent / changes["id"] / "state.json",
            stored | {"loop": stored["loop"] | changes},
        )
    return project


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        write(sandbox.bin / "agent", AGENT).chmod(0o755)
        small, long = with_loop(sandbox, 5), with_loop(sandbox, 500)
        many = multiply(with_loop(sandbox, 5, make_files(5000)), 1000)
        for command in ("--help", "--version", "trust", "demo"):
            row(f"`{command}`", milliseconds(small, command))
        row("Commands below: 5 turns / 500 turns / 1,000 loops", "")
        for command in READERS:
            row(
                f"`{command}`",
                " / ".join(milliseconds(each, command) for each in (small, long, many)),
            )
        size = os.path.getsize(long.ralph("report").stdout.strip())
        row("The report of 500 turns, each a failed claim", f"{size / 1e6:.1f} MB")
        row("`status` with 10,000 loops", milliseconds(multiply(small, 10_000), "status"))
