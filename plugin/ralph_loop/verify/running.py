"""Runs one check, collects its results, and describes them."""

import os
import tempfile
from collections.abc import Collection

from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun, without_flakes
from ralph_loop.core.secrets import redact
from ralph_loop.core.settings import Settings
from ralph_loop.core.text import listing
from ralph_loop.git import confinement
from ralph_loop.git.copy import Copy
from ralph_loop.prompts import tokens
from ralph_loop.store import records
from ralph_loop.store.output import OutputLog
from ralph_loop.system import paths, processes
from ralph_loop.system.sandbox import signs
from ralph_loop.verify.output import BUDGET_TOKENS, Output, as_shown, failure_excerpt
from ralph_loop.verify.results.collector import Collector
from ralph_loop.verify.shell import programs

PASSED_CHARS = 300
SHOWN_TESTS = 5


class Check:
    """One check of a loop, to be run in the project or in a `copy` of it."""

    def __init__(self, loop: Loop, command: str, label: str = "", copy: Copy | None = None) -> None:
        self.loop, self.command, self.copy = loop, command, copy
        self.label = (label or f"iteration {loop.iteration}") + (", in a copy" if copy else "")
        self.root, self.line = loop.root, command
        # Bytecode is trusted by time and size, and two versions of one file can agree in both.
        self.variables = loop.variables | {"PYTHONDONTWRITEBYTECODE": "1"}
        if copy:
            self.root, self.line = copy.root, copy.redirected(command)
            self.variables |= copy.variables(programs(loop.settings.check), self.variables)
        self.folder = paths.below(self.root, loop.check_subfolder)
        self.confinement = confinement.for_loop(loop, copy.root if copy else "")
        if self.confinement and loop.settings.found_tests:  # Nobody has asked for these to run.
            self.confinement = self.confinement._replace(network=False)

    def run(self, only: Collection[str] = ()) -> CheckRun:
        """Where the runner allows it, `only` those tests run."""
        return self._run(only, self.label)

    def rerun(self, only: Collection[str] | None) -> CheckRun:
        """With None, the runner is not asked for results."""
        return self._run(only, f"{self.label}, again")

    def _run(self, only: Collection[str] | None, label: str) -> CheckRun:
        loop, output, variables = self.loop, Output(), self.variables
        heading = f"{label}{', selected tests' if only else ''}: {self.command}"
        os.makedirs(self.folder, exist_ok=True)
        with (
            OutputLog(records.of_loop(loop), heading) as log,
            tempfile.TemporaryDirectory(prefix=f"ralph-loop-{loop.id}-") as scratch,
        ):
            collector = Collector(scratch, self.root, self.folder, only or ())
            if only is not None:
                variables = variables | collector.variables(
                    self.line, processes.environment() | variables
                )

            def keep(chunk: bytes) -> None:
                output.add(chunk)
                log.write(chunk)
                collector.printed.feed(chunk)

            seconds = loop.settings.check_timeout
            result = processes.run(
                self.line, self.folder, seconds, variables=variables, marker=loop.id,
                on_stdout=keep, confinement=self.confinement and self.confinement.plus(scratch),
            )  # fmt: skip
            found = collector.results if only is None else collector.finish(self.line)

        def cleaned(text: str) -> str:
            lines = as_shown(text.encode(errors="replace")).split("\n")
            return "\n".join(line for line in lines if scratch not in line).replace(
                self.root, loop.root
            )

        problem = f"{result.problem} (--check-timeout)" if result.stopped_for else result.problem
        text = cleaned(output.text())
        return CheckRun(
            self.command,
            problem,
            failure_excerpt(text) if problem else redact(text[-2 * PASSED_CHARS :])[-PASSED_CHARS:],
            found.tests,
            {name: cleaned(message) for name, message in found.messages.items()},
            timed_out=bool(result.stopped_for),
            stopped_early=found.stopped_early,
            in_copy=bool(self.copy),
        )


def confirmed(runs: list[tuple[Check, CheckRun]]) -> list[CheckRun]:
    """Reruns failures once all checks have run, so that none is due to what a later one writes."""
    return [without_flakes(run, check.rerun) for check, run in runs]


def describe(run: CheckRun, last: Collection[str] = ()) -> str:
    """Says how a check went: each failing test with its own output. Those in `last` come last."""
    if not run.problem:
        return f"{run.name} passed.\n{run.output}".strip()
    failures = sorted(run.failures, key=set(last).__contains__)
    summary = f"{run.name} {run.problem}." + (f" Failing: {listing(failures)}." if failures else "")
    shown = [name for name in failures if name in run.messages][:SHOWN_TESTS]
    if not shown or run.timed_out:
        return f"{summary}\n\n{run.output or '(no output)'}"
    share = BUDGET_TOKENS // len(shown)
    parts = [f"{name}\n{tokens.excerpt(run.messages[name].strip(), share)}" for name in shown]
    return "\n\n".join([summary, *parts])


def stopped_by_sandbox(settings: Settings, what: str, *outputs: str) -> str:
    """Explains a failure whose output shows that confinement caused it, or returns nothing."""
    sign = settings.bubblewrap and signs.find("\n".join(outputs), processes.environment())
    if not sign:
        return ""
    return (
        f"{what} seems to be stopped by the sandbox: {sign.rstrip('.')}.\n"
        "To run it with your own rights, add --sandbox off."
    )


def sandbox_note(loop: Loop, run: CheckRun | None) -> str:
    if not (run and run.problem):
        return ""
    return stopped_by_sandbox(loop.settings, run.name, run.output, *run.messages.values())
