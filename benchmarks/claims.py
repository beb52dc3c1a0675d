"""What judging a claim costs beyond the checks' own time, and what a start costs."""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.common import make_files, row
from tests.support.sandbox import Sandbox, write

RUNS = 5
AGENT = """#!/bin/sh
cat > /dev/null
echo $RALPH_LOOP_ID >> $1
echo '<promise>DONE</promise>'
"""


def measure(project, edited):
    """Seconds from the command to the loop's first step, and from the agent's edit to done."""
    began = time.time()
    result = project.ralph("run", "Go", f"--agent-command=agent {edited}", "--check=true")
    assert result.returncode == 0, result.stdout
    record = project.record(project.loops()[0])
    events = [json.loads(line) for line in (record / "events.jsonl").read_text().splitlines()]
    stored = [
        *record.rglob("*"),
        *project.sandbox.records.glob(f"checkpoints/{record.parent.name}/**/*"),
    ]
    disk = sum(path.stat().st_size for path in stored)
    return events[0]["time"] - began, events[-1]["time"] - (project / edited).stat().st_mtime, disk


def report(what, project, edited="src/part_0/file_0.py"):
    runs = [measure(project, edited) for _ in range(RUNS)]
    start, claim, disk = map(statistics.median, zip(*runs, strict=True))
    row(what, f"start {start:.2f} s, claim {claim * 1000:.0f} ms, records {disk / 1e6:.1f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        write(sandbox.bin / "agent", AGENT).chmod(0o755)
        extras = {".gitignore": "node_modules/\n", "tests/test_it.py": ""}
        project = sandbox.project(make_files(5000) | extras)
        report("5,000 files, no test touched", project)
        large = sandbox.project(make_files(50_000) | extras)
        report("50,000 files, no test touched", large)
        for number in range(10_000):
            project.write(f"node_modules/package_{number // 20}/{number}.js", os.urandom(50_000))
        report("5,000 files and 500 MB ignored in 10,000, replayed", project, "tests/test_it.py")
        for number in range(4):
            project.write(f"data/large_{number}.bin", os.urandom(250_000_000))
        report("1 GB untracked in 4 files", project)
        project.git("clean", "-d", "--force")
        for number in range(2000):
            project.write(f"data/small_{number}.bin", os.urandom(500_000))
        report("1 GB untracked in 2,000 files", project)
