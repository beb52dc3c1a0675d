"""Tools that run in a terminal and drive an agent's program, which is OpenCode unless named."""

import os
import shlex
import signal
import sys

import psutil

from benchmarks.peers.install import folder_of
from benchmarks.peers.tool import TASK, Tool, our_options
from tests.support.agents import AGENTS

# Ours names each conversation, which saves a model call. The others are set to do the same.
OPTIONS = {
    "codex": ["-"],
    "gemini": ["--skip-trust"],
    "opencode": ["--title=Loop"],
    "opencode2": ["--title=Loop", "--standalone"],
}
SUBCOMMANDS = {"claude": ["-p"], "codex": ["exec"], "opencode": ["run"]}


class Driver(Tool):
    # A turn costs seconds here, and each is fresh, so more of them would only repeat the figure.
    timed_turns = 8
    times_gap = False  # The `warm` benchmark does that, with each agent.

    def __init__(self, agent="opencode"):
        self.agent, self.options = AGENTS[agent], OPTIONS.get(agent, [])
        self.one_turn = [self.agent.name, *SUBCOMMANDS.get(self.agent.name, []), *self.options]

    def prepare(self):
        if self.agent.name == "codex":  # With no network, it would stay 5 s after each result.
            config = self.sandbox.home / ".codex/config.toml"
            config.write_text(f"{config.read_text()}[analytics]\nenabled = false\n")

    def begin(self, turns, check=None, strategy=None):
        self.launch(*self.command(turns, check, strategy))

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def own_processes(self):
        found = [psutil.Process(self.process.pid)]
        for process in found:
            found += [child for child in process.children() if not self._is_agent(child)]
        return found

    def _is_agent(self, process):
        return any(self.agent.name in os.path.basename(word) for word in process.cmdline()[:2])


class Ours(Driver):
    def command(self, turns, check, strategy):
        options = [f"--agent={self.agent.name}", *our_options(turns, check, strategy)]
        return [sys.executable, "-P", "-m", "ralph_loop", "run", TASK, *options]

    def cancel(self):
        self.project.ralph("cancel")


class NoLoop(Driver):
    """The agent is started anew for each turn, and nothing else is done."""

    name = "The agent anew"

    def command(self, turns, check, strategy):
        return ["sh", "-c", f"echo {TASK} | {shlex.join(self.one_turn)}\n" * turns]


class Ralphify(Driver):
    name = "ralphify"
    has_promise = has_ending = has_cancel = False

    def command(self, turns, check, strategy):
        """Its commands only feed the prompt and end nothing, so no trial gives it a check."""
        agent = shlex.join(self.one_turn)
        self.project.write("job/RALPH.md", f"---\nagent: {agent}\n---\n{TASK}\n")
        return [folder_of(self.name) / "bin" / "ralph", "run", "job", "-n", str(turns)]


class Ralphy(Driver):
    """It gives each task one turn, so a loop is a list of tasks."""

    name = "ralphy-cli"
    has_promise = has_cancel = False

    def command(self, turns, check, strategy):
        self.sandbox.allow("which")
        self.sandbox.env["IS_SANDBOX"] = "1"  # It skips Claude Code's permissions, here as root.
        self.project.write("PRD.md", "".join(f"- [ ] {TASK}, {n}\n" for n in range(turns)))
        if check:
            settings = {"commands": {"test": check}, "boundaries": {"never_touch": ["tests/**"]}}
            self.project.write(".ralphy/config.yaml", settings)
        program = folder_of(self.name) / "node_modules" / ".bin" / "ralphy"
        return [program, f"--{self.agent.name}", "--", *self.options]

    def says_done(self):
        return (self.project / "PRD.md").read_text().startswith("- [x]")
