"""What CI makes of one commit."""

import re
import time
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.backlog.errors import CannotLand
from ralph_loop.backlog.github.api import CallFailed, Json, Network, endpoint
from ralph_loop.core.state import Ending
from ralph_loop.core.text import duration, listing
from ralph_loop.prompts import tokens
from ralph_loop.system import cancel
from ralph_loop.verify.output import Output, failure_excerpt

SURPRISE_SECONDS = 20  # for checks to appear where nothing says that there are any
MOST_SECONDS = 6 * 3600
LOGS, LOG_TOKENS = 3, 5000

ACTIONS = "github-actions"
_PASSED = ("success", "neutral", "skipped")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


class Check(NamedTuple):
    name: str
    conclusion: str | None  # None while it runs
    says: str = ""
    job: int = 0  # of GitHub Actions, which has a log

    @property
    def failed(self) -> bool:
        return self.conclusion not in (None, *_PASSED)


def checks_of(network: Network, commit: str) -> list[Check]:
    # Workflows first: one that is over has made all of its jobs.
    workflows = _if_allowed(network, f"actions/runs?head_sha={commit}", ".workflow_runs[]")
    runs = network.each(f"commits/{commit}/check-runs", ".check_runs[]")
    statuses = network.each(f"commits/{commit}/status", ".statuses[]")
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
    network: Network, commit: str, required: set[str], expected: bool, patience: float
) -> list[Check]:
    """Once one has failed or all are over. `patience` is for those that have not appeared."""
    began, earlier = time.monotonic(), None
    while True:
        checks, waited = checks_of(network, commit), time.monotonic() - began
        missing = sorted(required - {check.name for check in checks})
        pending = [check.name for check in checks if check.conclusion is None]
        for check in (check for check in checks if check.conclusion == "action_required"):
            raise CannotLand(Ending.HELD, f"{check.name} waits for someone's approval.")
        # Seen twice, because a quick check can be over before a slow service has announced its own.
        if any(c.failed for c in checks) or (
            checks == earlier and checks and not pending + missing
        ):
            return checks
        if not (checks or required or expected) and waited > min(SURPRISE_SECONDS, patience):
            return []
        if not pending and (missing or not checks) and waited > patience:
            which = listing(missing) or "CI"
            raise CannotLand(Ending.HELD, f"{which} had not started after {duration(patience)}.")
        if waited > MOST_SECONDS:
            raise CannotLand(
                Ending.HELD, f"{listing(pending)} ran for over {duration(MOST_SECONDS)}."
            )
        earlier = checks
        cancel.sleep(min(30, 1 + waited / 4))


def failure_report(network: Network, checks: list[Check]) -> str:
    # A job that was cancelled because another failed has the least to tell.
    failed = sorted((c for c in checks if c.failed), key=lambda c: c.conclusion == "cancelled")
    parts = [f"CI failed: {listing([check.name for check in failed])}."]
    for check in failed[:LOGS]:
        told = failure_excerpt(_log(network, check.job) or check.says) or "(It left no log.)"
        parts.append(f"{check.name} ({check.conclusion}):\n{told}")
    return tokens.excerpt("\n\n".join(parts), LOG_TOKENS)


def _log(network: Network, job: int) -> str:
    output = Output()
    if job:
        with suppress(CallFailed):  # logs expire, and a token may not reach them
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
    """The checks that the branch's rules require, and whether they ask for a merge queue."""
    rules = _if_allowed(network, f"rules/branches/{branch}", ".[]")
    protection = network.get(f"branches/{branch}").get("protection", {})
    required = set(protection.get("required_status_checks", {}).get("contexts", []))
    for rule in (rule for rule in rules if rule["type"] == "required_status_checks"):
        required.update(each["context"] for each in rule["parameters"]["required_status_checks"])
    return required, any(rule["type"] == "merge_queue" for rule in rules)


def has_outside_service(network: Network, commit: str) -> bool:
    runs = network.each(f"commits/{commit}/check-runs", ".check_runs[]")
    statuses = network.each(f"commits/{commit}/status", ".statuses[]")
    return bool(statuses) or any(not _of_run(run).job for run in runs)


def _of_run(run: Json) -> Check:
    says = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
    job = run["id"] if (run.get("app") or {}).get("slug") == ACTIONS else 0
    return Check(run["name"], run["conclusion"], says, job)


def _of_status(status: Json) -> Check:
    says = " ".join(filter(None, [status["description"], status["target_url"]]))
    return Check(status["context"], None if status["state"] == "pending" else status["state"], says)
