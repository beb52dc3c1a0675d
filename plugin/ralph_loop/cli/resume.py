from argparse import ArgumentParser, Namespace

from ralph_loop import launch
from ralph_loop.cli import driving, shared
from ralph_loop.core.errors import Refusal
from ralph_loop.headless import driver


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [ID] [options]"
    shared.add_id(parser)
    driving.add_options(parser)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("resume")
    record = shared.choose_loop(arguments.id)
    if record is None:
        raise Refusal("No loop has run in this project. Start one with: ralph-loop run TASK")
    options = driving.typed_options(arguments)
    return driving.drive(launch.resume(record, options, driver.seat(record.load(), options)))
