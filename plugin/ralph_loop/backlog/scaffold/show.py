"""What `init` prints while an agent drafts, and the draft itself."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ralph_loop.backlog.scaffold.draft import Json
from ralph_loop.config import trust
from ralph_loop.core.text import headline, printable


def say(text: str) -> None:
    print(printable(text))


@contextmanager
def progress(title: str) -> Iterator[Callable[[str, str], None]]:
    """Yields a function that takes what has been spent, and what the agent is doing."""
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        say(f"{title}.")
        yield lambda spent, activity: None
        return
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", style="cyan")
    with Live(transient=True, auto_refresh=False) as live:

        def update(spent: str, activity: str) -> None:
            spinner.update(text=Text.assemble((printable(title), "bold"), f"  {spent}"))
            doing = printable(f"  {headline(activity, 200) or 'Ctrl-C stops it.'}")
            line = Text(doing, "dim", no_wrap=True, overflow="ellipsis")
            live.update(Group(spinner, line), refresh=True)

        yield update


def stories(new: list[Json], existing: list[Json]) -> str:
    lines = []
    for story in new:
        needs = f" (after {', '.join(story['dependsOn'])})" if "dependsOn" in story else ""
        lines.append(wrapped(story["title"] + needs, f"{story['id']}  "))
        if story["description"] != story["title"]:
            lines.append(wrapped(story["description"], "  "))
        criteria = (each for each in story["acceptanceCriteria"] if each != story["title"])
        lines += [*(wrapped(each, "  - ") for each in criteria), ""]
    done = {story["id"] for story in existing if story["status"] == "passed"}
    free = sum(done.issuperset(story.get("dependsOn", ())) for story in new)
    total = f"{len(new)} stories, of which {free} can start at once."
    return "\n".join([*lines, total if len(new) > 1 else "1 story."])


def checks(commands: list[str]) -> str:
    listed = trust.show(trust.commands_in({"check": commands}))
    return f"Checks:\n{listed or '  none, so the oracle will judge every story'}"


def wrapped(text: str, prefix: str) -> str:
    width, margin = min(shutil.get_terminal_size().columns, 100) - 1, " " * len(prefix)
    lines = [
        line
        for paragraph in text.split("\n")
        for line in textwrap.wrap(paragraph, max(20, width - len(prefix)), break_on_hyphens=False)
    ]
    return prefix + f"\n{margin}".join(lines)
