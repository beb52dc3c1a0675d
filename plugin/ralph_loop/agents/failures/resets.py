"""Finds when a limit resets: in a field or a header if there is one, or else in the words."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

from ralph_loop.agents.failures.causes import table

EXACT_MARGIN, ROUNDED_MARGIN = 2, 30
LATE = 15 * 60  # A time just gone by means that the reset is late, not that it is tomorrow.
DATE_WORDS = 8


def _regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


_HEADER = _regex(r"(?:x-)?retry-after(?:-ms)?|anthropic-ratelimit-unified-reset")
_EPOCH = _regex(r"(?:limit reached\||(?<![a-z])resets?(?:_?at)?\W{1,5})(\d{10})(?:\d{3})?\b")
_SECONDS = _regex(
    r"(?:resets_in_seconds|retry.?after(?:.?seconds|.?(?P<ms>ms))?)\W{1,5}"
    r"(?P<number>\d{1,9}(?:\.\d+)?)(?![\d:/-]|\.\d| ?(?:[dhmw]|[ap]m))"
)
_CUE = (
    r"(?:reset|retry|again|wait|renew|refresh|resume|available|until|regain access|将在)"
    r"(?:e?s|ed|.?after|.?delay|.?time(?:stamp)?|.?at)?\W{1,5}"
    r"(?:(?:your|the|request|in|after|for|at|on|least|about|approximately)\W{1,3}){0,4}"
)
_UNIT = (
    r"(?:ms|milliseconds?|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|weeks?)"
)
_SPAN = _regex(rf"{_CUE}((?:(?:\d{{1,9}}(?:\.\d+)? ?|an? ){_UNIT}(?![a-z]),? ?(?:and )?){{1,5}})")
_MOMENT = _regex(rf"{_CUE}(?=(.{{1,80}}))")
_SENTENCE_END = _regex(r"""(?<!\b[a-z]{3})\.(?: |$)|(?<=utc|gmt|.[sd]t)\. |[·∙•|;"'}]""")
_IS_MOMENT = _regex(r"\d:\d\d|\d ?[ap]m|\d[-/]\d\d?[-/]\d|[a-z]{3}\.? \d|\d [a-z]{3}")
_ZONE = re.compile(
    r"(?P<name>[A-Z][A-Za-z]+/[\w/+-]+)"
    r"|(?:GMT|UTC|(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})|(?<=[AaPp][Mm])) ?"
    r"(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?"
    r"|(?<![A-Za-z])(?P<short>UTC|MSK|Z|(?!AT|SAT|OCT)[A-Z]{1,3}T|Pacific|Eastern)\b(?! ?[+-]\d)"
)


def is_header(name: str) -> bool:
    return bool(_HEADER.fullmatch(name))


def find(text: str, now: float, retry_after: bool = True) -> float | None:
    """`retry_after` says whether that header counts. Some send it with errors that never pass."""
    ahead = (until for until in _times(text, now, retry_after) if until > now - LATE)
    # An exact time that has passed says that the limit is over, however long ago that was.
    return next(ahead, now if _EPOCH.search(text) else None)


def _times(text: str, now: float, retry_after: bool) -> Iterator[float]:
    def last_first(pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return reversed([*pattern.finditer(text)][-5:])

    for found in last_first(_EPOCH):
        yield int(found[1]) + EXACT_MARGIN
    for found in last_first(_SECONDS) if retry_after else ():
        if seconds := float(found["number"]) / (1000 if found["ms"] else 1):
            yield now + seconds + EXACT_MARGIN
    for found in last_first(_SPAN):
        if (span := _span(found[1].lower())) is not None:
            yield now + span + (EXACT_MARGIN if span % 60 or span <= 60 else ROUNDED_MARGIN)
    for found in last_first(_MOMENT):
        # The time or the zone may not exist.
        with suppress(ValueError, LookupError, OSError, OverflowError):
            yield from (each + ROUNDED_MARGIN for each in _moments(found[1], now, _unnamed(text)))


def _span(words: str) -> float | None:
    from pytimeparse2 import parse  # type: ignore[import-untyped]

    seconds = parse(re.sub(r"\ban? ", "1 ", words).replace("and ", "").strip(" ,"))
    return seconds if isinstance(seconds, int | float) else None


def _moments(words: str, now: float, zone: tzinfo | None) -> Iterator[float]:
    """Yields what the start of `words` may mean, earliest first. It may lack a day or a year."""
    from dateutil.parser import parse

    words = re.sub(r"(?i)\b([ap])\.m\.", r"\1m", words)
    words = _SENTENCE_END.split(words)[0]
    if named := _ZONE.search(words):
        words, zone = words[: named.start()], _zone(named)
    first = int("tomorrow" in words.lower())
    words = re.sub(r"(?i)today|tomorrow|[()]", " ", words).replace("midnight", "12am")
    today = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    parts = words.split()[:DATE_WORDS]
    starts = (" ".join(parts[:count]) for count in range(len(parts), 0, -1))
    for start in filter(_IS_MOMENT.search, starts):
        with suppress(ValueError):  # Its last word may be no part of the date.
            for days in (first, 1, 7, 32):
                moment = parse(start, default=today + timedelta(days), ignoretz=True)
                yield moment.replace(tzinfo=zone).timestamp()
            return


def _unnamed(text: str) -> tzinfo | None:
    zones = table()["unnamed_zones"]
    return next((_known(zones[sign]) for sign in zones if re.search(sign, text)), None)


def _zone(named: re.Match[str]) -> tzinfo | None:
    """dateutil would read GMT-3 as three hours ahead. None stands for the computer's own zone."""
    if named["sign"]:
        offset = timedelta(hours=int(named["hours"]), minutes=int(named["minutes"] or 0))
        return timezone(-offset if named["sign"] == "-" else offset)
    if named["short"] in time.tzname:
        return None
    return _known(named["name"] or table()["zones"][named["short"]])


def _known(zone: str | float) -> tzinfo:
    """`zone` is a name, or the hours from UTC."""
    from zoneinfo import ZoneInfo

    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(hours=zone))
