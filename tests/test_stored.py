"""What each released format stored still opens whole. `stored/N` is never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from ralph_loop.backlog import results
from ralph_loop.store.journal import Journal
from ralph_loop.store.record import Record
from ralph_loop.ui import history

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name
)


def test_a_loop(stored):
    record = Record(str(stored))
    loop = record.load()
    assert (loop.status, loop.dialogue.notes[0].text, loop.verification.last_failure.verifier) == (
        "paused",
        "Use tabs",
        "checks",
    )
    moments = list(history.Reader(record).read_new(loop))
    assert len(moments) == len((stored / "events.jsonl").read_text().splitlines())


def test_a_backlog_run(sandbox, stored):
    folder, run = (
        Path(Journal("/project").folder),
        json.loads((stored / "run.json").read_text())["result"]["run"],
    )
    folder.mkdir(parents=True)
    shutil.copy(stored / "journal.json", folder)
    shutil.copy(stored / "run.json", folder / f"run-{run}.json")
    journal = Journal("/project")
    assert (journal.entries.attempts[0].task.id, journal.entries.run_options.parallel) == ("A", 2)
    assert results.load(journal, run, []).status == "limit"
