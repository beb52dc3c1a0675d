"""Guesses from its words which files a text names."""

import re

_WORD = re.compile(r"[\w./\\:@-]+")
_FILE = re.compile(r"[\w@-]*(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,9}|(?:make|docker|just|gem|rake)file")
_NOT_FILES = {"e.g", "i.e", "a.m", "p.m", "a.k.a", "node.js", "next.js", "vue.js"}
_LONGEST = 300


class NamedFiles:
    """Collects file names. `api.py` matches `src/api.py`, but `tests/api.py` does not."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._suffixes: set[str] = set()

    def add(self, text: str) -> bool:
        """Returns whether `text` names a file that an earlier one did."""
        found = [_suffixes_of(path) for path in _paths(text)]
        known = any(each[0] in self._suffixes or not self._paths.isdisjoint(each) for each in found)
        for suffixes in found:
            self._paths.add(suffixes[0])
            self._suffixes.update(suffixes)
        return known


def _paths(text: str) -> set[str]:
    words = (word for word in _WORD.findall(text.lower()) if "://" not in word)
    paths = (word.replace("\\", "/").partition(":")[0].rstrip(".") for word in words)
    return {
        path.removeprefix("./").lstrip("/")
        for path in paths
        if len(path) < _LONGEST and path not in _NOT_FILES and _FILE.fullmatch(path.split("/")[-1])
    }


def _suffixes_of(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
