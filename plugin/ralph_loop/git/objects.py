"""A folder of git objects that we read and write ourselves.

A checkpoint is a git tree. Building it here costs time in proportion to the change, where git would
start two more processes and rewrite the whole index in each.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ralph_loop.core.errors import RalphError
from ralph_loop.system import files

FILE, EXECUTABLE, LINK, FOLDER, SUBMODULE = "100644", "100755", "120000", "40000", "160000"


class Entry(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    path: str
    before: Entry | None
    after: Entry | None

    @property
    def kind(self) -> str:
        if not (self.before and self.after):
            return "deleted" if self.before else "added"
        return "retyped" if (self.before.mode == LINK) != (self.after.mode == LINK) else "modified"


Edits = Mapping[str, Entry | None]  # None removes the file at that path.

# In a parsed tree each name leads to its whole record. A folder's name ends in a slash, so that
# the names sort as git wants them to.
_Tree = dict[bytes, bytes]


class ObjectStore:
    def __init__(self, folder: str, algorithm: str) -> None:
        self.folder, self.algorithm = folder, algorithm
        self._id_bytes = 20 if algorithm == "sha1" else 32
        self._tree = lru_cache(maxsize=64)(self._parse_tree)

    def write(self, kind: str, content: bytes) -> str:
        whole = b"%s %d\0%s" % (kind.encode(), len(content), content)
        path = self.path(id := str(_hash(self.algorithm, whole).hexdigest()))
        # A power failure can leave an empty file. A new time keeps `prune` from taking it.
        if os.path.exists(path) and os.path.getsize(path):
            os.utime(path)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.replace_bytes(path, zlib.compress(whole, 1), durable=False)
        return id

    def read(self, id: str) -> bytes:
        try:
            with open(self.path(id), "rb") as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            raise RalphError(
                f"A checkpoint is damaged: {self.path(id)} cannot be read. "
                "Delete that file if it is there, and start a new loop."
            ) from None

    def starts_with(self, id: str, prefix: bytes) -> bool:
        """Says whether that object is stored here, with content that begins with `prefix`."""
        if not os.path.exists(path := self.path(id)):
            return False
        with open(path, "rb") as file:
            start = zlib.decompressobj().decompress(file.read(1000), 200)
        return start.partition(b"\0")[2].startswith(prefix)

    def is_content_of(self, id: str, path: str, size: int) -> bool:
        """Says whether the file at `path` is that blob, without holding it all in memory."""
        digest = _hash(self.algorithm, b"blob %d\0" % size)
        try:
            with open(path, "rb") as file:
                while file.tell() <= size and (chunk := file.read(1 << 20)):
                    digest.update(chunk)
        except OSError:
            return False
        return bool(digest.hexdigest() == id)

    def find(self, tree: str, path: str) -> Entry | None:
        """Returns the file at `path`."""
        name, slash, rest = path.partition("/")
        entry = self._entry(self._tree(tree).get(os.fsencode(name + slash)))
        return self.find(entry.id, rest) if entry and slash else entry

    def edit(self, tree: str, edits: Edits) -> str:
        """Writes a tree that is `tree` with `edits`. An empty `tree` has no files."""
        return self._edit(tree, edits) or self.write("tree", b"")

    def changes(self, before: str, after: str, folder: str = "") -> Iterator[Change]:
        """Yields the files that differ, in the order of their paths."""
        old, new = (self._tree(before), self._tree(after)) if before != after else ({}, {})
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            path = folder + os.fsdecode(name)
            was, now = self._entry(old.get(name)), self._entry(new.get(name))
            if path.endswith("/"):
                yield from self.changes(was.id if was else "", now.id if now else "", path)
            else:
                yield Change(path, was, now)

    def removed(self, before: str, after: str, folder: str = "") -> Iterator[str]:
        """Yields the files that only `before` has. Unlike `changes`, it reads no added folder."""
        old, new = (self._tree(before), self._tree(after)) if before != after else ({}, {})
        for name, record in old.items() - new.items():
            path = folder + os.fsdecode(name)
            was, now = self._entry(record), self._entry(new.get(name))
            if was and was.mode == FOLDER:
                yield from self.removed(was.id, now.id if now else "", path)
            elif not now:
                yield path

    def prune(self, keep: Iterable[str], before: float) -> None:
        """Removes the objects from before that time which none of the trees `keep` needs."""
        needed, trees = set(keep), list(keep)
        while trees:
            for entry in filter(None, map(self._entry, self._tree(trees.pop()).values())):
                if entry.id not in needed:
                    needed.add(entry.id)
                    if entry.mode == FOLDER:
                        trees.append(entry.id)
        for group in os.scandir(self.folder):
            for file in os.scandir(group):
                if group.name + file.name not in needed and file.stat().st_mtime < before:
                    files.remove_if_exists(file.path)

    def remove_empty_files(self) -> None:
        """Removes what a power failure can leave, because git never writes an object twice."""
        for group in os.scandir(self.folder):
            for file in os.scandir(group):
                # A temporary file has another name, and may be about to get its content.
                if len(group.name + file.name) == 2 * self._id_bytes:
                    with suppress(FileNotFoundError):  # Another process may be pruning.
                        if not file.stat().st_size:
                            os.remove(file)

    def _edit(self, tree: str, edits: Edits) -> str:
        records = dict(self._tree(tree))
        below: dict[str, dict[str, Entry | None]] = {}

        def put(name: str, entry: Entry | None, suffix: bytes = b"") -> None:
            key = os.fsencode(name)
            records.pop(key + suffix, None)
            if entry:  # A file replaces a folder of the same name, and a folder a file.
                records.pop(key if suffix else key + b"/", None)
                mode, id = entry.mode.encode(), bytes.fromhex(entry.id)
                records[key + suffix] = b"%s %s\0%s" % (mode, key, id)

        for path, entry in edits.items():
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name, {})[rest] = entry
            else:
                put(name, entry)
        for name, inner in below.items():
            folder = self._entry(records.get(os.fsencode(f"{name}/")))
            id = self._edit(folder.id if folder else "", inner)
            put(name, Entry(FOLDER, id) if id else None, b"/")
        content = b"".join(map(records.__getitem__, sorted(records)))
        return self.write("tree", content) if content else ""

    def _parse_tree(self, id: str) -> _Tree:
        pattern = rb"(?s)((\d+) ([^\0]+)\0.{%d})" % self._id_bytes
        found = re.findall(pattern, self.read(id)) if id else []
        return {name + b"/" if mode == b"40000" else name: record for record, mode, name in found}

    def _entry(self, record: bytes | None) -> Entry | None:
        if record is None:
            return None
        return Entry(record.partition(b" ")[0].decode(), record[-self._id_bytes :].hex())

    def path(self, id: str) -> str:
        return os.path.join(self.folder, id[:2], id[2:])


def _hash(algorithm: str, content: bytes) -> Any:
    try:  # Importing hashlib would load OpenSSL, and add a twentieth to a hook's time.
        module = __import__(f"_{algorithm}")
    except ImportError:
        module = __import__("hashlib")
    return getattr(module, algorithm)(content)
