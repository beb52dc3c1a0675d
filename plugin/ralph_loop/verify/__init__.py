"""Judges of a claim."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Finding, Loop
from ralph_loop.git import changes
from ralph_loop.git.checkpoints import Snapshot


class Claim(NamedTuple):
    """An agent's word that it is done, and the means to test it."""

    loop: Loop
    snapshot: Snapshot
    ask_oracle: Callable[[str], str]  # a prompt to the reply of a fresh, read-only agent
    wanted: Callable[[], bool]  # false once the loop has moved on, as after a cancel

    @property
    def folder(self) -> str:
        return self.loop.folder

    def patches(self) -> dict[str, str]:
        """The unified diff of each file that has changed since the start, by its path."""
        before, after = self.snapshot.start, self.snapshot.capture()
        changed = changes.between(self.snapshot, before, after)
        return changes.patches(self.snapshot, before, after, changed)


class Verifier(Protocol):
    name: str

    def applies(self, settings: Settings) -> bool: ...

    def verify(self, claim: Claim) -> Finding:
        """An exception counts as no verdict, never as a pass."""
