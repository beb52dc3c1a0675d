"""The results of a loop's checks: its baseline, its latest claim, and its runs in copies."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.core.results import CheckRun
from ralph_loop.store import records
from ralph_loop.store.formats import Damaged, Format
from ralph_loop.system import files

KEPT_REPLAYS = 20


class Stored(NamedTuple):
    runs: tuple[CheckRun, ...]


RUNS = Format("runs", Stored, 1)


class CheckRuns:
    def __init__(self, loop: Loop, first: bool = False) -> None:
        """With `first`, the baseline is that of the loop which this one has reopened."""
        self.loop = loop
        self.folder = records.of_loop(loop).path("results-first" if first else "results")

    def baseline(self, command: str) -> CheckRun | None:
        """A baseline that timed out holds only for as long as the time limit stays the same."""
        found = self.load("baseline", command) or self.load("timeout", self._with_limit(command))
        return found[0] if found else None

    def save_baseline(self, run: CheckRun) -> None:
        if run.timed_out:
            self.save("timeout", self._with_limit(run.command), [run])
        else:
            self.save("baseline", run.command, [run])

    def load(self, kind: str, key: object) -> list[CheckRun]:
        with suppress(Damaged):  # They are then run again.
            return list(stored.runs) if (stored := RUNS.read(self._path(kind, key))) else []
        return []

    def save(self, kind: str, key: object, runs: list[CheckRun]) -> None:
        os.makedirs(self.folder, exist_ok=True)
        RUNS.write(self._path(kind, key), Stored(tuple(runs)), durable=False)
        replays = [entry for entry in os.scandir(self.folder) if entry.name.startswith("replay")]
        for entry in sorted(replays, key=lambda each: each.stat().st_mtime)[:-KEPT_REPLAYS]:
            files.remove_if_exists(entry.path)

    def _with_limit(self, command: str) -> object:
        return command, self.loop.settings.check_timeout

    def _path(self, kind: str, key: object) -> str:
        # What failed confined says nothing of a run that is not, after `resume --sandbox off`.
        confined = ["confined"] if self.loop.settings.bubblewrap and kind != "latest" else []
        name = files.digest(json.dumps([key, self.loop.check_subfolder, *confined]).encode())
        return os.path.join(self.folder, f"{kind}-{name}.json")
