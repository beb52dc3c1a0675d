"""Lets the user edit a draft, in a file outside the project."""

import os
import shutil
import tempfile
from collections.abc import Callable
from typing import TypeVar

from ralph_loop.backlog.scaffold import interview, show
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.core.errors import Refusal
from ralph_loop.system import files, foreground, shells

Result = TypeVar("Result")


def edited(text: str, parse: Callable[[str], Result]) -> Result:
    """Returns the parsed edit. After a mistake the user can go on from their own text."""
    with tempfile.TemporaryDirectory(prefix="ralph-loop-") as folder:
        file = TaskFile(os.path.join(folder, "draft.json"))
        files.replace_text(file.path, text, durable=False)
        while True:
            # An editor with a window of its own may return before the user has saved.
            if not _open(file.path) or files.read_or_empty(file.path) == text:
                interview.ask(f"The draft is in {file.path}\nPress Enter once it is as you want it")
            try:
                return parse(file.text())
            except Refusal as refusal:
                show.say(f"That cannot be used: {refusal}")
            if not interview.confirm("Edit it again", default="y"):
                raise Refusal("Your edit was dropped.")


def _open(path: str) -> bool:
    """Runs the user's editor. Returns whether there was one."""
    usual = next(filter(shutil.which, ["editor", "nano", "vi", "notepad"]), "")
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR") or usual).strip():
        show.say("No editor was found. Set EDITOR to have one opened.")
        return False
    try:
        status = foreground.run([*shells.split(editor), path])
    except (OSError, ValueError) as error:
        show.say(f"The editor {editor} could not be started: {error}")
        return False
    if status:
        raise Refusal(f"The editor {editor} exited with status {status}.")
    return True
