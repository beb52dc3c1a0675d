"""Classifies the error output of a failed agent call. It is never given a successful reply."""

import json
from collections.abc import Mapping

from ralph_loop.agents.failures import causes, messages, resets
from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Failure, FailureKind

SEARCHED_CHARS = 8000
LONGEST_WAIT = 366 * 86400


class AgentFailed(RalphError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure

    @property
    def cannot_log_in(self) -> bool:
        return self.failure.kind is FailureKind.FATAL and causes.is_account(self.failure.detail)


def facts(status: object = None, code: object = None, headers: Mapping[str, object] = {}) -> str:
    """Returns a line for an adapter to add to a message. `classify` reads it, and hides it."""
    waits = {name: value for name, value in headers.items() if resets.is_header(name)}
    known = {"status": status, "code": code, **waits}
    known = {name: value for name, value in known.items() if value}
    return json.dumps(known) if known else ""


def classify(output: str, now: float) -> Failure:
    output = messages.cleaned(output[-SEARCHED_CHARS:])
    text = messages.flat(output)
    cause, sign = causes.find(text)
    detail = messages.own_words(output, sign)
    if cause.resets and (until := resets.find(text, now, cause.kind is not FailureKind.FATAL)):
        return Failure(FailureKind.USAGE_LIMIT, detail, min(until, now + LONGEST_WAIT))
    if cause.advice:
        detail = f"{detail.rstrip('.')}. {cause.advice}"
    return Failure(cause.kind, detail, now + cause.wait if cause.wait else 0)
