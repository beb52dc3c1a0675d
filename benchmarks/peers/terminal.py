"""Tools that run in a terminal, and start `opencode run` for each turn.

OpenCode is the agent because ralphy-cli passes flags that the pinned Codex no longer has, and
that Claude Code refuses from root, as the namespace makes every user.
"""

import os
import shlex
import signal
import sys

import psutil

from benchmarks.peers.install import folder_of
from benchmarks.peers.tool import TASK, Tool, our_options
from tests.support.sandbox import write

# Ours names each conversation, which saves a model call. The peers are set to do the same.
TITLE = "--title=Loop"

# The agent's own start takes hundreds of times a driver's gap, so it is timed from outside.
TIMED_AGENT = """#!/usr/bin/env bash
[ "$1" = run ] && echo $EPOCHREALTIME >> {times}
{program} "$@"
status=$?
[ "$1" = run ] && echo $EPOCHREALTIME >> {times}
exit $status
"""


class Driver(Tool):
    # A turn costs seconds here, and each is fresh, so more of them would only repeat the figure.
    timed_turns = 8

    def prepare(self):
        self.times = self.sandbox.folder / "times"
        link = self.sandbox.bin / "opencode"
        paths = {"times": shlex.quote(str(self.times)), "program": shlex.quote(str(link.resolve()))}
        link.unlink()
        write(link, TIMED_AGENT.format(**paths)).chmod(0o755)

    def begin(self, turns, check=None, strategy=None):
        self.launch(*self.command(turns, check, strategy))

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def own_processes(self):
        agent = str(self.sandbox.bin / "opencode")
        found = [psutil.Process(self.process.pid)]
        for process in found:
            found += [child for child in process.children() if agent not in child.cmdline()]
        return found

    def gaps(self):
        times = [float(line) for line in self.times.read_text().split()]
        return [start - end for end, start in zip(times[1::2], times[2::2], strict=False)]


class Ours(Driver):
    def command(self, turns, check, strategy):
        options = ["--agent=opencode", *our_options(turns, check, strategy)]
        return [sys.executable, "-P", "-m", "ralph_loop", "run", TASK, *options]

    def cancel(self):
        self.project.ralph("cancel")


class Ralphify(Driver):
    name = "ralphify"
    has_promise = has_ending = has_cancel = False

    def command(self, turns, check, strategy):
        """Its commands only feed the prompt and end nothing, so no trial gives it a check."""
        self.project.write("job/RALPH.md", f"---\nagent: opencode run {TITLE}\n---\n{TASK}\n")
        return [folder_of(self.name) / "bin" / "ralph", "run", "job", "-n", str(turns)]


class Ralphy(Driver):
    """It gives each task one turn, so a loop is a list of tasks."""

    name = "ralphy-cli"
    has_promise = has_cancel = False

    def command(self, turns, check, strategy):
        self.sandbox.allow("which")
        self.project.write("PRD.md", "".join(f"- [ ] {TASK}, {n}\n" for n in range(turns)))
        if check:
            settings = {"commands": {"test": check}, "boundaries": {"never_touch": ["tests/**"]}}
            self.project.write(".ralphy/config.yaml", settings)
        program = folder_of(self.name) / "node_modules" / ".bin" / "ralphy"
        return [program, "--opencode", "--", TITLE]

    def says_done(self):
        return (self.project / "PRD.md").read_text().startswith("- [x]")
