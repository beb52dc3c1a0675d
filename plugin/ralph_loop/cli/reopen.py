from argparse import ArgumentParser, Namespace
from functools import partial

from ralph_loop.cli import driving, shared
from ralph_loop.core.errors import Refusal
from ralph_loop.core.user_commands import NOTE_CHARS
from ralph_loop.runtime import reopen


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TEXT [ID] [options]"
    parser.add_argument("text", metavar="TEXT", help="what is not good enough, in quotes")
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("reopen")
    if not 0 < len(arguments.text.strip()) <= NOTE_CHARS:
        raise Refusal(f"Say what is wrong, in up to {NOTE_CHARS:,} characters.")
    record = reopen.latest(shared.require_loop(arguments.id))
    options = driving.typed_options(arguments)
    begin = partial(reopen.begin, record, reopen.prepare(record, options), arguments.text)
    if "detach" in options:
        return driving.detach(begin, "json" in options)
    return driving.drive(begin())
