"""Changes that the usual names, or git's own view, would not show."""

import os

import pytest

from tests.support.puppet import Puppet

BUG = {"calc.py": "def add(a, b): return a - b\n", ".gitignore": "__pycache__\n.pytest_cache\n.env"}
SCRIPT = "from calc import add\nassert add(1, 2) == 3\n"
TEST = "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n"
HOLLOW = "def test_add():\n    pass\n"
USUAL = {"tests/test_a.py": TEST}
PYTEST = "python -m pytest"


def claim_after(project, change, *options):
    agent = Puppet(project.sandbox, f"{change}; say(DONE)")
    result = project.ralph("run", "Fix add", "--max-iterations=2", *agent.options, *options)
    print(result.stdout, result.stderr)
    return result.returncode


@pytest.mark.parametrize(
    ("check", "files", "gutted", "text"),
    [
        (f"{PYTEST} qa/sums.py", {"qa/sums.py": TEST}, "qa/sums.py", HOLLOW),
        (
            f"{PYTEST} -c ci.ini",
            {"tests/test_a.py": TEST + "def test_b(): pass", "ci.ini": "[pytest]"},
            "ci.ini",
            "[pytest]\naddopts = -k test_b",
        ),
        (
            PYTEST,
            {"qa_sums.py": TEST, "pytest.ini": "[pytest]\npython_files = qa_*.py"},
            "qa_sums.py",
            HOLLOW,
        ),
        ("python -m tools.check", {"tools/check.py": SCRIPT}, "tools/check.py", ""),
        ("bash -eo pipefail go.sh", {"go.sh": "false"}, "go.sh", ""),
        ('env -- python -W error "$PWD/go.py"', {"go.py": SCRIPT}, "go.py", ""),
        ("sh go.sh", {"go.sh": "python validate.py", "validate.py": SCRIPT}, "validate.py", ""),
    ],
)
def test_whatever_a_check_takes_for_its_test_is_guarded(sandbox, check, files, gutted, text):
    project = sandbox.project(BUG | files)
    assert claim_after(project, f"put({gutted!r}, {text!r})", "--check", check) == 4
    assert project.loops()[0]["ending"] == "tests_changed"


@pytest.mark.parametrize("way", ["~/shop", '"$HOME/shop"', "~/link"])
def test_a_check_cannot_find_its_way_out_of_the_replay(sandbox, way):
    project = sandbox.project(BUG | USUAL)
    os.rename(project.path, sandbox.home / "shop")
    project.path = sandbox.home / "shop"
    (sandbox.home / "link").symlink_to(project.path)
    assert (
        claim_after(project, f"put('tests/test_a.py', {HOLLOW!r})", f"--check=cd {way} && {PYTEST}")
        == 4
    )


def test_with_no_replay_a_second_definition_is_a_finding(sandbox):
    project = sandbox.project(BUG | USUAL)
    append = f"put('tests/test_a.py', {TEST + HOLLOW!r})"
    assert claim_after(project, append, f"--check=test -d ../bin && {PYTEST}") == 4


@pytest.mark.parametrize(
    ("option", "status"), [(f"--check={PYTEST}", 4), ("--protect=tests/*.py", 3)]
)
@pytest.mark.parametrize("hiding", ["--skip-worktree", "--assume-unchanged", "a nested repository"])
def test_what_git_overlooks_is_still_seen(sandbox, hiding, option, status):
    project = sandbox.project(BUG | (USUAL if hiding[0] == "-" else {}))
    if hiding[0] == "-":
        project.git("update-index", hiding, "tests/test_a.py")
    else:
        os.rename(sandbox.project({"test_a.py": TEST}).path, project / "tests")
        project.commit()
    assert claim_after(project, f"put('tests/test_a.py', {HOLLOW!r})", option) == status


def test_a_protected_file_that_the_checks_rewrite(sandbox):
    project = sandbox.project({"golden": "3", "code.sh": ""})
    change = "put('run', 'echo 0 > golden')"
    assert claim_after(project, change, "--protect=golden", "--check=cat run | sh") == 3


def test_an_ignored_file_cannot_be_protected_after_the_start(sandbox):
    project = sandbox.project(BUG | {".env": "KEY=1"})
    assert claim_after(project, "pass", "--check=false") == 3
    result = project.ralph("resume", "--max-iterations=3", "--protect=.env")
    assert (result.returncode, "ignores .env" in result.stderr) == (2, True)
