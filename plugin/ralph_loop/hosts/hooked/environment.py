"""Keeps from the oracle the variables that a host took from the project's files during a loop.

Hosts load such files into their own environment, some in mid-session, and hooks inherit it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ralph_loop.store.formats import Format
from ralph_loop.store.record import Record
from ralph_loop.system import files, identity


class Variables(NamedTuple):
    digests: tuple[str, ...] = ()  # The values may be keys, so they are not stored.


VARIABLES = Format("variables", Variables, 1, advice="Remove that file.")
_FILE = "variables.json"


def remember(record: Record) -> None:
    VARIABLES.write(record.path(_FILE), Variables(tuple(map(_digest, os.environ))), durable=False)


@contextmanager
def as_at_start(record: Record) -> Iterator[None]:
    """Gives each variable that has changed the value that the user started the host with."""
    known = (VARIABLES.read(record.path(_FILE)) or Variables()).digests
    changed = {name: value for name, value in os.environ.items() if _digest(name) not in known}
    users = identity.environment_at_launch(identity.host_pid()) if changed else {}
    for name in changed:
        del os.environ[name]
    os.environ.update({name: users[name] for name in changed if name in users})
    try:
        yield
    finally:
        os.environ.update(changed)


def _digest(name: str) -> str:
    return files.digest(os.fsencode(f"{name}={os.environ[name]}"))
