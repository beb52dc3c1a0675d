"""Runs the user's checks."""

from collections.abc import Iterable
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Finding, Verdict
from ralph_loop.store import records
from ralph_loop.store.output import OutputLog
from ralph_loop.system import processes
from ralph_loop.verify import Claim
from ralph_loop.verify.output import Output, failure_excerpt

PASSED_CHARS = 300


class Result(NamedTuple):
    command: str
    problem: str  # It is empty if the check passed.
    output: str

    def report(self) -> str:
        if not self.problem:
            return f"`{self.command}` passed.\n{self.output[-PASSED_CHARS:]}".strip()
        excerpt = failure_excerpt(self.output) or "(no output)"
        return f"`{self.command}` {self.problem}.\n\n{excerpt}"


class Checks:
    name = "checks"

    def applies(self, settings: Settings) -> bool:
        return bool(settings.check)

    def verify(self, claim: Claim) -> Finding:
        loop = claim.loop
        results = run_all(loop, loop.settings.check, loop.folder, {})
        if results[-1].problem:
            return Finding(self.name, Verdict.FAILED, results[-1].report())
        return Finding(self.name, Verdict.PASSED, "\n".join(map(Result.report, results)))


def run_all(
    loop: Loop, commands: Iterable[str], folder: str, variables: dict[str, str]
) -> list[Result]:
    """Runs the commands in order, up to the first that fails: later ones often depend on it."""
    results = []
    for command in commands:
        results.append(_run(loop, command, folder, loop.variables | variables))
        if results[-1].problem:
            break
    return results


def _run(loop: Loop, command: str, folder: str, variables: dict[str, str]) -> Result:
    output, seconds = Output(), loop.settings.check_timeout
    with OutputLog(records.of_loop(loop), f"iteration {loop.iteration}: {command}") as log:

        def keep(chunk: bytes) -> None:
            output.add(chunk)
            log.write(chunk)

        result = processes.run(
            command, folder, seconds, variables=variables, marker=loop.id, on_stdout=keep
        )
    hint = " (--check-timeout)" if result.stopped_for else ""
    return Result(command, result.problem + hint, output.text())
