"""Finds the new files that no commit of ours may hold: credentials and bulk."""

import os
import re
from collections.abc import Iterable

from ralph_loop.core import secrets
from ralph_loop.git.checkpoints import FILE_BYTES
from ralph_loop.git.repository import Repository
from ralph_loop.system import files

SECRET, BULK = "looks like a credential", f"is over {FILE_BYTES >> 20} MB"
MOVED = "is a file of yours that was moved"

# Short values, and those without a digit, are too often ordinary words.
_SETTING = re.compile(
    r"(?i)(?:secret|token|passw|key)\w{0,40}[\"']?[ \t]*[=:][ \t]*[\"']?"
    r"(?=[^\s\"']{0,200}\d)([^\s\"']{12,})"
)


def among(where: Repository, new: list[str], local: Iterable[str]) -> dict[str, str]:
    """Says why each such file of `new` is withheld. `local` has the paths of the user's files."""
    sizes = {
        name: os.path.getsize(path) for name in new if _is_file(path := f"{where.root}/{name}")
    }
    large = [name for name in sizes if sizes[name] > FILE_BYTES]
    filters = where.attribute("filter", large) if large else {}
    found = {name: BULK for name in large if filters[name] != "lfs"}
    texts = [files.read_or_empty(p).strip() for p in local if sizes and _holds_secrets(p)]
    values = {match[1] for text in texts for match in _SETTING.finditer(text)}
    for name in (name for name in sizes if name not in filters):
        text = files.read_or_empty(os.path.join(where.root, name)).strip()
        copied = (text and text in texts) or any(value in text for value in values)
        if secrets.is_secret_name(name) or secrets.has_token(text) or copied:
            found[name] = SECRET
    return found


def _is_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _holds_secrets(path: str) -> bool:
    return secrets.is_secret_name(path) and os.path.isfile(path) and os.path.getsize(path) < 1 << 20
