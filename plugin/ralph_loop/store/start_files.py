"""The project's files as they were when a loop began, for setting up its oracle.

Most come from the first checkpoint. Agents' settings are often ignored by git, or are links, so
those are copied into the loop's record. For a backlog's task the start is that of the whole run,
or else one task's agent could set up the oracle of the next. For a reopened loop it is the first's.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable

from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.git import changes
from ralph_loop.store.file_history import WATCHED, FileHistory
from ralph_loop.store.journal import Journal
from ralph_loop.system import files, paths

# These files can name an agent's provider, or limit what it reads.
SETTINGS = (
    ".env", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml",
    ".gemini/.env", ".gemini/settings.json", ".github/copilot/settings.json",
    ".github/copilot/settings.local.json", "opencode.json", "opencode.jsonc",
    ".opencode/opencode.json", ".opencode/opencode.jsonc",
)  # fmt: skip


def keep_for_run(journal: Journal, subfolder: str) -> None:
    """Copies the settings, unless the run goes on with tasks that an earlier one left."""
    discard_for_run(journal)
    if not os.path.isdir(copies := _copies_of_run(journal)):
        _copy_settings(journal.project, copies, subfolder)


def discard_for_run(journal: Journal) -> None:
    if not journal.entries.attempts:
        shutil.rmtree(_copies_of_run(journal), ignore_errors=True)


class StartFiles:
    def __init__(self, loop: Loop) -> None:
        self.root = loop.root
        self.folders = paths.subfolders_down_to(loop.subfolder)  # The worker's own is the last.
        self._loop, self._history = loop, FileHistory(loop)
        self._copies = os.path.join(self._history.folder, "settings")
        self._rewritten_file = os.path.join(self._history.folder, "settings-rewritten")
        self._of_run = _copies_of_run(Journal(loop.project)) if loop.backlog.run else ""

    def keep(self) -> None:
        """Copies the settings. This is part of a loop's start."""
        _copy_settings(self._of_run or self.root, self._copies, self._loop.subfolder)

    def discard(self) -> None:
        """Removes the copies, which may hold keys. `reopen` needs to know which files changed."""
        if os.path.isdir(self._copies):
            files.replace_text(self._rewritten_file, "\n".join(self._rewritten()))
            shutil.rmtree(self._copies, ignore_errors=True)

    def take_over(self, old: "StartFiles") -> None:
        """Goes back to the start of the loop that this one reopens, for what that one changed."""
        os.utime(self._history.first_watched_file, ns=(old._began, old._began))
        for path in old._rewritten():
            files.remove_if_exists(copy := os.path.join(self._copies, path))
            if (text := old.read(path)) is not None:
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                files.replace_text(copy, text)

    def read(self, path: str) -> str | None:
        """Returns the text that a file had, or None. `path` starts at the root, with slashes."""
        if os.path.isdir(self._copies) and path in _settings(self._loop.subfolder):
            if not os.path.exists(copy := os.path.join(self._copies, path)):
                return None
            with open(copy, encoding="utf-8-sig", errors="replace") as file:
                return file.read()
        if self._changed_in_run(path):
            raise _changed(path)
        checkpoints = self._history.checkpoints
        first = WATCHED.read(self._history.first_watched_file)
        return changes.contents(
            checkpoints, first.tree if first else checkpoints.start, [path]
        ).get(path)

    def require_unchanged(self, commands: Iterable[str]) -> None:
        """Raises if a command that the oracle would run names a file changed since the start."""
        for command in commands:
            rooted = re.sub(r"\$\{?\w*(?:PROJECT_DIR|PWD)\}?", ".", command).replace(self.root, ".")
            quoted = re.findall(r"""["']([^"']+)["']""", rooted)
            for word in {*quoted, *re.findall(r"""[^\s"'=;&|<>()`]+""", rooted)}:
                if self._has_changed(os.path.normpath(word.lstrip("/")).replace(os.sep, "/")):
                    raise _changed(word)

    def without_its_folders(self, search_path: str) -> str:
        """Takes the project's folders out of a PATH, unless the project is the home folder."""
        roots = {self.root, self._loop.project} - {os.path.realpath(os.path.expanduser("~"))}
        inside = tuple(os.path.join(root, "") for root in roots)
        folders = filter(os.path.isabs, search_path.split(os.pathsep))
        kept = (f for f in folders if not os.path.join(os.path.realpath(f), "").startswith(inside))
        return os.pathsep.join(kept)

    @property
    def _began(self) -> int:
        history, reopened = self._history, self._loop.reopened
        return os.stat(history.first_watched_file if reopened else history.start_file).st_mtime_ns

    def _rewritten(self) -> list[str]:
        """Lists the settings that were no longer the start's when the loop ended."""
        if os.path.exists(self._rewritten_file):
            return files.read_text(self._rewritten_file).splitlines()

        def differs(path: str) -> bool:
            if not os.path.isfile(whole := os.path.join(self._loop.project, path)):
                return self.read(path) is not None
            # An earlier version has kept no copies.
            may_differ = os.path.isdir(self._copies) or _last_change(whole) >= self._began
            return may_differ and self.read(path) != files.read_or_empty(whole)

        return list(filter(differs, _settings(self._loop.subfolder)))

    def _has_changed(self, path: str) -> bool:
        whole = os.path.join(self.root, path)
        if path.startswith("..") or not os.path.isfile(whole):
            return False
        if self._changed_in_run(path):
            return True
        if _last_change(whole) < self._began:
            return False
        return self.read(path) != files.read_or_empty(whole)

    def _changed_in_run(self, path: str) -> bool:
        """Says whether a task's file differs from what the user's checkout has had all along."""
        ours, users = os.path.join(self.root, path), os.path.join(self._loop.project, path)
        if not (os.path.isdir(self._of_run) and os.path.isfile(ours)):
            return False
        began = os.stat(self._of_run).st_mtime_ns
        is_old = os.path.isfile(users) and _last_change(users) <= began
        return not (is_old and filecmp.cmp(ours, users, shallow=False))


def _last_change(path: str) -> int:
    return max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)


def _changed(path: str) -> RalphError:
    return RalphError(
        f"The oracle would use {path}, which has changed since the start. "
        "Put that file back, or name another --oracle."
    )


def _copies_of_run(journal: Journal) -> str:
    return os.path.join(journal.folder, "settings")


def _copy_settings(root: str, copies: str, subfolder: str) -> None:
    os.makedirs(copies, mode=0o700)
    for path in _settings(subfolder):
        source, copy = os.path.join(root, path), os.path.join(copies, path)
        readable = os.path.isfile(source) and os.access(source, os.R_OK)
        if readable and os.path.getsize(source) <= changes.TEXT_BYTES:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copyfile(source, copy)


def _settings(subfolder: str) -> list[str]:
    folders = paths.subfolders_down_to(subfolder)
    return [f"{folder}/{name}".lstrip("/") for folder in folders for name in SETTINGS]
