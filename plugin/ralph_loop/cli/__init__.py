"""The `ralph-loop` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import difflib
import importlib
import io
import os
import re
import sys
from typing import NamedTuple

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.text import printable
from ralph_loop.system.debug import explain


class Command(NamedTuple):
    help: str
    example: str


COMMANDS = {
    "demo": Command("watch a scripted agent be held to its task; needs no key", "demo"),
    "run": Command("work on a task until it is done", 'run "Fix the login" --check "npm test"'),
    "resume": Command("take up a stopped loop", "resume --max-iterations 200"),
    "every": Command("run a prompt at intervals", 'every 10m "Look at CI and fix what broke"'),
    "init": Command("turn an idea or a task file into a backlog", "init --from TASKS.md --yes"),
    "tasks": Command("work through a backlog, with a commit for each task", "tasks --check auto"),
    "install": Command("add the loop to your coding agents", "install opencode"),
    "uninstall": Command("take it out again", "uninstall --project"),
    "doctor": Command("find what is wrong with the installation, and the mend", "doctor"),
    "trust": Command("approve the commands in this project's files", "trust"),
    "status": Command("list this project's loops", "status --json"),
    "log": Command("tell what happened in a loop, step by step", "log --follow"),
    "watch": Command("show this project's loops and tasks live", "watch"),
    "diff": Command("show all that a loop has changed", "diff 3f9a > change.diff"),
    "report": Command(
        "write one HTML page on a loop or a backlog run", "report --output night.html"
    ),
    "say": Command("add to a loop's task, from its next turn on", 'say "Keep the old API too"'),
    "pause": Command("stop a loop at the end of its turn", "pause"),
    "cancel": Command("end a loop for good", "cancel 3f9a"),
    "clean": Command("remove the records of loops that ended long ago", "clean --older-than 7d"),
}


def main(argv: list[str] | None = None) -> int:
    """The error boundary: whatever goes wrong below becomes one message and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # whoever read our output has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print(f"ralph-loop: {printable(explain(error))}", file=sys.stderr)
        return error.exit_status if isinstance(error, RalphError) else 1


def _run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ralph-loop",
        description="Keeps a coding agent working until the job is provably done.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.help,
            description=f"{command.help[0].upper()}{command.help[1:]}.",
            epilog=f"example: ralph-loop {command.example}",
            allow_abbrev=False,
        )
        if argv[:1] == [name]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(subparser)
            return int(module.run(_parse(subparser, argv[1:])))
    if parser.parse_args(argv).version:
        from importlib.metadata import version

        print(f"ralph-loop {version('ralph-loop-plugin')}")
    else:
        parser.print_help()
    return 0


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Options may stand anywhere, and their values may begin with a dash."""
    takes_value = {
        flag: action.nargs != 0 for action in parser._actions for flag in action.option_strings
    }
    options: list[str] = []
    words: list[str] = []
    rest = iter(argv)
    for word in rest:
        if word == "--":
            words += rest
        elif not re.fullmatch(r"[-–—]+[A-Za-z][\w-]*(=.*)?", word, re.DOTALL):
            words.append(word)
        elif (flag := word.partition("=")[0]) not in takes_value:
            closest = difflib.get_close_matches(flag, takes_value, n=1, cutoff=0.75)
            mend = f"Did you mean {closest[0]}?" if closest else f"See {parser.prog} --help."
            raise Refusal(f"{flag} is not an option. {mend}")
        elif takes_value.get(word) and (value := next(rest, None)) is not None:
            if value in takes_value and flag != "--agent-arg":
                raise Refusal(f"{flag} needs a value, and {value} is another option.")
            options.append(f"{flag}={value}")
        else:
            options.append(word)
    return parser.parse_args([*options, *["--"] * bool(words), *words])
