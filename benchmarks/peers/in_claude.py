"""Plugins inside real Claude Code: `claude -p`, or its terminal interface to type mid-loop."""

import shlex
import time

import psutil

from benchmarks.peers.install import OFFICIAL_NEEDS, official_plugin
from benchmarks.peers.tool import TASK, Tool
from tests.support.agents import AGENTS
from tests.support.terminal import Terminal

QUIET_SECONDS = 3


class Plugin(Tool):
    agent = AGENTS["claude"]
    terminal = None
    flags = ()

    def begin(self, turns, check=None, strategy=None):
        self.sandbox.env["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"] = "0"
        typed = self.command(turns, check)
        if self.will_be_typed_at:
            command = ["claude", "--allowedTools=Bash", *self.flags]
            self.terminal = Terminal(self.project, *command)
            self.stack.callback(self.terminal.__exit__, None)
            self.end_later(int(self.terminal.tmux("display-message", "-p", "#{pane_pid}")))
            self.terminal.see("❯")
            self.terminal.enter(typed)
        else:
            events = ["--output-format=stream-json", "--verbose", "--include-hook-events"]
            self.launch("claude", "-p", typed, *events, "--allowedTools=Bash", *self.flags)

    def is_over(self):
        if not self.terminal:
            return super().is_over()
        return time.monotonic() - self.model.worker[-1].received > QUIET_SECONDS

    def interrupt(self):
        self.terminal.press("Escape")

    def cancel(self):
        self.terminal.enter(f"{self.prefix}cancel-ralph ")

    def own_processes(self):
        """The hook and its children, which last only from one turn to the next."""
        host = psutil.Process(self.process.pid)
        hooks = [child for child in host.children() if self.hook in " ".join(child.cmdline())]
        return hooks + [child for hook in hooks for child in hook.children(recursive=True)]


class Ours(Plugin):
    prefix, hook = "/", "ralph_loop"

    def prepare(self):
        assert self.project.ralph("install").returncode == 0

    def command(self, turns, check):
        typed = f"/ralph-loop {TASK} --max-iterations {turns}"
        return typed + (f" --oracle none --check {shlex.quote(check)}" if check else "")


class Official(Plugin):
    name = "official"
    prefix, hook = "/ralph-loop:", "stop-hook"

    def prepare(self):
        self.flags = ["--plugin-dir", official_plugin()]
        for program in OFFICIAL_NEEDS:
            self.sandbox.allow(program)

    def command(self, turns, check):
        return f"{self.prefix}ralph-loop {TASK} --max-iterations {turns} --completion-promise DONE"

    def says_done(self):
        """It keeps no record, and also stops on its own errors, so its hook's word is read."""
        events = self.output.read_text().splitlines()
        return any("hook_response" in event and "Detected" in event for event in events)
