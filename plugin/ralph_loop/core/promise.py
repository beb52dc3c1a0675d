"""Reads the promise tags in a reply."""

import re
from collections.abc import Iterable
from typing import NamedTuple

BLOCKED = "BLOCKED"
VERIFIED = "VERIFIED"
REJECTED = "REJECTED"
NO_TASK = "NO_TASK"
STOP_LOOP = "STOP_LOOP"

_LT, _GT = r"(?:\\?<|&lt;)", r"(?:\\?>|&gt;)"
_TAG = rf"(?i){_LT} ?promise ?{_GT}((?:(?!&lt;)[^<]){{1,400}}?){_LT} ?/ ?promise ?{_GT}"
_TAG_START = rf"(?i){_LT}(?= ?/? ?promise)"


class Reading(NamedTuple):
    yes: bool  # The wanted word stands as a statement of its own.
    no: bool  # The opposite word stands as one.
    mentioned: bool  # The wanted word is in a tag somewhere.
    rest: str  # This is the reply without those statements, and so gives its reasons.


def read(reply: str, yes: str, no: str, sent: Iterable[str] = ()) -> Reading:
    """Looks for two opposite promises. Text that repeats what was `sent` makes neither."""
    reply = reply.replace("\r\n", "\n").replace("\r", "\n").strip()
    if "promise" not in reply.lower():
        return Reading(yes=False, no=False, mentioned=False, rest=reply)
    from ralph_loop.core import statements  # Most turns need not compile its patterns.

    return Reading(*statements.find(reply, re.compile(_TAG), yes, no, sent))


def says_stop(reply: str, sent: Iterable[str]) -> bool:
    """Checks whether STOP_LOOP is a statement of its own, by the same rule as a promise."""

    def tagged(text: str) -> str:
        return re.sub(rf"(?<![\w>]){STOP_LOOP}(?!\w)", r"<promise>\g<0></promise>", text)

    return read(tagged(reply), STOP_LOOP, BLOCKED, map(tagged, sent)).yes


def inert(text: str) -> str:
    """Breaks the promise tags in `text`, so that repeating it promises nothing."""
    return re.sub(_TAG_START, "‹", text)
