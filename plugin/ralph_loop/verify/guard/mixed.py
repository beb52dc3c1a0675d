"""Handles files that mix the checks' configuration with other settings, such as dependencies."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ralph_loop.config.config_file import parse_toml

MAX_CHARS = 50_000  # tomlkit's time grows with the square of a table's size.

Table = dict[str, Any]
Path = tuple[str, ...]


class Format(NamedTuple):
    parse: Callable[[str], Table]
    write: Callable[[Table], str]
    check_keys: str  # This matches the dotted keys that configure checks.


def with_original_steering(name: str, original: str, current: str, keep_added: bool) -> str | None:
    """Returns the current file with the checks' original configuration. None if that is intact."""
    try:
        return _merged(FORMATS[name], original, current, keep_added)
    except Exception:  # It cannot be parsed, or a table became a value, so all is restored.
        return original


def _merged(format: Format, original: str, current: str, keep_added: bool) -> str | None:
    parse, write, check_keys = format
    before, after = parse(original), parse(current)
    old, new = _parts(before, re.compile(check_keys)), _parts(after, re.compile(check_keys))
    for path in new.keys() - old.keys():
        # An npm script that is no hook runs only if something names it.
        only_if_named = path[0] == "scripts" and not re.match("pre|post|install$", path[-1])
        if keep_added or only_if_named:
            old[path] = new[path]
    if old == new:
        return None
    if len(current) > MAX_CHARS:
        return original
    for *parents, key in new:
        del _table(after, parents)[key]
    for (*parents, key), value in old.items():
        _table(after, parents)[key] = value
    return write(after)


def _parts(table: Table, check_keys: re.Pattern[str], above: Path = ()) -> dict[Path, Any]:
    parts = {}
    for key, value in table.items():
        path = (*above, key)
        if check_keys.fullmatch(".".join(path)):
            parts[path] = value
        elif isinstance(value, dict) and len(path) < 4:
            parts |= _parts(value, check_keys, path)
    return parts


def _table(table: Table, path: list[str]) -> Table:
    for key in path:
        table = table.setdefault(key, {})
    return table


def _write_toml(table: Table) -> str:
    import tomlkit

    return tomlkit.dumps(table)


def _parse_ini(text: str) -> Table:
    """Maps each section's name to its text."""
    _, *pieces = re.split(r"^\[(.+)\].*\n?", text, flags=re.MULTILINE)
    return {name: body.strip() for name, body in zip(pieces[::2], pieces[1::2], strict=True)}


def _write_ini(table: Table) -> str:
    return "".join(f"[{name}]\n{body}\n\n" for name, body in table.items())


FORMATS = {
    "pyproject.toml": Format(
        parse_toml,
        _write_toml,
        r"tool\.(?:pytest|coverage|tox|ruff|black|isort|flake8|pylint|bandit|mypy|(?:based)?pyright"
        r"|ty|poe|taskipy|pdm\.scripts|hatch\.envs\.[^.]+\.scripts)",
    ),
    "setup.cfg": Format(
        _parse_ini, _write_ini, r"tool:pytest|(?:coverage|tox|mypy|flake8|pycodestyle|isort).*"
    ),
    "package.json": Format(
        lambda text: dict(json.loads(text or "{}")),
        lambda table: json.dumps(table, indent=2) + "\n",
        r"scripts\..+|config|jest|vitest|mocha|ava|tap|c8|nyc|xo|eslintConfig|eslintIgnore|prettier",
    ),
    "Cargo.toml": Format(
        parse_toml,
        _write_toml,
        r"test|lints|package\.autotests|lib\.(?:test|doctest|harness)|profile\.test"
        r"|workspace\.(?:lints|default-members|exclude)",
    ),
}
