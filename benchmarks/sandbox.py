"""What confinement adds to a check, and what tests with no flag add before the first turn."""

import statistics
import tempfile
import time

from benchmarks.common import row
from tests.support.puppet import Puppet
from tests.support.sandbox import Sandbox

ROUNDS, CHECKS = 7, 20
CACHES = (".npm", ".cache/pip", ".cargo/registry", "go/pkg")


def time_to_first_turn(project, agent, options):
    began = time.time()
    project.ralph("run", "Build it", *agent.options, "--max-iterations=1", *options)
    return agent.calls[-1]["time"] - began


def compare(project, agent, first, second):
    """Returns the median of what the first options take beyond the second, run in turn."""
    return statistics.median(
        time_to_first_turn(project, agent, first) - time_to_first_turn(project, agent, second)
        for _ in range(ROUNDS)
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(folder)
        sandbox.allow("bwrap")
        for cache in CACHES:
            sandbox.write(f"{cache}/file", "")
        agent = Puppet(sandbox, "say('Working.')")
        project = sandbox.project({"test_slow.py": "import time\ndef test_a(): time.sleep(9)"})
        checks = [f"--check=: {number}" for number in range(CHECKS)]
        added = compare(project, agent, checks, [*checks, "--sandbox=off"]) / CHECKS
        row("Confinement adds to a check", f"{added * 1000:.1f} ms")
        added = compare(project, agent, [], ["--check=none"])
        row("Tests with no flag add before the first turn", f"{added * 1000:.0f} ms")
