"""What a repository's settings and a branch's rules ask of a pull request."""

from typing import NamedTuple
from urllib.parse import quote

from ralph_loop.backlog.github.api import Network

# The first that is allowed is used. A rebase is last, because it drops signatures.
_METHODS = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commit",
    "rebase": "allow_rebase_merge",
}


class Rules(NamedTuple):
    required_checks: set[str]
    queued: bool
    merge_methods: list[str]


def of_branch(network: Network, branch: str) -> Rules:
    rules = network.each_if_allowed(f"rules/branches/{quote(branch)}")
    protection = network.get(f"branches/{quote(branch)}").get("protection", {})
    required = set(protection.get("required_status_checks", {}).get("contexts", []))
    # Some tokens are not shown these settings.
    methods = [method for method, name in _METHODS.items() if network.about.get(name) is not False]
    for rule in rules:
        match rule:
            case {"type": "required_status_checks", "parameters": wanted}:
                required.update(each["context"] for each in wanted["required_status_checks"])
            case {"type": "pull_request", "parameters": {"allowed_merge_methods": allowed}}:
                methods = [method for method in methods if method in allowed]
            case {"type": "required_linear_history"}:
                methods = [method for method in methods if method != "merge"]
    return Rules(required, any(rule["type"] == "merge_queue" for rule in rules), methods)
