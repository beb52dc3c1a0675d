"""A third party's plugin, found through its entry point."""

import pytest

from tests.support.puppet import Puppet
from tests.support.sandbox import write

VERIFIER = """
from ralph_loop import Finding, Verdict, hookimpl

class Picky:
    name = "picky"
    def applies(self, settings): return True
    def verify(self, claim): return %s

@hookimpl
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
        ("__import__('sys').exit(0)", 4),
    ],
)
def test_only_a_verifiers_pass_is_a_pass(sandbox, project, finding, status):
    assert run_with(sandbox, project, VERIFIER % finding).returncode == status


@pytest.mark.parametrize(
    "source",
    [
        "import nothing_like_this",
        "raise SystemExit",
        (VERIFIER % "None").replace("return True", "return 1 / 0"),
        (VERIFIER % "None").replace("def applies", "def aplies"),
        (VERIFIER % "None").replace("loop_verifiers", "loop_verifier"),
        (VERIFIER % "None").replace('"picky"', '"checks"'),
    ],
)
def test_a_broken_plugin_is_named(sandbox, project, source):
    result = run_with(sandbox, project, source)
    assert (result.returncode, "their-plugin is broken" in result.stderr) == (1, True)


def test_an_observer_hears_of_the_ending_and_cannot_change_it(sandbox, project):
    source = """
from ralph_loop import hookimpl
class Loud:
    name = "loud"
    def ended(self, event, settings): raise ValueError(event["status"])
@hookimpl
def ralph_loop_observers(): return [Loud()]
"""
    result = run_with(sandbox, project, source)
    assert (result.returncode, "their-plugin is broken: ValueError('done')" in result.stdout) == (
        0,
        True,
    )
