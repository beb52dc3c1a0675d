"""The `ralph-loop` command. Each subcommand is a module with `run`, and often `configure`."""

import argparse
import difflib
import importlib
import io
import os
import re
import sys

from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.text import printable
from ralph_loop.system.debug import explain

# Each command has a line of help and an example.
COMMANDS = {
    "demo": ("watch a scripted agent be held to its task; needs no key", "demo"),
    "run": ("work on a task until it is done", 'run "Fix the login" --check "npm test"'),
    "resume": ("continue a stopped loop", "resume --max-iterations 200"),
    "every": ("run a prompt at intervals", 'every 10m "Look at CI and fix what broke"'),
    "init": ("turn an idea, a spec or a task file into a backlog", 'init "Add URL templates"'),
    "tasks": ("work through a backlog, with a commit for each task", "tasks --check auto"),
    "install": ("add the loop to your coding agents", "install opencode"),
    "uninstall": ("remove the loop from your coding agents", "uninstall --project"),
    "doctor": ("find what is wrong with the installation, and how to fix it", "doctor"),
    "trust": ("approve the commands in this project's files", "trust"),
    "status": ("list this project's loops", "status --json"),
    "log": ("show what happened in a loop, step by step", "log --follow"),
    "watch": ("show this project's loops and tasks live", "watch"),
    "diff": ("show all that a loop has changed", "diff 3f9a > change.diff"),
    "undo": ("take back what a loop changed, or its later turns", "undo --to 3"),
    "reopen": ("send a finished task back, with your objection", 'reopen "It ignores time zones"'),
    "report": ("write one HTML page on a loop or a backlog run", "report --output night.html"),
    "say": ("add to a loop's task, from its next turn on", 'say "Keep the old API too"'),
    "pause": ("stop a loop at the end of its turn", "pause"),
    "cancel": ("end a loop for good", "cancel 3f9a"),
    "clean": ("remove the records of loops that ended long ago", "clean --older-than 7d"),
}
_TAKE_LOOP_ID = {
    "resume",
    "status",
    "log",
    "watch",
    "diff",
    "report",
    "say",
    "pause",
    "cancel",
    "undo",
    "reopen",
}


def main(argv: list[str] | None = None) -> int:
    """Runs a command, and turns any error into one message and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader of our output has closed it.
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
    for name, (summary, example) in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example: ralph-loop {example}",
            allow_abbrev=False,
        )
        if argv[:1] == [name]:  # Only the chosen command pays for its imports.
            module = importlib.import_module(f"{__name__}.{name}")
            if hasattr(module, "configure"):
                module.configure(subparser)
            if name in _TAKE_LOOP_ID:
                help = "a loop's id or its start, or a task's id (default: this project's)"
                subparser.add_argument("id", nargs="?", metavar="ID", help=help)
            return int(module.run(_parse(subparser, argv[1:])))
    if parser.parse_args(argv).version:
        from importlib.metadata import version

        print(f"ralph-loop {version('ralph-loop-plugin')}")
    else:
        parser.print_help()
    return 0


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Parses arguments. Options may come anywhere, and their values may begin with a dash."""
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
            hint = f"Did you mean {closest[0]}?" if closest else f"See {parser.prog} --help."
            raise Refusal(f"{flag} is not an option. {hint}")
        elif takes_value.get(word) and (value := next(rest, None)) is not None:
            if value in takes_value and flag != "--agent-arg":
                raise Refusal(f"{flag} needs a value, and {value} is another option.")
            options.append(f"{flag}={value}")
        else:
            options.append(word)
    return parser.parse_args([*options, "--", *words] if words else options)
