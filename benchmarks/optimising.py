"""How often the test for noise errs, and what it costs to restore a checkpoint."""

import random
import statistics
import tempfile
import time

from benchmarks.common import make_files, row, settled
from tests.core.test_scores import NOISES, trial
from tests.support.puppet import Puppet
from tests.support.sandbox import Sandbox

CHANGES = 200
EDIT = "for n in range({}): put(f'src/part_{{n % 100}}/file_{{n}}.py', 'new')\nsay(DONE)"


def noise(what, gain):
    dice = random.Random(0)
    kept, runs = zip(*(trial(dice, gain, NOISES["normal"]) for _ in range(CHANGES)), strict=True)
    row(what, f"{sum(kept)} of {CHANGES} kept, {statistics.mean(runs):.1f} runs each")


def undo(sandbox, project, size, changed):
    project.ralph("run", "Edit", *Puppet(sandbox, EDIT.format(changed)).options)
    seconds = []
    for to in (0, 1) * 3 + (0,):
        began = time.perf_counter()
        assert "Restored" in project.ralph("undo", f"--to={to}").stdout
        seconds.append(time.perf_counter() - began)
    row(f"`undo` of {changed} of {size:,} files", f"{statistics.median(seconds) * 1000:.0f} ms")


def main():
    noise("Idle changes, with noise of 2%", 0)
    noise("Gains of 10%, with noise of 2%", 0.1)
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(folder)
        for size in (5_000, 50_000):
            project = settled(sandbox.project(make_files(size)))
            for changed in (3, 300):
                undo(sandbox, project, size, changed)
