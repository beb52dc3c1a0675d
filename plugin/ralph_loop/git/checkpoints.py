"""The work tree as it was when a loop began, kept in a private git directory.

That directory borrows the project's objects and starts from a copy of its index, so only
uncommitted files are stored again.
"""

import json
import os
import stat
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from ralph_loop.core.errors import Refusal
from ralph_loop.git import fingerprint, project, runner
from ralph_loop.system import files

MAX_UNCOMMITTED_FILES = 100_000
PLACEHOLDER = "(not stored by ralph-loop: "

_LIST_CHANGED = ("ls-files", "-z", "--modified", "--others", "--exclude-standard")
_SETTINGS = f"""
[include]
path = project.config
[core]
bare = false
fsmonitor = false
hooksPath = {os.devnull}
quotePath = false
safecrlf = false
splitIndex = false
sparseCheckout = false
untrackedCache = false
[gc]
auto = 0
"""


class Snapshot:
    def __init__(self, folder: str, root: str) -> None:
        self.folder = folder
        self.root = root
        self.git = runner.Git(root, GIT_DIR=folder, GIT_WORK_TREE=root)
        self._listing: subprocess.Popen[bytes] | None = None

    @property
    def start(self) -> str:
        """The id of the git tree that holds the files as they were."""
        return str(self._facts["tree"])

    def take(self) -> None:
        index = self._borrow() if project.is_repository(self.root) else None
        if not index:
            runner.Git(self.root).run("init", "--quiet", "--bare", "--template=", self.folder)
        with open(self._path("config"), "a", encoding="utf-8") as config:
            config.write(_SETTINGS)
        self._unhide()
        # Or after a fresh checkout, git would reread every file at each look.
        self.git.ask("update-index", "-q", "--refresh", "--force-write-index")
        stand_ins = self._store_files(self.git, also=(), too_large={})
        with self._scratch_index() as scratch:
            tree = self._write_tree(scratch, stand_ins)
        facts = {"tree": tree, "stand_ins": stand_ins, "index": index}
        files.replace_text(self._path("start.json"), json.dumps(facts))

    def capture(self, also: Iterable[str] = ()) -> str:
        """The id of a git tree that holds the files as they are now, with the ignored `also`."""
        with self._scratch_index() as scratch:
            stand_ins = self._store_files(scratch, also, too_large=self._facts["stand_ins"])
            return self._write_tree(scratch, stand_ins)

    def fingerprint(self) -> str:
        if index := self._facts["index"]:
            return fingerprint.of_repository(self.root, self._current_copy(index))
        return fingerprint.of_files(self.root, self.changed_files())

    def look_ahead(self) -> None:
        """Starts on the next `changed_files` now, so that it overlaps with a fingerprint."""
        self._listing = self.git.start(*_LIST_CHANGED)

    def changed_files(self) -> list[str]:
        """What differs from the start, found without storing anything."""
        listing, self._listing = (
            runner.finish(self._listing or self.git.start(*_LIST_CHANGED)),
            None,
        )
        stand_ins = self._facts["stand_ins"]
        paths = {path.rstrip("/") for path in runner.split(listing)} | stand_ins.keys()
        return sorted(
            path
            for path in paths
            if path not in stand_ins or stand_ins[path] != self._stand_in(path)
        )

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return dict(json.loads(files.read_text(self._path("start.json"))))

    def _path(self, *parts: str) -> str:
        return os.path.join(self.folder, *parts)

    def _current_copy(self, index: str) -> str | None:
        """With the user's index, which we may not refresh, git can reread every file each turn."""
        try:
            info = os.stat(index)
        except FileNotFoundError:
            return None
        copy = self._path(f"status-{info.st_ino}-{info.st_mtime_ns}-{info.st_size}")
        if not os.path.exists(copy):
            import shutil

            for name in os.listdir(self.folder):
                if name.startswith("status-"):
                    os.remove(self._path(name))
            os.replace(shutil.copy2(index, f"{copy}.new"), copy)
        return copy

    def _borrow(self) -> str | None:
        """Sets this up on the project's repository, if git accepts it. Returns that one's index."""
        import glob
        import shutil

        repository = runner.Git(self.root)
        answer = repository.ask(
            "rev-parse", "--show-object-format", "--git-dir", "--git-common-dir"
        )
        if answer is None:
            return None
        object_format, own, common = answer.split("\n")
        own, common = os.path.join(self.root, own), os.path.join(self.root, common)
        repository.run(
            "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}",
            self.folder,
        )  # fmt: skip
        # Copies, so that what the agent sets later cannot hide a change from us.
        shutil.copy(os.path.join(common, "config"), self._path("project.config"))
        with open(self._path("objects", "info", "alternates"), "wb") as alternates:
            alternates.write(os.fsencode(os.path.join(common, "objects")))
        for name in [*glob.glob("index", root_dir=own), *glob.glob("sharedindex.*", root_dir=own)]:
            shutil.copy2(os.path.join(own, name), self.folder)  # git relies on the index's time
        os.mkdir(self._path("info"))
        with suppress(FileNotFoundError):
            shutil.copy(os.path.join(common, "info", "exclude"), self._path("info"))
        return os.path.join(own, "index")

    def _unhide(self) -> None:
        """git is often told to overlook edits to a file, such as a local configuration."""
        marked = [
            e[2:] for e in runner.split(self.git.run("ls-files", "-z", "-v")) if e[0] in "hSs"
        ]
        if there := [path for path in marked if os.path.lexists(os.path.join(self.root, path))]:
            for option in ("--no-assume-unchanged", "--no-skip-worktree"):
                self.git.run("update-index", option, "-z", "--stdin", stdin=runner.join(there))

    @contextmanager
    def _scratch_index(self) -> Iterator[runner.Git]:
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            index = os.path.join(folder, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(self._path("index"), index)
            yield runner.Git(self.root, **self.git.variables, GIT_INDEX_FILE=index)

    def _store_files(
        self, index: runner.Git, also: Iterable[str], too_large: dict[str, str]
    ) -> dict[str, str]:
        """Brings `index` up to date. Returns words to stand for what is not worth storing."""
        touched = index.start("diff-files", "-z", "--name-status", "--ignore-submodules=none")
        untracked = runner.split(index.run("ls-files", "-z", "--others", "--exclude-standard"))
        entries = runner.split(runner.finish(touched))
        letters = dict(zip(entries[1::2], entries[::2], strict=True))
        if gone := [path for path in letters if letters[path] == "D"]:
            index.run("update-index", "--force-remove", "-z", "--stdin", stdin=runner.join(gone))
        paths = {path.rstrip("/") for path in [*letters.keys() - gone, *untracked]}
        paths.update(path for path in also if not behind_link(self.root, path))
        if len(paths) > MAX_UNCOMMITTED_FILES:
            raise Refusal(
                f"{self.root} holds more than {MAX_UNCOMMITTED_FILES:,} uncommitted files. "
                "Commit them, or list what is generated in .gitignore."
            )
        stand_ins = {
            path: words
            for path, words in too_large.items()
            if path in paths and words == self._stand_in(path)
        }
        paths -= stand_ins.keys()
        sizes = {path: _stored_size(os.path.join(self.root, path)) for path in paths}
        stored, total = [], 0.0
        for path in sorted(paths, key=lambda path: (sizes[path], path)):
            total += sizes[path]
            if sizes[path] <= fingerprint.FILE_BYTES and total <= fingerprint.TOTAL_BYTES:
                stored.append(path)
            else:
                stand_ins[path] = self._stand_in(path)
        if stored:
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            index.run(*update, stdin=runner.join(stored))
        return stand_ins

    def _stand_in(self, path: str) -> str:
        return fingerprint.describe(os.path.join(self.root, path), most_bytes=-1)[0]

    def _write_tree(self, index: runner.Git, stand_ins: dict[str, str]) -> str:
        if stand_ins:
            drafts = []
            for number, words in enumerate(stand_ins.values()):
                drafts.append(f"{index.variables['GIT_INDEX_FILE']}.{number}")
                with open(drafts[-1], "w", encoding="utf-8") as draft:
                    draft.write(f"{PLACEHOLDER}{words})\n")
            listing = os.fsencode("\n".join(drafts))
            blobs = index.text("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listing)
            pairs = zip(blobs.split(), stand_ins, strict=True)
            entries = runner.join([f"100644 {blob}\t{path}" for blob, path in pairs])
            index.run("update-index", "--replace", "-z", "--index-info", stdin=entries)
        return index.text("write-tree", "--missing-ok")


def behind_link(root: str, path: str) -> bool:
    folder = os.path.dirname(os.path.normpath(os.path.join(root, path)))
    return os.path.realpath(folder) != folder


def _stored_size(path: str) -> float:
    """The bytes git would store: none for a file that is gone, infinite for what it cannot take."""
    try:
        info = os.lstat(path)
    except OSError:
        return 0
    if stat.S_ISDIR(info.st_mode):
        return float("inf") if project.is_repository(path) else 0
    readable = stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK)
    return info.st_size if readable or stat.S_ISLNK(info.st_mode) else float("inf")
