"""One long loop with each real agent: the memory of all its processes, and every gap."""

import statistics
from contextlib import suppress

import psutil

from benchmarks.common import gaps, row, table
from benchmarks.peers import terminal, trials
from benchmarks.warm import NAMES, agents, processor_seconds

TURNS, EARLY, SAMPLED_EVERY = 200, 5, 5


def megabytes(driver):
    """A page that several processes share is counted once."""
    total = 0
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.Error):  # It has just ended.
            total += process.memory_full_info().pss
    return total / 1e6


def measure(agent):
    with terminal.Ours(agent) as tool:
        tool.project.run(*tool.one_turn, input="Hello")
        work, memory = trials.changing_a_file(tool), {}

        def reply(request):
            if (turn := len(tool.model.worker)) % SAMPLED_EVERY == 0:
                memory[turn] = megabytes(psutil.Process(tool.process.pid))
            return work(request)

        tool.model.play(reply)
        before = processor_seconds()
        trials.run_all(tool, TURNS)
        used, waits = (processor_seconds() - before) / TURNS, gaps(tool.model.worker)
    sizes = [f"{each:,.0f} MB" for each in (memory[EARLY], memory[TURNS], max(memory.values()))]
    row(
        NAMES[agent],
        " | ".join([*sizes, f"{statistics.mean(waits) * 1000:.0f} ms", f"{used:.2f} s"]),
    )


def main():
    turns = (f"Memory at turn {EARLY}", f"At turn {TURNS}")
    table("Agent", *turns, "At most", "Mean gap", "Processor time a turn")
    for agent in agents():
        measure(agent)
