"""Plugins inside a real OpenCode server."""

import shlex
import time
from contextlib import closing

import psutil

from benchmarks.peers.install import folder_of
from benchmarks.peers.tool import TASK, Tool, our_options
from tests.support import opencode

QUIET_SECONDS = 2


class Plugin(Tool):
    def begin(self, turns, check=None, strategy=None):
        server = self.stack.enter_context(closing(opencode.Server(self.sandbox)))
        self.end_later(server.process.pid)
        self.host = opencode.Client(server, self.project)
        self.session = self.host.start(self.arguments(turns, check, strategy))

    def is_over(self):
        """A server never exits, and a plugin may go silent with its loop still on record."""
        latest = self.model.worker[-1].answered if self.model.worker else None
        quiet = latest and time.monotonic() - latest > QUIET_SECONDS
        return quiet and not self.host.call("GET", "/session/status")

    def interrupt(self):
        self.host.escape(self.session)

    def cancel(self):
        self.host.start("", "cancel-ralph", self.session)

    def own_processes(self):
        """All of OpenCode, because a plugin may live inside its process."""
        server = psutil.Process(self.host.server.process.pid)
        return [server, *self.host.server.children(self.project)]


class Ours(Plugin):
    strategies = ("continue", "auto", "reset")

    def prepare(self):
        assert self.project.ralph("install").returncode == 0

    def arguments(self, turns, check, strategy):
        options = " ".join(our_options(turns, None, strategy))
        return f"{TASK} {options}" + (
            f" --oracle none --check {shlex.quote(check)}" if check else ""
        )


class OhMyAsShipped(Plugin):
    name = "oh-my-opencode"
    strategies = ("continue", "reset")

    def settings(self):
        """Turns off only what needs the network."""
        return {
            "disabled_mcps": ["websearch", "context7", "grep_app"],
            "disabled_hooks": ["auto-update-checker", "comment-checker"],
        }

    def prepare(self):
        entry = folder_of(self.name) / "node_modules" / self.name / "dist" / "index.js"
        loader = f'export {{ default }} from "{entry}"\n'
        self.sandbox.write(".config/opencode/plugins/peer.js", loader)
        self.sandbox.write(f".config/opencode/{self.name}.json", self.settings())
        self.sandbox.env["OMO_DISABLE_POSTHOG"] = "1"

    def arguments(self, turns, check, strategy):
        return f'"{TASK}" --max-iterations={turns} --strategy={strategy or "continue"}'

    def says_done(self):
        return any("complete!" in toast.lower() for toast in self.host.toasts)


class OhMy(OhMyAsShipped):
    def settings(self):
        """The pinned OpenCode rejects the name under which it prompts its own main agent."""
        return super().settings() | {"sisyphus_agent": {"disabled": True}}
