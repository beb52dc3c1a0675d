"""Holds the process for a loop's next turn: the last turn's own, or one that was started ahead.

A process is handed over only if it is as good as a new one. In any doubt it is ended.
"""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ralph_loop.agents import Job, Reader, startup_files
from ralph_loop.agents.client import Client
from ralph_loop.core.errors import RalphError
from ralph_loop.core.state import Usage
from ralph_loop.system.supervised import Process

if TYPE_CHECKING:
    import psutil

MOST_GROWTH = 1.25  # A process may use this many times the memory that it had after its first turn.
MOST_LETDOWNS = 2
SETTLE_SECONDS, EXIT_SECONDS = 0.3, 2


class Terms(NamedTuple):
    """What a process is started for. A turn on other terms needs another."""

    agent: str
    folder: str
    job: Job

    @staticmethod
    def of(agent: str, folder: str, job: Job) -> "Terms":
        lasting = job._replace(prompt="", conversation="", counted=Usage(), cost_left=None)
        return Terms(agent, folder, lasting)

    def stamp(self) -> startup_files.Stamp:
        named = [argument.rpartition("=")[2] for argument in self.job.arguments]
        if self.job.confinement:  # It guards only the files that were there at its start.
            named += self.job.confinement.sealed
        return startup_files.stamp(self.folder, named)


class _Held:
    def __init__(self, process: Process, terms: Terms) -> None:
        self.process, self.terms, self.stamp = process, terms, terms.stamp()
        self.client: Client | None = None  # This had the last turn.
        self.own: set[psutil.Process] = set()  # These ran before the first prompt.
        self.first_memory = 0


class Keeper:
    def __init__(self) -> None:
        self._held: _Held | None = None
        self._letdowns = 0

    def take(self, terms: Terms, reader: Reader) -> Process | None:
        """Returns the process that is held, if it suits this turn. Otherwise it is ended."""
        held = self._held
        if not (held and held.terms == terms and self._suits(held, reader)):
            self.close()
            return None
        if held.client and isinstance(reader, Client):
            reader.connection = held.client.connection
        else:
            self._held = None
        return held.process

    def hold(self, process: Process, terms: Terms) -> None:
        """Takes a process that has had no prompt yet."""
        self._held = _Held(process, terms)

    def meet(self, process: Process, terms: Terms) -> None:
        """Notes what a new process consists of, just before its first prompt."""
        self._held = _Held(process, terms)
        self._held.own = set(process.family())

    def keep(self, client: Client) -> bool:
        """Says whether the process is kept, now that its turn is over."""
        held, self._held = self._held, None
        went_well = client.finished and client.error is None and client.reusable
        if not (held and went_well and self._letdowns < MOST_LETDOWNS):
            return False
        deadline = time.monotonic() + SETTLE_SECONDS
        while set(family := held.process.family()) - held.own:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.003)
        memory = sum(family.values())
        held.first_memory = held.first_memory or memory
        # A sandbox puts back what was tampered with only as it ends.
        tampered = held.terms.job.confined and held.stamp != held.terms.stamp()
        if memory > MOST_GROWTH * held.first_memory or tampered:
            return False
        if held.client:
            self._letdowns = 0
        held.client, self._held = client, held
        return True

    def let_down(self) -> None:
        """Notes that a used process could not begin a turn. If that recurs, none is kept."""
        self._letdowns += 1

    def make_way(self) -> None:
        """Ends a confined process before other work, whose sandbox would share its overlays."""
        if self._held and self._held.terms.job.confined:
            self.close()

    def close(self) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        with held.process as process, suppress(RalphError):  # It is gone already.
            if held.client and process.attended:  # It may have a conversation to save.
                process.write(None)
                deadline = time.monotonic() + EXIT_SECONDS
                while process.status is None and time.monotonic() < deadline:
                    process.read()

    def _suits(self, held: _Held, reader: Reader) -> bool:
        if not held.process.attended:
            return False
        if held.client is None:
            fits = bool(held.process.family())
        else:
            fits = type(reader) is type(held.client) and reader.can_follow(held.client)
        return fits and held.stamp == held.terms.stamp()
