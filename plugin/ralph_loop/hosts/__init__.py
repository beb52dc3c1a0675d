"""Defines hosts: the programs that a loop runs inside."""

from typing import NamedTuple, Protocol

from ralph_loop.core.loop import Loop


class Diagnosis(NamedTuple):
    subject: str
    finding: str
    mend: str | None = None  # This is the fix: None if all is well, empty if the finding names it.
    serious: bool = True

    @property
    def is_failure(self) -> bool:
        return self.serious and self.mend is not None


class Host(Protocol):
    """In each method, `project` is a folder to act on alone, or None for all of the user's."""

    name: str

    def found(self) -> bool:
        """Says whether the host's program is on this machine."""

    def installed(self, project: str | None) -> bool: ...

    def install(self, project: str | None) -> str:
        """Installs the hooks. Returns what was done, and what the user must still do."""

    def uninstall(self, project: str | None) -> str: ...

    def diagnose(self, project: str) -> list[Diagnosis]: ...

    def interruption(self, loop: Loop) -> str:
        """Says why the host has stopped working on a running loop. Empty if it has not."""


def all_hosts() -> dict[str, Host]:
    from ralph_loop.plugins import parts

    return parts("hosts")
