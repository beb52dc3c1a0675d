"""A third party's plugin, found through its entry point."""

import pytest

from tests.support.puppet import Puppet
from tests.support.sandbox import write

VERIFIER = """
import pluggy
from ralph_loop.core.state import Finding, Verdict

class Picky:
    name = "picky"
    def applies(self, settings): return True
    def verify(self, claim): return %s

@pluggy.HookimplMarker("ralph_loop")
def ralph_loop_verifiers(): return [Picky()]
"""


def run_with(sandbox, project, source):
    folder = sandbox.folder / "site"
    write(folder / "theirs.py", source)
    write(folder / "theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1\n")
    write(folder / "theirs-1.dist-info/entry_points.txt", "[ralph_loop]\ntheir-plugin = theirs\n")
    options = [*Puppet(sandbox, "say(DONE)").options, "--max-iterations=1"]
    return project.ralph("run", "Build it", *options, env={"PYTHONPATH": str(folder)})


@pytest.mark.parametrize(
    ("finding", "status"),
    [
        ("Finding('picky', Verdict.PASSED)", 0),
        ("Finding('picky', Verdict.FAILED, 'No')", 3),
        ("1 / 0", 4),
        ("True", 4),
    ],
)
def test_only_a_verifiers_pass_is_a_pass(sandbox, project, finding, status):
    assert run_with(sandbox, project, VERIFIER % finding).returncode == status


def test_a_broken_plugin_is_named(sandbox, project):
    result = run_with(sandbox, project, "import nothing_like_this")
    assert (result.returncode, "their-plugin is broken" in result.stderr) == (1, True)
