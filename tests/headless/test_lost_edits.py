"""A loop that wipes the user's uncommitted edits says so."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.model import DONE

EDITED = "A project.\nMy own line.\n"


def run(project, script):
    project.write("README.md", EDITED)
    project.write("notes/mine.txt", "My notes.\n")
    agent = shlex.join(["sh", "-c", f"{script}; echo '{DONE}'"])
    return project.ralph("run", "Build it", "--agent-command", agent).stdout


@pytest.mark.parametrize(
    ("script", "lost"),
    [
        ("git checkout -q .; git clean -qfd", ["README.md", "notes/mine.txt"]),
        ("git reset -q --hard; echo More >> README.md; git commit -qam Work", ["README.md"]),
        ("echo More >> README.md; git add -A; git commit -qm Work", []),
        ("git add -A; git mv notes/mine.txt moved.txt", []),
    ],
)
def test_only_edits_that_are_gone_are_named(project, script, lost):
    assert ("uncommitted edits" in run(project, script)) == bool(lost)
    assert project.loops()[0]["lost_edits"] == lost


def test_the_way_back_is_given_everywhere(project):
    ending = run(project, "git checkout -q .")
    folder = re.search("at the start from (.*)", ending)[1]
    assert Path(folder, "README.md").read_text() == EDITED
    for command in (["status"], ["log"], ["report", "--output", "-"]):
        assert folder in project.ralph(*command).stdout


def test_a_committed_file_that_is_removed_is_no_such_edit(project):
    project.write("old.txt", "Committed.\n")
    project.commit()
    assert "uncommitted edits" not in run(project, "rm old.txt")


def test_one_line_that_the_agent_writes_too_does_not_hide_the_loss(project):
    project.write("app.js", "function mine() {\n  one()\n  two()\n  three()\n}\n")
    run(project, "printf 'function other() {\\n}\\n' > app.js")
    assert project.loops()[0]["lost_edits"] == ["app.js"]
