"""Writes the scaffold, or appends to its prd.json: all of it, or nothing."""

import json
import os
from contextlib import suppress
from pathlib import Path

import tomlkit

from ralph_loop import schemas
from ralph_loop.backlog import learnings
from ralph_loop.backlog.scaffold.draft import Draft, Json
from ralph_loop.backlog.sources import json_spans, prd
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.backlog.workspace import IGNORE_LINES
from ralph_loop.config import config_file
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.system import files, paths

RUNTIMES = {"sh": "sh", "ts": "bun", "js": "node", "py": "python3"}
SCAFFOLD = ("prd.json", ".ralph/prompt.md", ".ralph/RUNBOOK.md", ".ralph/progress.txt")


def command_for(runtime: str | None) -> str:
    return f"{RUNTIMES[runtime]} .ralph/ralph.{runtime}" if runtime else "ralph-loop tasks"


def contents(root: str, draft: Draft, runtime: str | None) -> dict[str, str | None]:
    """Maps each path to its new text, or to None for another runtime's launcher, to be removed."""
    document = draft.document()
    if problem := schemas.problem("prd", document):
        raise Refusal(f"That would not make a valid prd.json. {problem}")
    planned: dict[str, str | None] = {
        "prd.json": json.dumps(document, indent=2, ensure_ascii=False) + "\n",
        ".ralph/prompt.md": _template("prompt.md"),
        ".ralph/RUNBOOK.md": _template("RUNBOOK.md").replace("{command}", command_for(runtime)),
    }
    if not os.path.exists(os.path.join(root, ".ralph/progress.txt")):  # Learnings are always kept.
        planned[".ralph/progress.txt"] = learnings.HEADING
    if runtime:
        planned |= dict.fromkeys(f".ralph/ralph.{other}" for other in RUNTIMES)
        planned[f".ralph/ralph.{runtime}"] = _template(f"ralph.{runtime.replace('ts', 'js')}.txt")
    if draft.checks != checks_in(root):
        text = files.read_exact(paths.project_config(root)) or ""
        settings = tomlkit.parse(text.removeprefix("\ufeff"))
        settings[next((key for key in settings if key.lower() == "check"), "check")] = draft.checks
        planned[".ralph-loop.toml"] = tomlkit.dumps(settings)
    ignores = files.read_exact(os.path.join(root, ".gitignore")) or ""
    present = ignores.replace("\ufeff", "").split()
    if missing := [line for line in IGNORE_LINES if line not in present]:
        end = "\r\n" if "\r\n" in ignores else "\n"
        if ignores and not ignores.endswith("\n"):
            ignores += end
        planned[".gitignore"] = ignores + end.join(missing) + end
    return planned


def checks_in(root: str) -> list[str]:
    found = config_file.read(paths.project_config(root)).get("check", [])
    return list(map(str, found)) if isinstance(found, list) else [str(found)]


def write_all(root: str, planned: dict[str, str | None]) -> None:
    earlier: dict[Path, bytes | None] = {}
    try:
        for name, text in planned.items():
            path = Path(root, name).resolve()
            earlier[path] = path.read_bytes() if path.exists() else None
            if text is None:
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(exist_ok=True)
                mode = 0o777 if ".ralph/ralph." in name else 0o666
                files.replace_text(str(path), text, mode=mode)
    except BaseException:
        for path, before in reversed(earlier.items()):
            with suppress(OSError):  # The other files must still be put back.
                path.unlink(missing_ok=True) if before is None else path.write_bytes(before)
            files.remove_empty_parents(str(path), root)
        raise


def amendable(task_file: TaskFile) -> Json:
    if not os.path.exists(task_file.path):
        raise Refusal(f"There is no {task_file.path} to amend. Run `ralph-loop init` first.")
    task_file.read()
    document = json.loads(task_file.text().removeprefix("\ufeff"))
    if problem := schemas.problem("prd", document):
        raise Refusal(
            f"{task_file.path} is not in the format that `init` writes ({problem}). "
            "Add to it by hand."
        )
    return dict(document)


def append(task_file: TaskFile, old: Json, new: list[Json]) -> None:
    """Appends stories, and keeps every byte that was there."""
    original = task_file.text()
    text = original.removeprefix("\ufeff")
    last = prd.stories(text)[-1]
    space = json_spans.space_before(text, last.start)
    added = "".join(f",{space}{_formatted(story, space)}" for story in new)
    at = last.end + len(original) - len(text)
    try:
        task_file.write(original[:at] + added + original[at:])
        if amendable(task_file) != old | {"userStories": [*old["userStories"], *new]}:
            raise RalphError(f"{task_file.path} changed while it was being amended. Try again.")
    except BaseException:
        task_file.write(original)
        raise


def _formatted(story: Json, space: str) -> str:
    """Formats a story like its neighbours, which follow `space` and are two levels deep."""
    margin = space.rpartition("\n")[2]
    text = json.dumps(story, indent=margin[: len(margin) // 2] or None, ensure_ascii=False)
    return text.replace("\n", space)


def _template(name: str) -> str:
    return files.read_text(os.path.join(os.path.dirname(__file__), "templates", name))
