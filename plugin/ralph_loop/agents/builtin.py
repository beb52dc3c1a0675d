"""The agents that come with ralph-loop."""

from ralph_loop.agents import Agent, amp, claude, codex, copilot, gemini, opencode
from ralph_loop.plugins import hookimpl


@hookimpl
def ralph_loop_agents() -> list[Agent]:
    agents = opencode.OpenCode, claude.Claude, codex.Codex, gemini.Gemini, copilot.Copilot, amp.Amp
    return [agent() for agent in agents]
