"""What a backlog costs: listing a long one, and the driver's own time for each task."""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.common import row, spread
from tests.support.sandbox import Sandbox, write

AGENT = """#!/usr/bin/env bash
cat > /dev/null
echo $EPOCHREALTIME >> ../times
echo work > task_$RALPH_LOOP_TASK_ID.txt
echo '<promise>DONE</promise>'
"""


def task_files(count):
    stories = [
        {"id": n, "title": f"Task {n}", "steps": ["One", "Two"], "deps": [n - 1] * bool(n)}
        for n in range(count)
    ]
    boxes = "".join(f"- [ ] Task {n}\n  - One\n  - Two\n" for n in range(count))
    return {
        "prd.json": {"userStories": [s | {"passes": False} for s in stories]},
        "TASKS.md": boxes,
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        write(sandbox.bin / "agent", AGENT).chmod(0o755)
        for count in (2000, 20_000):
            project = sandbox.project(task_files(count))
            for name in task_files(0):
                seconds = []
                for _ in range(3):
                    began = time.perf_counter()
                    assert project.ralph("tasks", name, "--list").stdout.count("\n") == count + 1
                    seconds.append(time.perf_counter() - began)
                row(f"Listing {count:,} tasks of {name}", f"{statistics.median(seconds):.2f} s")
        project = sandbox.project(task_files(300))
        assert project.ralph("tasks", "--agent-command=agent", "--check=true").returncode == 0
        times = [float(line) for line in Path(folder, "times").read_text().split()]
        each = [later - earlier for earlier, later in pairwise(times)]
        row("Each task of 300, the first 50", spread(each[:50])[1])
        row("Each task of 300, the last 50", spread(each[-50:])[1])
