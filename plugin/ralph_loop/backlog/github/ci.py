"""Reads and awaits the CI results of one commit."""

import re
import time
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.backlog.errors import CannotLand
from ralph_loop.backlog.github.api import CallFailed, Json, Network, endpoint
from ralph_loop.core.text import duration, listing
from ralph_loop.prompts import tokens
from ralph_loop.system import cancel
from ralph_loop.verify.output import Output, failure_excerpt

UNEXPECTED_SECONDS = 20  # Checks get this long to appear when nothing says that there are any.
MOST_SECONDS = 6 * 3600
LOGS, LOG_TOKENS = 3, 5000

ACTIONS = "github-actions"
_PASSED = ("success", "neutral", "skipped")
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
    workflows = _if_allowed(network, f"actions/runs?head_sha={commit}", ".workflow_runs[]")
    runs, statuses = _runs_and_statuses(network, commit)
    checks = [*map(_of_run, runs), *map(_of_status, statuses)]
    # A workflow counts itself while jobs may yet come, or if it failed before it had any.
    with_jobs = {(run.get("check_suite") or {}).get("id") for run in runs}
    for workflow in workflows:
        if not workflow["conclusion"] or workflow.get("check_suite_id") not in with_jobs:
            checks.append(Check(workflow["name"] or "a workflow", workflow["conclusion"]))
    return checks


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
        if all_over or any(check.failed for check in checks):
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
            network.gh(endpoint(f"actions/jobs/{job}/logs"), into=output)
    return _TIMESTAMP.sub("", output.text())


def _if_allowed(network: Network, path: str, selector: str) -> list[Json]:
    try:
        return network.each(path, selector)
    except CallFailed as error:
        if error.code not in (403, 404):
            raise
        return []


def required_and_queued(network: Network, branch: str) -> tuple[set[str], bool]:
    """Returns the checks that the branch's rules require, and whether they need a merge queue."""
    rules = _if_allowed(network, f"rules/branches/{branch}", ".[]")
    protection = network.get(f"branches/{branch}").get("protection", {})
    required = set(protection.get("required_status_checks", {}).get("contexts", []))
    for rule in (rule for rule in rules if rule["type"] == "required_status_checks"):
        required.update(each["context"] for each in rule["parameters"]["required_status_checks"])
    return required, any(rule["type"] == "merge_queue" for rule in rules)


def has_outside_service(network: Network, commit: str) -> bool:
    runs, statuses = _runs_and_statuses(network, commit)
    return bool(statuses) or any(not _of_run(run).job for run in runs)


def _runs_and_statuses(network: Network, commit: str) -> tuple[list[Json], list[Json]]:
    runs = network.each(f"commits/{commit}/check-runs", ".check_runs[]")
    return runs, network.each(f"commits/{commit}/status", ".statuses[]")


def _of_run(run: Json) -> Check:
    summary = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
    job = run["id"] if (run.get("app") or {}).get("slug") == ACTIONS else 0
    return Check(run["name"], run["conclusion"], summary, job)


def _of_status(status: Json) -> Check:
    text = " ".join(filter(None, [status["description"], status["target_url"]]))
    return Check(status["context"], None if status["state"] == "pending" else status["state"], text)
