"""Finds an error's cause in `wordings.toml`. The status narrows it, then codes and words decide."""

import os
import re
from functools import cache
from typing import Any, NamedTuple

from ralph_loop.core.state import FailureKind

# A status needs a label or its reason phrase, so that a line number or a count is none.
_STATUS = re.compile(
    r"(?:(?:status|code|error|failed|rejected|http(?:/[\d.]+)?)\W{0,4}|^)([45]\d\d)(?![\w-]|[.,:]\d)"
    r"|\b([45]\d\d) (?:status code|bad |unauthorized|payment|forbidden|too many|service|gateway)",
    re.IGNORECASE,
)


class Cause(NamedTuple):
    kind: FailureKind
    advice: str = ""
    account: bool = False  # The login or its credit is at fault.
    resets: bool = False  # It is waited for if the error names a time.
    wait: float = 0  # This applies if it names none.


@cache
def table() -> dict[str, Any]:
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), "wordings.toml"), "rb") as file:
        return tomllib.load(file)


def find(text: str) -> tuple[Cause, str]:
    """Returns the cause, and the words of `text` that showed it."""
    status, sign = _status(text)
    by_status = table()["statuses"]
    meaning = by_status.get(status) or by_status.get(f"{status[:1]}xx", {})
    rules = [rule for rule in table()["rules"] if rule["cause"] not in meaning.get("never", [])]
    for field in ("codes", "words"):
        for rule in rules:
            if found := _search(rule.get(field, []), text):
                return _cause(rule["cause"]), found
    return _cause(meaning.get("cause", "unknown")), sign


def is_account(detail: str) -> bool:
    known = map(_cause, table()["causes"])
    return find(detail)[0].account or any(each.account and each.advice in detail for each in known)


def _cause(name: str) -> Cause:
    fields = table()["causes"][name]
    return Cause(**fields | {"kind": FailureKind(fields["kind"])})


def _status(text: str) -> tuple[str, str]:
    """Returns the last status that is stated, or else one that a code or a phrase stands for."""
    stated = [(each[1] or each[2], each[0]) for each in _STATUS.finditer(text)]
    implied = [
        (status, found)
        for status, meaning in table()["statuses"].items()
        if (found := _search(meaning.get("names", []), text))
    ]
    # Agents and proxies wrap any error in a 500, so all else comes before that.
    return min([*reversed(stated), *implied], key=lambda each: each[0] == "500", default=("", ""))


def _search(patterns: list[str], text: str) -> str:
    found = patterns and re.search(rf"(?<![a-z])(?:{'|'.join(patterns)})", text, re.IGNORECASE)
    return found[0] if found else ""
