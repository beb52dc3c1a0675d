"""How near a parallel backlog comes to an ideal schedule, and its memory over 200 tasks."""

import heapq
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import row
from tests.support.sandbox import Sandbox, write

AGENT = """#!/usr/bin/env bash
[[ $(cat) =~ Takes\\ ([0-9.]+) ]] && sleep "${BASH_REMATCH[1]}"
echo work > "task_$RALPH_LOOP_TASK_ID.txt"
echo '<promise>DONE</promise>'
"""
SLOTS = 4


def graph(seed, count):
    """Each task's seconds and dependencies: mostly short ones, and a few that are far longer."""
    dice = random.Random(seed)
    return [
        (
            round(min(20, dice.lognormvariate(1.4, 0.7)), 1),
            dice.sample(range(n), min(n, dice.choice([0, 0, 1, 2]))),
        )
        for n in range(count)
    ]


def schedule(tasks, in_batches):
    """The seconds that it takes in file order with no overhead at all."""
    now, done, running, waiting = 0, set(), [], list(range(len(tasks)))
    while waiting or running:
        ready = [n for n in waiting if done.issuperset(tasks[n][1])]
        for n in ready[: 0 if in_batches and running else SLOTS - len(running)]:
            waiting.remove(n)
            heapq.heappush(running, (now + tasks[n][0], n))
        now, n = heapq.heappop(running)
        done.add(n)
    return now


def start(sandbox, tasks, slots):
    stories = [
        {"id": n, "title": f"Takes {seconds}", "deps": needs, "passes": False}
        for n, (seconds, needs) in enumerate(tasks)
    ]
    project = sandbox.project({"prd.json": stories})
    return project.spawn("tasks", f"--parallel={slots}", "--agent-command=agent", "--check=true")


def megabytes(driver):
    own, supervisors = psutil.Process(driver.pid), 0
    for child in own.children():
        with suppress(psutil.Error):
            supervisors += child.memory_info().rss * ("python" in child.name())
    return own.memory_info().rss / 2**20, supervisors / 2**20


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        write(sandbox.bin / "agent", AGENT).chmod(0o755)
        for seed in (1, 2, 3):
            tasks, began = graph(seed, 20), time.perf_counter()
            driver = start(sandbox, tasks, SLOTS)
            driver.communicate()
            seconds, ideal = time.perf_counter() - began, schedule(tasks, in_batches=False)
            assert driver.returncode == 0
            batches = schedule(tasks, in_batches=True) / ideal
            figure = f"{seconds / ideal:.2f} times the ideal {ideal:.0f} s; batches {batches:.2f}"
            row(f"20 uneven tasks in {SLOTS} slots, graph {seed}", figure)
        began, driver, done = time.perf_counter(), start(sandbox, [(0, [])] * 200, 8), 0
        for line in driver.stdout:
            if " is done" in line and (done := done + 1) in (20, 100, 190):
                own, supervisors = megabytes(driver)
                row(
                    f"--parallel 8, after {done} of 200 tasks",
                    f"{own:.0f} MB; supervisors {supervisors:.0f} MB",
                )
        assert (driver.wait(), done) == (0, 200)
        row("--parallel 8, 200 tasks that take no time", f"{time.perf_counter() - began:.0f} s")
