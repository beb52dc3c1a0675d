"""What `ralph-loop run` itself costs: time between turns, memory and disk."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.common import make_files, row, settled, spread
from tests.support.sandbox import Sandbox, write

TURNS = 500

# Notes the time as it starts and as it ends, and commits a new file in between.
BUSY = """#!/bin/bash
echo $EPOCHREALTIME >> ../times
cat > /dev/null
echo $RALPH_LOOP_ITERATION > turn_$RALPH_LOOP_ITERATION.txt
git add --all; git commit --quiet --message Turn
echo Working.
echo $EPOCHREALTIME >> ../times
"""
FLOOD = """#!/usr/bin/env node
const text = "x".repeat(900), say = (event) => console.log(JSON.stringify(event))
process.stdout._handle.setBlocking(true)
for (let n = 0; n < 210_000; n++)
  say({ type: "user", message: { content: [{ type: "tool_result", text }] } })
say({ type: "result", result: "<promise>DONE</promise>" })
console.log("<promise>DONE</promise>")
"""


def between_turns(folder, files):
    sandbox = Sandbox(folder)
    write(sandbox.bin / "busy", BUSY.replace("/bin/bash", str(sandbox.bin / "bash"))).chmod(0o755)
    project = settled(sandbox.project(make_files(files)))
    project.git("config", "gc.auto", "0")
    driver = project.spawn("run", "Go", "--agent-command=busy", f"--max-iterations={TURNS}")
    driver.communicate()
    times = [float(line) for line in (folder / "times").read_text().split()]
    gaps = [start - end for end, start in zip(times[1::2], times[2::2], strict=False)]
    assert len(gaps) == TURNS - 1
    row(f"Between turns at {files} files, turns 2 to 50", spread(gaps[:49])[1])
    row(f"Between turns at {files} files, turns 451 to 500", spread(gaps[-50:])[1])


def flood(folder, option):
    sandbox = Sandbox(folder)
    write(sandbox.bin / "claude", FLOOD).chmod(0o755)
    driver = sandbox.project().spawn("run", "Go", option)
    ours, peaks = psutil.Process(driver.pid), {}
    while driver.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for process in [ours, *(c for c in ours.children() if "supervisor" in c.cmdline()[-1])]:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[process.pid] = int(status.split("VmHWM:")[1].split()[0]) / 1000
        time.sleep(0.005)
    assert driver.returncode == 0
    disk = sum(path.stat().st_size for path in sandbox.records.rglob("*")) / 1e6
    memory = " + ".join(f"{peak:.0f}" for peak in peaks.values())
    row(f"200 MB of output, {option}", f"driver + supervisor {memory} MB, records {disk:.1f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for files in (10, 5000):
            between_turns(Path(folder, str(files)), files)
        for number, option in enumerate(["--agent=claude", "--agent-command=claude"]):
            flood(Path(folder, f"flood {number}"), option)
