"""Reading HEAD and branches gives git's own answer, however they are stored."""

import pytest

from ralph_loop.git import refs
from ralph_loop.git.repository import Repository

STATES = {
    "loose": [],
    "packed": [["gc", "--quiet"]],
    "detached": [["switch", "--detach"]],
    "nested name": [["switch", "--create", "a/é"]],
    "alias": [
        ["symbolic-ref", "refs/heads/alias", "refs/heads/main"],
        ["symbolic-ref", "HEAD", "refs/heads/alias"],
    ],
    "unborn": [["switch", "--orphan", "new"]],
}


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("state", STATES)
def test_the_position_is_gits(sandbox, state, linked):
    project = sandbox.project({"a": "one"})
    root = project.path.with_name("linked") if linked else project.path
    if linked:
        project.git("worktree", "add", "-b", "side", root)
    for command in STATES[state]:
        project.git("-C", root, *command)

    def ask(*words):
        return project.run("git", "-C", root, *words).stdout.strip()

    found = Repository(str(root))
    assert found.head() == ask("rev-parse", "--verify", "--quiet", "HEAD")
    assert found.branch() == ask("symbolic-ref", "--short", "--quiet", "HEAD")
    assert (found.head("main"), found.head("absent")) == (ask("rev-parse", "main"), "")
    assert refs.loose_tree(str(root)) in (None, ask("rev-parse", "HEAD^{tree}").encode())
