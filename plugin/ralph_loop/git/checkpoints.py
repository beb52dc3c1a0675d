"""Takes checkpoints: states of a project's files that can be compared and restored.

A checkpoint is the id of a git tree that holds each file byte for byte as it is on disk. No filter
runs, and the files of a nested repository are like any others.

Each loop has a private git directory, so that `git status` can say quickly which files differ from
an earlier checkpoint, the base. Only those are read. The objects go to one store for the project.
"""

import os
import stat
import time
from collections.abc import Iterable, Iterator

from ralph_loop.git import runner
from ralph_loop.git.objects import EXECUTABLE, FILE, LINK, Edits, Entry, ObjectStore
from ralph_loop.git.project import is_repository
from ralph_loop.system import files

# A file past these limits is stored as a placeholder that gives its size and time.
FILE_BYTES = 8 << 20
TOTAL_BYTES = 32 << 20
PLACEHOLDER = "(not stored by ralph-loop: "
# Up to this size, such a file is first compared with the start, which may have borrowed it.
_COMPARED_BYTES = 256 << 20

# Once more than this differs from the base, the base moves up, so that turns do not get slower.
_REREAD_FILES, _REREAD_BYTES = 24, 1 << 20
_FRESH_SECONDS = 0.1


class Checkpoints:
    def __init__(self, git_dir: str, root: str, objects: ObjectStore, start: str = "") -> None:
        """`checkpoint_setup` makes `git_dir`. Files in `start` are kept even if later ignored."""
        self.git_dir, self.root, self.objects, self.start = git_dir, root, objects, start
        self._latest = "", 0.0
        # Files that were unchanged at the start are borrowed from the project's own repository.
        borrowed = os.path.join(git_dir, "objects").replace("\\", "\\\\").replace('"', '\\"')
        self.git = runner.PrivateGit(
            root,
            GIT_DIR=git_dir,
            GIT_WORK_TREE=root,
            GIT_OBJECT_DIRECTORY=objects.folder,
            GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{borrowed}"',
            GIT_OPTIONAL_LOCKS="1",
        )

    def take(self) -> str:
        """Returns the checkpoint of the files as they are now. Ignored files are left out."""
        tree = self._scan()
        self._latest = tree, time.monotonic()
        return tree

    def latest(self) -> str:
        """Reuses a checkpoint taken just now. It is for a step that takes another when it ends."""
        tree, taken = self._latest
        return tree if tree and time.monotonic() - taken < _FRESH_SECONDS else self.take()

    def _scan(self) -> str:
        with files.locked(self._path("lock")):
            files.remove_if_exists(self._path("index.lock"))  # Only a killed git can have left it.
            if not self.head:  # A power failure can empty it, and any checkpoint will do as a base.
                self.move_base(self.start, {})
            base = self.base
            paths = [*self.differing(), *self._returned(base)]
            if not paths:
                return base
            edits, size = self.read(base, paths, TOTAL_BYTES)
            new = [path for path in edits if edits[path] != self.objects.find(base, path)]
            tree = self.objects.edit(base, edits)
            new_rules = any(os.path.basename(path) == ".gitignore" for path in new)
            # Unless it is in the base, a file that was left out might be stored next time.
            # One that is no longer left out would be read at every turn.
            versions = (each for p in new for each in (edits[p], self.objects.find(base, p)))
            left_out = any(map(self.is_placeholder, versions))
            if new_rules or left_out or len(new) > _REREAD_FILES or size > _REREAD_BYTES:
                self.move_base(tree, edits)
            if new_rules and (ignored := self._newly_ignored()):
                self.move_base(tree := self.objects.edit(tree, ignored), ignored)
            return tree

    def with_files(self, tree: str, paths: Iterable[str]) -> str:
        """Returns `tree` with those paths as they are now, even ignored ones."""
        return self.objects.edit(tree, self.read(tree, paths, TOTAL_BYTES)[0])

    def is_placeholder(self, entry: Entry | None) -> bool:
        return entry is not None and self.objects.starts_with(entry.id, PLACEHOLDER.encode())

    @property
    def head(self) -> str:
        return files.read_text(self._path("HEAD")).strip()

    @property
    def base(self) -> str:
        return self.objects.read(head).split()[1].decode() if (head := self.head) else self.start

    def differing(self) -> list[str]:
        """Lists the paths that may differ from the base."""
        paths = [entry[3:] for entry in self.git.status()]
        # git's cache of untracked files can go on taking a folder for a repository of its own.
        if not all(is_repository(f"{self.root}/{path}") for path in paths if path.endswith("/")):
            self.git.run("update-index", "--no-untracked-cache")
            paths = [entry[3:] for entry in self.git.status()]
        return [path.rstrip("/") for path in paths]

    def move_base(self, tree: str, edits: Edits) -> None:
        """Updates the index, then HEAD. After a kill in between, `git status` just lists more."""
        absent = Entry("0", "0" * len(tree))
        # A placeholder in the index would have git read the large file at every turn.
        kept = {p: e if e and not self.is_placeholder(e) else absent for p, e in edits.items()}
        if lines := [f"{' '.join(kept[path])}\t{path}" for path in sorted(kept, key=os.fsencode)]:
            self.git.update_index(lines, "--replace", "--index-info")
        who = "ralph-loop <> 0 +0000"
        commit = f"tree {tree}\nauthor {who}\ncommitter {who}\n\n".encode()
        head = self.objects.write("commit", commit)
        files.replace_text(self._path("HEAD"), f"{head}\n", durable=False)

    def read(self, tree: str, paths: Iterable[str], budget: int) -> tuple[Edits, int]:
        """Stores the files at `paths`, smallest first. Returns their entries and total size."""
        found = dict(self._files(paths))
        edits: dict[str, Entry | None] = {path: None for path in found if not found[path]}
        present, size = [(info.st_size, path, info) for path, info in found.items() if info], 0
        for _, path, info in sorted(present):
            facts = f"a file of {info.st_size} bytes, written at {info.st_mtime_ns}"
            placeholder = f"{PLACEHOLDER}{facts})\n".encode()
            known, room = self.objects.find(tree, path), min(FILE_BYTES, budget - size)
            if known and self.objects.starts_with(known.id, placeholder):
                edits[path] = known
            elif info.st_size <= room and (entry := self._store(path, info)):
                edits[path], size = entry, size + info.st_size
            elif entry := self._as_at_start(path, info):
                edits[path] = entry
            else:
                edits[path] = Entry(FILE, self.objects.write("blob", placeholder))
        return edits, size

    def _files(self, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result | None]]:
        """Yields each path with its file, if it has one, and the files of nested repositories."""
        linked: dict[str, bool] = {}
        for path in set(paths):
            whole, folder = os.path.join(self.root, path), os.path.dirname(path)
            if folder not in linked:
                linked[folder] = files.behind_link(self.root, path)
            try:
                info = None if linked[folder] else os.lstat(whole)
            except OSError:
                info = None
            is_file = info and (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode))
            yield path, info if is_file else None
            if info and stat.S_ISDIR(info.st_mode) and is_repository(whole):
                yield from self._files(f"{path}/{name.rstrip('/')}" for name in _listed_in(whole))

    def _store(self, path: str, info: os.stat_result) -> Entry | None:
        whole = os.path.join(self.root, path)
        try:
            if stat.S_ISLNK(info.st_mode):
                mode, content = LINK, os.fsencode(os.readlink(whole))
            else:
                with open(whole, "rb") as file:
                    content = file.read(info.st_size + 1)  # It may be growing without end.
                mode = EXECUTABLE if files.is_executable(info) else FILE
        except OSError:
            return None
        if len(content) > info.st_size:
            return None
        return Entry(mode, self.objects.write("blob", content))

    def _as_at_start(self, path: str, info: os.stat_result) -> Entry | None:
        """Returns the entry of a file that has the same content as at the start."""
        entry = self.objects.find(self.start, path)
        if not entry or self.is_placeholder(entry) or not stat.S_ISREG(info.st_mode):
            return None
        whole, size = os.path.join(self.root, path), info.st_size
        if size > _COMPARED_BYTES or not self.objects.is_content_of(entry.id, whole, size):
            return None
        return Entry(EXECUTABLE if files.is_executable(info) else FILE, entry.id)

    def _returned(self, base: str) -> Iterator[str]:
        """Yields the start's files that `base` lacks but the disk has. git omits ignored ones."""
        for path in self.objects.removed(self.start, base):
            if os.path.isfile(whole := os.path.join(self.root, path)) or os.path.islink(whole):
                yield path

    def _newly_ignored(self) -> Edits:
        ignored = self.git.entries("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        return {path: None for path in ignored if not self.objects.find(self.start, path)}

    def _path(self, name: str) -> str:
        return os.path.join(self.git_dir, name)


def _listed_in(repository: str) -> list[str]:
    nested = runner.Git(repository, GIT_DIR=".git", GIT_WORK_TREE=".")
    listing = nested.ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return runner.split(listing or "")
