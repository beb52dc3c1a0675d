"""Counts tokens, to fit what a model is sent into a budget.

tiktoken would download its vocabulary with no time limit, so it is loaded only from a checked
file in our cache. Without that file the count comes from bytes, and errs on the high side.
"""

import os
import sys
from _thread import allocate_lock
from functools import cache
from typing import TYPE_CHECKING

from ralph_loop.system import paths

if TYPE_CHECKING:
    from tiktoken import Encoding

ENCODING = "o200k_base"
DOWNLOAD_SECONDS = 30

_CACHE_NAME = "fb374d419588a4632f3f557e76b4b70aebbca790"  # tiktoken gives the file this name.
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_FEWEST_BYTES_PER_TOKEN = 2
_MOST_CHARS_PER_TOKEN = 8  # This holds for ordinary text, and only bounds what is kept.
_PIECE = 2000  # tiktoken is slow on one very long word.
_loading = allocate_lock()


def vocabulary_file() -> str:
    return os.path.join(paths.cache(), "tiktoken", _CACHE_NAME)


def has_vocabulary() -> bool:
    import hashlib

    try:
        with open(vocabulary_file(), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == _SHA256
    except OSError:
        return False


def fetch_vocabulary(seconds: float = DOWNLOAD_SECONDS) -> bool:
    from ralph_loop.system import processes

    command = [sys.executable, "-P", "-c", f"import tiktoken; tiktoken.get_encoding({ENCODING!r})"]
    cache = {"TIKTOKEN_CACHE_DIR": os.path.dirname(vocabulary_file())}
    processes.run(command, os.getcwd(), seconds, variables=cache)
    return has_vocabulary()


def count(text: str) -> int:
    with _loading:  # Loading changes the environment for a moment, which threads share.
        encoding = _load()
    if encoding is None:
        return -(-_size(text) // _FEWEST_BYTES_PER_TOKEN)
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return sum(len(encoding.encode_ordinary(piece)) for piece in pieces)


def fits(text: str, budget: int) -> bool:
    # A token is at least a byte, so short text needs no vocabulary.
    return _size(text) <= budget or (
        len(text) <= budget * _MOST_CHARS_PER_TOKEN and count(text) <= budget
    )


def head(text: str, budget: int) -> str:
    """Returns the start of `text`, within `budget`."""
    text = text[: budget * _MOST_CHARS_PER_TOKEN]
    while not fits(text, budget):
        text = text[: _shorter(text, budget)]
    return text


def tail(text: str, budget: int) -> str:
    """Returns the end of `text`, within `budget`."""
    text = text[max(0, len(text) - budget * _MOST_CHARS_PER_TOKEN) :]
    while not fits(text, budget):
        text = text[len(text) - _shorter(text, budget) :]
    return text


def excerpt(text: str, budget: int) -> str:
    """Returns all of `text` if it fits `budget`, and else its start and its end."""
    if fits(text, budget):
        return text
    half = budget // 2 - 5
    return f"{head(text, half)}\n[middle left out]\n{tail(text, half)}"


def _shorter(text: str, budget: int) -> int:
    return int(len(text) * min(0.97, budget / count(text)))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


@cache
def _load() -> "Encoding | None":
    if not has_vocabulary():
        return None
    import tiktoken

    chosen = os.environ.get("TIKTOKEN_CACHE_DIR")
    os.environ["TIKTOKEN_CACHE_DIR"] = os.path.dirname(vocabulary_file())
    try:
        return tiktoken.get_encoding(ENCODING)
    finally:  # Agents and checks inherit our environment.
        del os.environ["TIKTOKEN_CACHE_DIR"]
        if chosen is not None:
            os.environ["TIKTOKEN_CACHE_DIR"] = chosen
