"""Pull requests: finding, opening and merging them."""

import re
import time
from urllib.parse import quote

from ralph_loop.backlog.errors import CannotLand
from ralph_loop.backlog.github.api import CallFailed, Json, Network
from ralph_loop.backlog.github.ci import MOST_SECONDS
from ralph_loop.backlog.github.rules import Rules
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import CHECKS, ORACLE, Stage, verifier_title
from ralph_loop.core.text import clip, duration
from ralph_loop.runtime import costs, evidence
from ralph_loop.system import cancel

QUOTED_CHARS = 5000
NO_METHOD = "The repository and the branch's rules allow no merge method in common."
_WAITS = (1, 2, 4, 8, 15, 30)

_ENQUEUE = """mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }"""
_IN_QUEUE = "query($id: ID!) { node(id: $id) { ... on PullRequest { merged isInMergeQueue } } }"


def latest(network: Network, branch: str) -> Json | None:
    """Returns the branch's open pull request, or else its newest."""
    owner = network.about["full_name"].partition("/")[0]
    found = network.each(f"pulls?state=all&head={owner}:{quote(branch)}")
    return max(found, key=lambda pull: (pull["state"] == "open", pull["number"]), default=None)


def obstacle(pull: Json, target: str) -> str:
    """Says why that pull request cannot take a task's work to `target`, or nothing."""
    if pull["merged_at"]:
        return "Someone merged its pull request before the work was finished."
    if pull["state"] == "closed":
        return "Its pull request was closed. Reopen it, or delete its branch to start anew."
    base: str = pull["base"]["ref"]
    return f"Its pull request is for {base}, not {target}." if base != target else ""


def open_or_update(
    network: Network, number: int, branch: str, target: str, title: str, body: str
) -> Json:
    if number:
        return dict(network.send("PATCH", f"pulls/{number}", body=body))
    try:
        return dict(network.send("POST", "pulls", head=branch, base=target, title=title, body=body))
    except CallFailed:
        # Its answer may have been lost, or the run killed before it could note the number.
        if (pull := latest(network, branch)) and pull["state"] == "open":
            return pull
        raise


def body(loop: Loop, closing: str) -> str:
    """Writes up the evidence. Checks' output stays out, because a pull request may be public."""
    parts = [closing, "### Task", _fenced(loop.task), "### Evidence", evidence.summary(loop)]
    if loop.settings.check:
        parts += ["These checks passed:", _fenced("\n".join(loop.settings.check))]
    for found in loop.verification.findings:
        if found.verifier != CHECKS:
            said = found.detail if found.verifier == ORACLE else found.detail.partition("\n\n")[0]
            parts += [f"The {verifier_title(found.verifier)}: {found.verdict}.", _fenced(said)]
    for result in (each for each in loop.verification.stages_passed if each.stage is Stage.AUDIT):
        parts += ["The audit stage: passed.", _fenced(result.detail)]
    parts.append(f"Made by ralph-loop in {loop.iteration} iteration(s): {costs.spending(loop)}.")
    return "\n\n".join(filter(None, parts))


def await_mergeability(network: Network, number: int, commit: str) -> Json:
    """Returns the pull request, once GitHub has worked out whether it can be merged."""
    for tries, seconds in enumerate(_WAITS):
        pull: Json = network.get(f"pulls/{number}")
        known = pull["mergeable"] is not None and pull["head"]["sha"] == commit
        # "blocked" outlasts the last check by a moment.
        blocked = known and pull["mergeable_state"] == "blocked" and tries <= 1
        if pull["state"] == "closed" or (known and not blocked):
            return pull
        cancel.sleep(seconds)
    raise CannotLand("GitHub does not say that our commit can be merged.")


def merge(network: Network, pull: Json, commit: str, message: str, rules: Rules) -> None:
    title, _, rest = message.partition("\n")
    try:
        if rules.queued:
            _await_queue(network, pull["node_id"], commit)
        elif pull["mergeable_state"] == "blocked":  # An administrator's token would get past it.
            raise CannotLand("The branch is protected, and wants more, such as a review.")
        elif not rules.merge_methods:
            raise CannotLand(NO_METHOD)
        else:
            words = {"commit_title": f"{title} (#{pull['number']})", "commit_message": rest.strip()}
            path = f"pulls/{pull['number']}/merge"
            network.send("PUT", path, merge_method=rules.merge_methods[0], sha=commit, **words)
    except CallFailed as error:
        if not rules.queued and "merge queue" in error.complaint:
            merge(network, pull, commit, message, rules._replace(queued=True))
        elif network.get(f"pulls/{pull['number']}")["merged"]:
            return
        elif error.code == 405 and (others := rules.merge_methods[1:]):
            # Not every token can read the setting that forbids a method.
            merge(network, pull, commit, message, rules._replace(merge_methods=others))
        else:
            raise CannotLand(f"GitHub will not merge it. {error}") from None


def close_issue(network: Network, issue: str, pull: int) -> None:
    network.send("POST", f"issues/{issue}/comments", body=f"Done in #{pull}.")
    network.send("PATCH", f"issues/{issue}", state="closed", state_reason="completed")


def _await_queue(network: Network, id: str, commit: str) -> None:
    if not network.graphql(_IN_QUEUE, id=id)["node"]["isInMergeQueue"]:
        network.graphql(_ENQUEUE, id=id, head=commit)
    began, absences = time.monotonic(), 0
    while not (state := network.graphql(_IN_QUEUE, id=id)["node"])["merged"]:
        waited = time.monotonic() - began
        if not state["isInMergeQueue"]:
            absences += 1
        if absences > 1:
            raise CannotLand("The merge queue dropped its pull request.")
        if waited > MOST_SECONDS:
            raise CannotLand(f"It is still queued after {duration(MOST_SECONDS)}.")
        cancel.sleep(min(30, 1 + waited / 4))


def _fenced(text: str) -> str:
    """Fences text, so that it mentions nobody and closes no issue."""
    text = clip(text.strip(), QUOTED_CHARS)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return text and f"{fence}text\n{text}\n{fence}"
