import re
from argparse import ArgumentParser, Namespace

from ralph_loop.cli import driving
from ralph_loop.config import layers
from ralph_loop.config.arguments import checked_task
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import seconds

DEFAULT_SECONDS, MIN_SECONDS, MAX_SECONDS = 600, 30, 365 * 86400

_WITH_UNIT = re.compile(
    r"[\d.]+ (?:[smhd]|(?:sec|second|min|minute|hr|hour|day|week|month)s?)", re.I
)
_IN_WORDS = re.compile(r"([\d.]+) ?(s|m|h|d)(?:ec|econd|in|inute|r|our|ay)?s?", re.IGNORECASE)


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [INTERVAL] PROMPT [options]"
    help = "an interval such as 90, 5m or 2h (default 10m), then a prompt or a slash command"
    parser.add_argument("words", nargs="*", metavar="[INTERVAL] PROMPT", help=help)
    driving.add_options(parser, layers.AT_INTERVALS)


def run(arguments: Namespace) -> int:
    words, interval = arguments.words, float(DEFAULT_SECONDS)
    if words[2:] and _WITH_UNIT.fullmatch(both := " ".join(words[:2])):
        words = [both, *words[2:]]
    if words and re.fullmatch(r"[-+.]?\d\S*( \w+)?" if words[1:] else r"\d\S*", words[0]):
        interval, words = _interval(words[0]), words[1:]
    prompt = checked_task(" ".join(words))
    remarks = [f"The interval was raised to {MIN_SECONDS}s, the shortest."]
    if interval < MIN_SECONDS:
        return driving.start(prompt, arguments, MIN_SECONDS, remarks)
    return driving.start(prompt, arguments, interval)


def _interval(word: str) -> float:
    if (spelled := _IN_WORDS.fullmatch(word)) and not word.lower().endswith("ms"):
        word = spelled[1] + spelled[2]
    try:
        return min(seconds(word), MAX_SECONDS)
    except ValueError:
        raise Refusal(f"{word} is not an interval. Write it like 90, 45s, 5m, 2h or 1d.") from None
