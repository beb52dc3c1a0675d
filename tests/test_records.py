import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import Cancelled, TurnEnded, UserSpoke
from ralph_loop.core.state import Note
from ralph_loop.store import records
from ralph_loop.store.formats import Unreadable
from tests.support.records import start


def test_records_are_private_and_outside_the_work_tree(sandbox, project):
    record = start(project)
    assert Path(record.folder).is_relative_to(sandbox.records)
    assert sandbox.records.stat().st_mode & 0o077 == 0
    assert project.git("status", "--porcelain", "--ignored") == ""
    assert records.of_conversation("opencode", "one").id == record.id
    assert records.of_conversation("opencode", "") is None


def test_each_event_that_counts_is_logged(project):
    record = start(project)
    turn = TurnEnded(record.load().ticket, "turn", "Working \ud800\n.", "tree")
    for event in (turn, turn, Cancelled(), Cancelled()):
        record.apply(event)
    lines = Path(record.path("events.jsonl")).read_text().splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["Started", "TurnEnded", "Cancelled"]


def test_racing_writers_lose_nothing(project):
    record = start(project)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record.apply, [UserSpoke(Note(str(n), "Hi"), {}) for n in range(40)]))
    assert len(record.load().dialogue.notes) == 40


def test_a_failed_write_keeps_the_old_state(project, monkeypatch):
    record = start(project)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        record.apply(Cancelled())
    assert record.load().running
    assert not list(Path(record.folder).glob("*.tmp"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: "",
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"iteration": 1, ', ""),
        lambda text: text.replace('"iteration": 1', '"iteration": "1"'),
        lambda text: text.replace('"conversation": "one"', '"conversation": null'),
        lambda text: text.replace('"working"', '"resting"'),
        lambda text: text.replace('"format": 2', '"format": 99'),
    ],
)
def test_damage_is_reported_and_kept(project, damage):
    record = start(project)
    state = Path(record.state_file)
    state.write_text(damaged := damage(state.read_text()))
    with pytest.raises(Unreadable, match=record.id):
        record.apply(Cancelled())
    assert state.read_text() == damaged
    assert project.ralph("cancel").returncode == 1
    assert [(x["id"], x["status"]) for x in project.loops()] == [(record.id, "needs_person")]


def test_a_refused_start_writes_nothing(sandbox, project):
    with pytest.raises(Refusal):
        start(project, max_iterations="0")
    project.path = sandbox.home
    with pytest.raises(Refusal, match="project's own folder"):
        start(project)
    assert not sandbox.records.exists()


def test_status_lists_this_projects_loops_newest_first(sandbox, project):
    first, second = start(project, "First\x1b[2J"), start(project, conversation="two")
    start(sandbox.project())
    project.path /= "sub"
    project.path.mkdir()
    assert [loop["id"] for loop in project.loops()] == [second.id, first.id]
    assert len(json.loads(project.ralph("status", "--all", "--json").stdout)) == 3
    table = project.ralph("status").stdout
    assert first.id in table
    assert "\x1b" not in table


def test_cancel_does_nothing_when_it_is_unclear_which(project):
    assert project.ralph("cancel").returncode == 0
    first, second = start(project), start(project, conversation="two")
    unclear = project.ralph("cancel")
    assert unclear.returncode == 2
    assert all(record.id in unclear.stderr for record in (first, second))
    assert project.ralph("cancel", "nonesuch").returncode == 2
    assert project.ralph("cancel", second.id[:6]).returncode == 0
    assert (first.load().status, second.load().status) == ("running", "cancelled")
    assert project.ralph("cancel").returncode == project.ralph("cancel").returncode == 0
    assert first.load().status == "cancelled"


def test_a_loop_whose_process_died_shows_as_paused(project):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        start(project, pid=owner.pid)
        assert project.loops()[0]["status"] == "running"
        owner.kill()
    assert project.loops()[0]["status"] == "paused"
