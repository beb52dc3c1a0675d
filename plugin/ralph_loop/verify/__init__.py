"""Verifiers, which judge an agent's claim to be done."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import Finding
from ralph_loop.git import changes
from ralph_loop.store.file_history import FileHistory
from ralph_loop.system.cancel import CancelToken


class Claim(NamedTuple):
    """An agent's claim that it is done, and the means to test it."""

    loop: Loop
    history: FileHistory
    ask_oracle: Callable[[str], str]  # It sends a prompt to a fresh, read-only agent.
    token: CancelToken

    @property
    def folder(self) -> str:
        return self.loop.root

    def wanted(self) -> bool:
        """Turns false once the loop has moved on, as after a cancel."""
        return not self.token.cancelled

    def patches(self) -> dict[str, str]:
        """Maps each file that has changed since the start to its unified diff."""
        checkpoints = self.history.checkpoints
        return changes.patches(checkpoints, checkpoints.start, checkpoints.take())


class Verifier(Protocol):
    name: str

    def applies(self, settings: Settings) -> bool: ...

    def verify(self, claim: Claim) -> Finding:
        """Judges the claim. An exception counts as no verdict, never as a pass."""


def all_verifiers() -> dict[str, Verifier]:
    from ralph_loop.plugins import parts

    return parts("verifiers")
