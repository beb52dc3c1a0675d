"""From a reply to the next request, with each real agent: ralph-loop, no loop, and the peers."""

import os
import resource
import statistics
import time

from benchmarks.common import gaps, row, table
from benchmarks.peers import install, terminal, trials
from tests.support.sandbox import wait_for

TURNS = 10
NAMES = {
    "claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI", "copilot": "Copilot CLI",
    "opencode": "OpenCode 1", "opencode2": "OpenCode 2",
}  # fmt: skip
# Copilot CLI's next process starts during the turn, so a turn that takes no time hides nothing.
THINKING = {"copilot": (0, 1)}


def agents():
    return os.environ.get(install.AGENTS_VARIABLE, "").split() or list(NAMES)


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(kind, agent, thinking):
    """Returns the median gap, and the processor time of a turn. None if it cannot drive it."""
    with kind(agent) as tool:
        tool.project.run(*tool.one_turn, input="Hello")  # A first start unpacks and migrates.
        work = trials.changing_a_file(tool)
        tool.model.play(lambda request: time.sleep(thinking) or work(request))
        before = processor_seconds()
        tool.begin(TURNS)
        patience = time.monotonic() + 20  # A peer may go on retrying an agent that will not start.
        wait_for(lambda: tool.model.worker or tool.is_over() or time.monotonic() > patience)
        wait_for(lambda: not tool.model.worker or tool.is_over(), seconds=600)
        if len(tool.model.worker) != TURNS:
            return None
        return statistics.median(gaps(tool.model.worker)), (processor_seconds() - before) / TURNS


def compare(agent, thinking, kinds):
    figures = [measure(kind, agent, thinking) for kind in kinds]
    ours, *others = figures
    assert all(figures[:2]), figures
    cells = [f"{each[0] * 1000:,.0f} ms ({each[1]:.2f} s)" if each else "n/a" for each in figures]
    ratio = ours[0] / min(filter(None, others))[0]
    what = f"{NAMES[agent]}, turns of {thinking} s" if thinking else NAMES[agent]
    row(what, " | ".join([*cells, f"{ratio:.2f}"]))


def main():
    peers = [terminal.Ralphify, terminal.Ralphy] if install.is_sealed() else []
    kinds = [terminal.Ours, terminal.NoLoop, *(k for k in peers if install.is_installed(k.name))]
    table("Agent", *(kind.name for kind in kinds), "Ours over the best of those")
    for agent in agents():
        for thinking in THINKING.get(agent, (0,)):
            compare(agent, thinking, kinds)
