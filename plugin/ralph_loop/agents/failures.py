"""Classifies the error output of a failed agent call. It is never given a successful reply."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Failure, FailureKind
from ralph_loop.core.text import headline

SEARCHED_CHARS = 8000
LONGEST_WAIT = 32 * 86400
UNSTATED_WAIT = 300
EXACT_MARGIN, ROUNDED_MARGIN = 2, 30


class AgentFailed(RalphError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.failure = failure

    @property
    def cannot_log_in(self) -> bool:
        return self.failure.kind is FailureKind.FATAL and bool(_FATAL.search(self.failure.detail))


def _regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _status(codes: str) -> str:
    """Returns a pattern that matches an HTTP status, and not a line number or a count."""
    return rf"(?:(?:status|code|error|http|http/[\d.]+)\W{{0,4}}(?:{codes})\b|^(?:{codes})\b)"


_USAGE_LIMIT = _regex(
    r"usage.limit|(?:hour|weekly|session|daily|opus|sonnet) limit"
    r"|(?:hit|reached) your (?!context)(?:\w+ )?limit"
    r"|out of (?:extra )?usage|limits? (?:will|to) reset|(?:exhausted|exceeded) your .{0,20}"
    r"(?:quota|capacity)|(?<!disk )quota (?:exceeded|will reset)|rate_limit_event"
    r"|\bresets \w{3} \d\d? at \d"
)
_RATE_LIMIT = _regex(rf"rate[ _-]limit(?!er)|too many requests|resource.exhausted|{_status('429')}")
_FATAL = _regex(
    r"not logged in|please (?:run /login|log ?in|sign in)|invalid.{0,5}api.?key|api key not valid"
    r"|incorrect api key|unauthori[sz]ed|token (?:has )?expired|set an auth method"
    r"|\bauthentication.?(?:fail|error|required|is required|expired)|(?:invalid|no) authentication"
    r"|credit balance|insufficient.(?:quota|credits?|funds|balance)|out of credits?|no credit"
    rf"|billing.(?:error|details)|spend(?:ing)? limit|payment required|{_status('401|402')}"
)
_TRANSIENT = _regex(
    r"no messages returned|overloaded|\bE(?:CONN\w+|TIMEDOUT|AI_AGAIN|NOTFOUND|PIPE)\b|timed? ?out"
    r"|connection (?:reset|refused|closed|error)|socket|fetch failed|network error|server.error"
    rf"|(?:unable to|cannot) connect|disconnected|bad gateway|unavailable|{_status('5[0-9][0-9]')}"
)

_HEALTHY_EVENT = re.compile(r'^(?=.*rate_limit_event)(?!.*"status":\s*"rejected").*$', re.MULTILINE)
_EPOCH = _regex(r"""(?:limit reached\||resets_?at\W{1,5})(\d{10})""")
_SECONDS = _regex(r"(?:resets_in_seconds|retry.after)\W{1,5}(\d{1,7})(?![\d.]|\s?[mh])")
_SPAN = _regex(
    r"(?:try again|retry|resets?) (?:in|after) "
    r"((?:[\d.]{1,12} ?(?:ms|[dhms])[a-z]*(?:,? and|,)? ?){1,4})"
)
_SPAN_PART = _regex(r"(\d+(?:\.\d+)?) ?(ms|millis|[dhms])")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001, "millis": 0.001}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = _regex(
    rf"(?:resets?|try again)(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})[a-z]*\.? (?P<day>\d\d?)"
    r"(?:st|nd|rd|th)?,? (?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?"
    r"(?: \((?P<zone>[\w/+-]{1,40})\))?"
)


def classify(output: str, now: float) -> Failure:
    output = _HEALTHY_EVENT.sub("", output[-SEARCHED_CHARS:]).strip()
    text = " ".join(output.split())
    usage_limit, rate_limit = _USAGE_LIMIT.search(text), _RATE_LIMIT.search(text)
    if (limit := usage_limit or rate_limit) and (until := _reset_time(text, now)):
        until = min(until, now + LONGEST_WAIT)
        return Failure(FailureKind.USAGE_LIMIT, _matching_line(output, limit), until)
    if fatal := _FATAL.search(text):
        fix = "Check the agent's login and credit."
        return Failure(FailureKind.FATAL, f"{_matching_line(output, fatal).rstrip('.')}. {fix}")
    if limit:
        until = now + UNSTATED_WAIT if usage_limit else 0
        return Failure(FailureKind.USAGE_LIMIT, _matching_line(output, limit), until)
    if transient := _TRANSIENT.search(text):
        return Failure(FailureKind.TRANSIENT, _matching_line(output, transient))
    return Failure(FailureKind.UNKNOWN, text[-300:])


def _matching_line(output: str, match: re.Match[str]) -> str:
    lines = [line for line in output.splitlines() if match[0] in line]
    return headline(lines[-1] if lines else match.string[match.start() :], 300)


def _reset_time(text: str, now: float) -> float | None:
    if match := _EPOCH.search(text):
        return int(match[1]) + EXACT_MARGIN
    if match := _SPAN.search(text):
        parts = [(float(n), _UNITS[unit.lower()]) for n, unit in _SPAN_PART.findall(match[1])]
        margin = EXACT_MARGIN if any(unit <= 1 for _, unit in parts) else ROUNDED_MARGIN
        return now + sum(amount * unit for amount, unit in parts) + margin
    if match := _SECONDS.search(text):
        return now + int(match[1]) + EXACT_MARGIN
    if match := _CLOCK.search(text):
        # The time or the zone may not exist.
        with suppress(ValueError, LookupError, OSError, OverflowError):
            return _next_time(match, now) + ROUNDED_MARGIN
    return None


def _next_time(match: re.Match[str], now: float) -> float:
    from zoneinfo import ZoneInfo

    today = datetime.fromtimestamp(now, ZoneInfo(match["zone"]) if match["zone"] else None)
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    moment = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if not match["month"]:
        # A time just gone by means that the reset is late, not that it is tomorrow.
        if moment < today - timedelta(minutes=15):
            moment += timedelta(days=1)
        return moment.timestamp()
    month = _MONTHS.index(match["month"].lower()) + 1
    year = int(match["year"] or (today.year + 1 if today.month - month > 6 else today.year))
    return moment.replace(year=year, month=month, day=int(match["day"])).timestamp()
