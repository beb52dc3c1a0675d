"""An example plugin. Install it into the environment that holds ralph-loop."""

import re

from ralph_loop import (
    Agent,
    Claim,
    Finding,
    Invocation,
    Job,
    PlainReader,
    Reader,
    Settings,
    Verdict,
    Verifier,
    hookimpl,
)


class NoLooseEnds:
    """Sends back a claim whose change adds a FIXME."""

    name = "loose-ends check"

    def applies(self, settings: Settings) -> bool:
        return True

    def verify(self, claim: Claim) -> Finding:
        found = [
            f"{path}: {line.strip()}"
            for path, patch in claim.patches().items()
            for line in re.findall(r"^\+(.*\bFIXME\b.*)", patch, re.MULTILINE)
        ]
        if found:
            return Finding(self.name, Verdict.FAILED, "\n".join(["Finish these:", *found[:20]]))
        return Finding(self.name, Verdict.PASSED, "The change adds no FIXME.")


class PlainClaude:
    """Claude Code in its plain-text mode, standing for any program that prints its reply."""

    name = "plain-claude"
    program = "claude"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        # As the oracle or the planner, an agent must be unable to change anything.
        rights = ["--permission-mode", "acceptEdits"]
        if job.read_only:
            rights = ["--safe-mode", "--tools", "Read,Grep,Glob", "--strict-mcp-config"]
        command = [self.program, "--print", *rights, *job.option("--model", job.model)]
        return Invocation([*command, *job.arguments], stdin=job.prompt)

    def reader(self, job: Job) -> Reader:
        return PlainReader(job)


@hookimpl
def ralph_loop_verifiers() -> list[Verifier]:
    return [NoLooseEnds()]


@hookimpl
def ralph_loop_agents() -> list[Agent]:
    return [PlainClaude()]
