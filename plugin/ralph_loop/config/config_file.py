"""Reads config files. Every typed prompt comes through here, so it loads no library."""

import os
import re
from contextlib import suppress

from ralph_loop.config import manifest
from ralph_loop.core.errors import Refusal
from ralph_loop.system import files, paths

MAX_BYTES = 1 << 20
KEYWORDS = "keywords"

_DEEP_KEY = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){30}"""


def parse_toml(text: str) -> dict[str, object]:
    """Parses TOML that may be hostile. Raises ValueError or RecursionError."""
    import tomllib

    if re.search(_DEEP_KEY, text):  # tomllib takes quadratic time and memory on such a key.
        raise ValueError("a dotted key has too many parts")
    table = tomllib.loads(text)
    repr(table)  # A number too long to print must fail now, not in some later message.
    return table


def read(path: str) -> dict[str, object]:
    """Returns the file's values, unchecked, by option name. A missing file has none."""
    if not os.path.lexists(path):
        return {}
    try:
        if os.path.getsize(path) > MAX_BYTES or not os.path.isfile(path):
            raise Refusal(f"{path} is not a file of at most 1 MB. Replace it with one.")
        table = parse_toml(files.read_text(path))
    except UnicodeError:
        raise Refusal(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise Refusal(
            f"{path} cannot be read as TOML: {error}. Each line should look like "
            'max_iterations = 20 or strategy = "reset"; a comment starts with #.'
        ) from None
    values = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if isinstance(value, dict):
            raise Refusal(f"{path}: options belong at the top level. Remove the line [{key}].")
        if name in values:
            raise Refusal(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values


def keywords(project: str) -> list[str]:
    """Returns the words that start a loop."""
    for path in (paths.project_config(project), paths.user_config()):
        with suppress(Refusal):  # A broken file is reported when a loop starts.
            words = read(path).get(KEYWORDS)
            if isinstance(words, list):
                return [str(word) for word in words]
    return list(manifest.load()[KEYWORDS])
