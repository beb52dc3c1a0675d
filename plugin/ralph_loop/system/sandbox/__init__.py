"""Confinement: what a program that runs the project's code may reach. bubblewrap enforces it."""

import os
from typing import NamedTuple

from ralph_loop.core.settings import Bubblewrap

GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
# The keys are out of reach, and git would make no commit without them.
UNSIGNED = "'commit.gpgsign=false' 'tag.gpgsign=false'"


class Confinement(NamedTuple):
    """What differs from one program to the next. `places.py` has the rest of the policy."""

    bubblewrap: Bubblewrap | None = None  # With none, only the GitHub token is withheld.
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()  # These are shown even if they lie in a hidden folder.
    # These may not change. One that appears is set aside at the end, but one that ends in a slash
    # cannot appear at all, because an empty folder holds its place.
    sealed: tuple[str, ...] = ()
    git_exclude: str = ""  # Through this file git is told to overlook what is sealed.
    caches: str = ""  # This folder keeps what is written to the user's caches.
    agent: str = ""  # The program is this agent, and so gets its own login and conversations.
    github_login: bool = False
    network: bool = True

    def plus(self, *writable: str) -> "Confinement":
        return self._replace(writable=(*self.writable, *map(os.path.realpath, writable)))
