"""The versioned loader, on each kind of stored file."""

import json
from typing import NamedTuple

import pytest

from ralph_loop.store.formats import Damaged, Format, TooNew
from tests.support.backlogs import CHECK, prd
from tests.support.hooked import Hooked
from tests.support.puppet import Puppet


class Inner(NamedTuple):
    name: str
    added: tuple[int, ...] = (1,)


class Outer(NamedTuple):
    inner: Inner
    added: bool = True


OUTER = Format("outer", Outer, 1)


def test_an_added_field_with_a_default_needs_no_migration():
    assert OUTER.loads(b'{"format": 1, "inner": {"name": "a"}}', "file") == Outer(Inner("a"))


def test_a_field_with_no_default_must_be_there():
    with pytest.raises(Damaged, match=r"outer\.inner lacks name"):
        OUTER.loads(b'{"format": 1, "inner": {}}', "file")


def test_a_field_that_a_later_version_added_is_never_dropped():
    with pytest.raises(TooNew):
        OUTER.loads(b'{"format": 1, "inner": {"name": "a", "later": 1}}', "file")


def make_newer(sandbox, pattern):
    """Returns a function that says whether the file is still as we left it."""
    (path,) = sandbox.records.glob(pattern)
    lines = [
        json.dumps(json.loads(line) | {"format": 99}) for line in path.read_text().splitlines()
    ]
    path.write_text(text := "\n".join(lines) + "\n")
    return lambda: path.read_text() == text


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("projects/*/*/state.json", "cancel"),
        ("projects/*/*/events.jsonl", "log"),
        ("projects/*/*/snapshot/start.json", "resume"),
        ("backlogs/*/journal.json", "resume"),
        ("backlogs/*/run-*.json", "report"),
        ("trust/*.json", "trust"),
        ("installs/*.json", "uninstall"),
    ],
)
def test_a_newer_file_is_named_and_left_alone(sandbox, pattern, command):
    project = sandbox.project(prd("A") | {".ralph-loop.toml": 'notify = ":"'})
    project.ralph("trust")
    project.ralph("install", "claude")
    project.ralph("tasks", *Puppet(sandbox, "pass").options, *CHECK, "--max-turns=1")
    untouched = make_newer(sandbox, pattern)

    result = project.ralph(command)
    assert result.returncode == 1
    assert "written by a newer ralph-loop" in result.stdout + result.stderr
    project.ralph("clean", "--older-than=0")
    assert untouched()


def test_newer_hook_state_is_named_and_left_alone(sandbox, project):
    (host := Hooked(project)).start()
    untouched = make_newer(sandbox, "projects/*/*/hook.json")
    assert "newer ralph-loop" in host.call("Stop", last_assistant_message="Hm")["systemMessage"]
    assert untouched()
