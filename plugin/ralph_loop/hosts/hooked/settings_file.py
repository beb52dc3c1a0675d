"""Edits our own hooks in a host's JSON settings file, and leaves all else in it alone."""

import json
import os
import shlex
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.core.errors import Refusal
from ralph_loop.hosts.hooked.dialect import HOOK_CODE, Json
from ralph_loop.store.formats import Format
from ralph_loop.system import files, jsonc, paths


class Backup(NamedTuple):
    text: str | None = None  # None means that there was no file.


BACKUP = Format("backup", Backup, 1, advice="Remove it, and try again.")


class SettingsFile:
    def __init__(self, path: str, has_comments: bool = False) -> None:
        self.path = path
        self._real = os.path.realpath(path)  # It may be a link into the user's dotfiles.
        name = f"{files.digest(os.fsencode(self._real))}.json"
        self._backup = os.path.join(paths.records(), "installs", name)
        self._text: str | None = None
        try:
            # A host that has no settings file yet gets one.
            with suppress(FileNotFoundError), open(path, encoding="utf-8", newline="") as file:
                self._text = file.read()
            self.content = _parse(self._text)
            if _comments(self._text) and not has_comments:
                raise ValueError("its host accepts no comments there")
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f"{path} cannot be read as JSON in UTF-8 ({error}), so it was left as it is. "
                "Fix it, and try again."
            ) from None

    def ours(self) -> dict[str, Json]:
        hooks = self.content.get("hooks", {}).items()
        return {event: each for event, value in hooks for each in _entries(value) if _is_ours(each)}

    def interpreter(self) -> str:
        entry = next(iter(self.ours().values()), {})
        hook = next(filter(_is_ours, entry.get("hooks", [])), entry)
        command = str(hook.get("command") or hook.get("bash") or "")
        return command if "args" in hook else "".join(shlex.split(command)[:1])

    def put(self, hooks: dict[str, Json], base: Json) -> bool:
        """Makes `hooks` the only ones of ours. Returns whether that changed anything."""
        if self.ours() == hooks:
            return False
        content = _without_ours(self.content)
        if not hooks:
            self._restore(content, base)
            return True
        if not self.ours():
            files.private_folder("installs")
            BACKUP.read(self._backup)  # This refuses to replace a newer version's.
            BACKUP.write(self._backup, Backup(self._text))
        all_hooks = content.setdefault("hooks", {})
        for event, entry in hooks.items():
            if not isinstance(entries := all_hooks.get(event, []), list):
                raise Refusal(f"{self.path}: hooks.{event} must be a list. Fix it, and try again.")
            all_hooks[event] = [*entries, entry]
        self._write(self._formatted(base | content))
        return True

    def _restore(self, content: Json, base: Json) -> None:
        """Restores the file byte for byte, unless the user has changed the file since."""
        original = (BACKUP.read(self._backup) or Backup()).text
        same = base | _without_ours(_parse(original)) == base | content
        if not same or _comments(original) != _comments(self._text):
            self._write(self._formatted(content))
        elif original is None:
            os.remove(self._real)
        else:
            self._write(original)
        files.remove_if_exists(self._backup)

    def _formatted(self, content: Json) -> str:
        return jsonc.rewritten((self._text or "").removeprefix("\ufeff"), content)

    def _write(self, text: str) -> None:
        os.makedirs(os.path.dirname(self._real), exist_ok=True)
        mode = 0o666 if self._text is None else os.stat(self._real).st_mode & 0o777
        files.replace_text(self._real, text, mode=mode)


def _parse(text: str | None) -> Json:
    content = jsonc.loads(text or "", trailing_commas=False)
    if not isinstance(content, dict) or not isinstance(content.get("hooks", {}), dict):
        raise ValueError('it must be an object, and so must its "hooks"')
    return content


def _comments(text: str | None) -> list[str]:
    return jsonc.comments(text or "")


def _entries(value: object) -> list[Json]:
    return value if isinstance(value, list) else []


def _is_ours(entry: object) -> bool:
    return HOOK_CODE in json.dumps(entry)


def _without_ours(content: Json) -> Json:
    """Removes our hooks, and what that leaves empty. The user's hooks in our group stay."""

    def theirs(entries: list[Json]) -> list[Json]:
        kept = []
        for entry in entries:
            if not _is_ours(entry):
                kept.append(entry)
            elif others := theirs(_entries(entry.get("hooks"))):
                kept.append(entry | {"hooks": others})
        return kept

    hooks = {
        event: theirs(value) if isinstance(value, list) else value
        for event, value in content.get("hooks", {}).items()
    }
    hooks = {event: value for event, value in hooks.items() if value != []}
    if hooks:
        return content | {"hooks": hooks}
    return {key: value for key, value in content.items() if key != "hooks"}
