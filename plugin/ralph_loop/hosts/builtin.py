"""The hosts that come with ralph-loop."""

from ralph_loop.hosts import Host, claude, codex, copilot, gemini
from ralph_loop.hosts.hooked.installation import HookedHost
from ralph_loop.hosts.opencode.installation import OpenCode
from ralph_loop.plugins import hookimpl


@hookimpl
def ralph_loop_hosts() -> list[Host]:
    return [OpenCode(), *(HookedHost(host.DIALECT) for host in (claude, codex, gemini, copilot))]
