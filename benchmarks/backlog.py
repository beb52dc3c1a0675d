"""What a backlog costs: listing a long one, and the driver's own time for each task."""

import statistics
import subprocess
import tempfile
import time
from itertools import cycle, pairwise
from pathlib import Path

from benchmarks.common import row, spread
from tests.support.sandbox import TOOLS, Sandbox, write

AGENT = """#!/usr/bin/env bash
cat > /dev/null
echo $EPOCHREALTIME >> "$TIMES"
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
        for where in ("", "--in-place"):
            each = gaps(sandbox, sandbox.project(task_files(300)), *filter(None, [where]))[1:]
            row(f"Each task of 300, the first 50 {where}".strip(), spread(each[:50])[1])
            row(f"Each task of 300, the last 50 {where}".strip(), spread(each[-50:])[1])
        with_dependencies(sandbox)
        sandbox.allow("bwrap")
        each = gaps(sandbox, sandbox.project(task_files(50)))[1:]
        row("Each task of 50, with its two runs of the check confined", spread(each)[1])


def gaps(sandbox, project, *options, check="true"):
    """The seconds until the first agent starts, and from each one's start to the next."""
    times, began = write(sandbox.folder / "times", ""), time.time()
    command = ["tasks", "--agent-command=agent", f"--check={check}", *options]
    driver = project.spawn(*command, env={"TIMES": str(times)})  # This sets no time limit.
    output = driver.communicate()
    assert driver.returncode == 0, output
    return [b - a for a, b in pairwise([began, *map(float, times.read_text().split())])]


def with_dependencies(sandbox):
    """Uses the packages that the tests install, as often as it takes to reach 50,000 files."""
    project = sandbox.project(task_files(50) | {".gitignore": "node_modules"})
    sources = [
        p for p in (TOOLS / "node_modules").rglob("*") if p.is_file() and p.stat().st_size < 1 << 20
    ]
    for count, source in zip(range(50_000), cycle(sources)):
        name = source.relative_to(TOOLS / "node_modules")
        project.write(f"node_modules/{count // len(sources)}/{name}", source.read_bytes())
    before = megabytes(sandbox.records)
    sandbox.allow("du")
    measure = f"[ $RALPH_LOOP_TASK_ID != 49 ] || du -sk '{sandbox.records}' > \"$TIMES.used\"\n"
    write(sandbox.bin / "agent", AGENT + measure)
    first, *later = gaps(sandbox, project)
    late = int((sandbox.folder / "times.used").read_text().split()[0]) / 1024 - before
    size = megabytes(project / "node_modules")
    row(
        f"With 50,000 files ({size:.0f} MB) in node_modules, until the first turn", f"{first:.1f} s"
    )
    row("With those files, each later task", spread(later)[1])
    after = megabytes(sandbox.records) - before
    row(
        "With those files, disk used by 50 tasks",
        f"{late:.0f} MB at the last, {after:.0f} MB after",
    )
    project.write("prd.json", task_files(20)["prd.json"])
    project.git("rm", "--quiet", "task_*")
    project.commit()
    own = [gap - 1 for gap in gaps(sandbox, project, check="sleep 0.5")[1:]]
    row("With those files, each later task, less two runs of a 0.5 s check", spread(own)[1])


def megabytes(folder):
    return int(subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()[0]) / 1024
