"""Reads and awaits the CI results of one commit."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.backlog.errors import CannotLand
from ralph_loop.backlog.github.api import CallFailed, Json, Network
from ralph_loop.core.text import duration, listing
from ralph_loop.prompts import tokens
from ralph_loop.system import cancel
from ralph_loop.verify.output import Output, failure_excerpt

UNEXPECTED_SECONDS = 20  # Checks get this long to appear when nothing says that there are any.
MOST_SECONDS = 6 * 3600
LOGS, LOG_TOKENS = 3, 5000

ACTIONS = "github-actions"
_PASSED = ("success", "neutral", "skipped")
_CUT_SHORT = ("cancelled", "stale")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


class Check(NamedTuple):
    name: str
    conclusion: str | None  # It is None while the check runs.
    summary: str = ""
    job: int = 0  # Only a job of GitHub Actions has this id, and a log.

    @property
    def failed(self) -> bool:
        return self.conclusion not in (None, *_PASSED)


def checks_of(network: Network, commit: str) -> list[Check]:
    # Workflows are read first, because one that is over has created all of its jobs.
    workflows = network.each_if_allowed(f"actions/runs?head_sha={commit}", ".workflow_runs[]")
    runs, statuses = _runs_and_statuses(network, commit)
    jobs: dict[int | None, list[Json]] = {}
    for run in runs:
        jobs.setdefault((run.get("check_suite") or {}).get("id"), []).append(run)
    checks = [*map(_of_status, statuses)]
    for workflow in workflows:
        own, conclusion = jobs.pop(workflow.get("check_suite_id", 0), []), workflow["conclusion"]
        ending = not conclusion and any(job["conclusion"] in _CUT_SHORT for job in own)
        same = (each for each in workflows if each["workflow_id"] == workflow["workflow_id"])
        replaced = (ending or conclusion in _CUT_SHORT) and _has_successor(workflow, same)
        if not replaced:  # A job that sums up the others fails when they are cancelled.
            checks += map(_of_run, own)
        # A workflow counts itself while jobs may yet come, or if it failed before it had any.
        if not conclusion or not (own or replaced):
            checks.append(Check(workflow["name"] or "a workflow", conclusion))
    others = [run for suite in jobs.values() for run in suite]
    for run in others:
        same = (each for each in others if (each["name"], _app(each)) == (run["name"], _app(run)))
        if not (run["conclusion"] in _CUT_SHORT and _has_successor(run, same)):
            checks.append(_of_run(run))
    return checks


def _has_successor(run: Json, same: Iterable[Json]) -> bool:
    """Of two runs that start together, either may cancel the other. A skipped one tests nothing."""
    return any(
        each["id"] > run["id"] or each["conclusion"] not in _CUT_SHORT
        for each in same
        if each is not run and each["conclusion"] != "skipped"
    )


def runs_on_pull_requests(workflow: str) -> bool:
    text = re.sub(r"(?m)#.*|^jobs:(?s:.*)", "", workflow)
    on_any_push = re.search(r"\bpush\b", text) and not re.search(r"\b(?:branches|tags):", text)
    return bool(on_any_push or re.search(r"\bpull_request(?:_target)?\b", text))


def await_checks(
    network: Network, commit: str, required: set[str], expected: bool, timeout: float
) -> list[Check]:
    """Waits until a check fails or all are over. Each must appear within `timeout` seconds."""
    began, earlier = time.monotonic(), None
    while True:
        checks, waited = checks_of(network, commit), time.monotonic() - began
        missing = sorted(required - {check.name for check in checks})
        pending = [check.name for check in checks if check.conclusion is None]
        for check in (check for check in checks if check.conclusion == "action_required"):
            raise CannotLand(f"{check.name} waits for someone's approval.")
        # It takes two polls, since a quick check can end before a slow service announces its own.
        all_over = checks and checks == earlier and not (pending or missing)
        # The run that replaces a cancelled one may not be listed yet.
        failed = {check.conclusion for check in checks if check.failed}
        if (
            all_over
            or failed.difference(_CUT_SHORT)
            or (failed and waited > timeout and not pending)
        ):
            return checks
        if not (checks or required or expected) and waited > min(UNEXPECTED_SECONDS, timeout):
            return []
        if not pending and (missing or not checks) and waited > timeout:
            which = listing(missing) or "CI"
            raise CannotLand(f"{which} had not started after {duration(timeout)}.")
        if waited > MOST_SECONDS:
            raise CannotLand(f"{listing(pending)} ran for over {duration(MOST_SECONDS)}.")
        earlier = checks
        cancel.sleep(min(30, 1 + waited / 4))


def failure_report(network: Network, checks: list[Check]) -> str:
    # A job that was cancelled because another failed has the least to tell.
    failed = sorted((c for c in checks if c.failed), key=lambda c: c.conclusion == "cancelled")
    parts = [f"CI failed: {listing([check.name for check in failed])}."]
    for check in failed[:LOGS]:
        excerpt = failure_excerpt(_log(network, check.job) or check.summary) or "(It left no log.)"
        parts.append(f"{check.name} ({check.conclusion}):\n{excerpt}")
    return tokens.excerpt("\n\n".join(parts), LOG_TOKENS)


def _log(network: Network, job: int) -> str:
    output = Output()
    if job:
        with suppress(CallFailed):  # Logs expire, and a token may not be allowed to read them.
            network.gh(network.endpoint(f"actions/jobs/{job}/logs"), into=output)
    return _TIMESTAMP.sub("", output.text())


def has_outside_service(network: Network, commit: str) -> bool:
    runs, statuses = _runs_and_statuses(network, commit)
    return bool(statuses) or any(not _of_run(run).job for run in runs)


def _runs_and_statuses(network: Network, commit: str) -> tuple[list[Json], list[Json]]:
    runs = network.each(f"commits/{commit}/check-runs", ".check_runs[]")
    return runs, network.each(f"commits/{commit}/status", ".statuses[]")


def _app(run: Json) -> str | None:
    return (run.get("app") or {}).get("slug")


def _of_run(run: Json) -> Check:
    summary = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
    job = run["id"] if _app(run) == ACTIONS else 0
    return Check(run["name"], run["conclusion"], summary, job)


def _of_status(status: Json) -> Check:
    text = " ".join(filter(None, [status["description"], status["target_url"]]))
    return Check(status["context"], None if status["state"] == "pending" else status["state"], text)
