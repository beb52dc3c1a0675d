"""Runs the user's checks."""

from collections.abc import Iterable
from typing import NamedTuple

from ralph_loop import engine
from ralph_loop.clock import POLL_SECONDS, Stopwatch
from ralph_loop.core.errors import RalphError
from ralph_loop.core.options import Settings
from ralph_loop.core.state import Finding, Verdict
from ralph_loop.core.text import duration
from ralph_loop.processes import Process
from ralph_loop.records import store
from ralph_loop.records.output import OutputLog
from ralph_loop.verify import Claim
from ralph_loop.verify.output import Output, telling_part

PASSED_CHARS = 300


class Result(NamedTuple):
    command: str
    problem: str  # empty if it passed
    output: str

    def report(self) -> str:
        if not self.problem:
            return f"`{self.command}` passed.\n{self.output[-PASSED_CHARS:]}".strip()
        return f"`{self.command}` {self.problem}.\n\n{telling_part(self.output) or '(no output)'}"


class Checks:
    name = "checks"

    def applies(self, settings: Settings) -> bool:
        return bool(settings.check)

    def verify(self, claim: Claim) -> Finding:
        results = run_all(claim, claim.loop.settings.check, claim.loop.project, {})
        if results[-1].problem:
            return Finding(self.name, Verdict.FAILED, results[-1].report())
        return Finding(self.name, Verdict.PASSED, "\n".join(map(Result.report, results)))


def run_all(
    claim: Claim, commands: Iterable[str], folder: str, variables: dict[str, str]
) -> list[Result]:
    """In order, up to the first that fails: later ones often depend on it."""
    results = []
    for command in commands:
        results.append(_run(claim, command, folder, variables))
        if results[-1].problem:
            break
    return results


def _run(claim: Claim, command: str, folder: str, variables: dict[str, str]) -> Result:
    loop, output, watch = claim.loop, Output(), Stopwatch()
    timeout, last_poll, problem = loop.settings.check_timeout, 0.0, ""
    with (
        Process(command, folder, variables | engine.variables(loop), loop.id) as process,
        OutputLog(store.of_loop(loop), f"iteration {loop.iteration}: {command}") as log,
    ):
        while process.status is None:
            if chunk := process.read()[1]:
                output.add(chunk)
                log.write(chunk)
            if process.status is None and watch.read() - last_poll > POLL_SECONDS / 2:
                last_poll = watch.read()
                if not claim.wanted():
                    raise RalphError("The check is no longer needed.")
                if 0 < timeout < last_poll:
                    problem = f"timed out after {duration(timeout)} (--check-timeout)"
                    process.stop()
    if process.status and not problem:
        problem = f"failed with exit status {process.status}"
    return Result(command, problem, output.text())
