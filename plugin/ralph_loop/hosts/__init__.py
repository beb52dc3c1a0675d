"""Programs that the loop runs inside."""

from typing import NamedTuple, Protocol

from ralph_loop.core.loop import Loop


class Diagnosis(NamedTuple):
    subject: str
    finding: str
    mend: str | None = None  # None when all is well; empty when the finding names it
    serious: bool = True


class Host(Protocol):
    """`project` is a folder to act on that project alone, or None for all of the user's."""

    name: str

    def found(self) -> bool:
        """Whether the host's program is on this machine."""

    def installed(self, project: str | None) -> bool: ...

    def install(self, project: str | None) -> str:
        """Says what it did, and what the user must still do."""

    def uninstall(self, project: str | None) -> str: ...

    def diagnose(self, project: str) -> list[Diagnosis]: ...

    def interruption(self, loop: Loop) -> str:
        """Why the host has stopped working on a loop that is recorded as running; else empty."""


def all_hosts() -> dict[str, Host]:
    from ralph_loop.plugins import parts

    return parts("hosts")
