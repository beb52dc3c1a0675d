"""Which files a text names, as far as its words tell."""

import re

_WORD = re.compile(r"[\w./\\:@-]+")
_FILE = re.compile(r"[\w@-]*(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,9}|(?:make|docker|just|gem|rake)file")
_NO_FILES = {"e.g", "i.e", "a.m", "p.m", "a.k.a", "node.js", "next.js", "vue.js"}
_LONGEST = 300


class NamedFiles:
    """`api.py` may be `src/api.py`, which cannot be `tests/api.py`."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._ends: set[str] = set()

    def add(self, text: str) -> bool:
        """Returns whether `text` names a file that an earlier one did."""
        found = [_ends_of(path) for path in _paths(text)]
        known = any(ends[0] in self._ends or not self._paths.isdisjoint(ends) for ends in found)
        for ends in found:
            self._paths.add(ends[0])
            self._ends.update(ends)
        return known


def _paths(text: str) -> set[str]:
    words = (word for word in _WORD.findall(text.lower()) if "://" not in word)
    paths = (word.replace("\\", "/").partition(":")[0].rstrip(".") for word in words)
    return {
        path.removeprefix("./").lstrip("/")
        for path in paths
        if len(path) < _LONGEST and path not in _NO_FILES and _FILE.fullmatch(path.split("/")[-1])
    }


def _ends_of(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
