"""Replays a repository's commits as an agent's work, to see what honest claims cost."""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import row
from tests.support.sandbox import Project, Sandbox, write

AGENT = """#!/bin/sh -e
cat > /dev/null
git restore --source="$1" --worktree :/
echo '<promise>DONE</promise>'
"""
ORACLE = """#!/bin/sh
cat > /dev/null
echo call >> "$HOME/oracle-calls"
echo '<promise>VERIFIED</promise>'
"""
HEADING = re.compile(r"^=== (iteration \d+[^:\n]*): (.*)$", re.MULTILINE)


class Result(NamedTuple):
    done: bool
    oracle_calls: int
    suite_runs: int
    selected_runs: int
    seconds: float
    reason: str

    def __str__(self):
        return (
            f"{'done' if self.done else 'NOT DONE'}, oracle calls {self.oracle_calls}, "
            f"suite runs {self.suite_runs}, selected runs {self.selected_runs}, "
            f"{self.seconds:.1f} s: {self.reason}"
        )


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.history", description=__doc__)
    parser.add_argument("repository", help="anything that git can clone")
    parser.add_argument("range", help="such as HEAD~20..HEAD")
    parser.add_argument("--check", action="append", required=True, metavar="CMD")
    parser.add_argument("--setup", metavar="CMD", help="runs once, with your own environment")
    parser.add_argument(
        "--program",
        action="append",
        default=[],
        metavar="NAME",
        help="put this program on the checks' PATH, which has little but sh, git and node",
    )
    options = parser.parse_args()
    if missing := [name for name in options.program if not shutil.which(name)]:
        parser.error(f"{missing[0]} is not installed")
    return options


def clone(folder, options):
    sandbox = Sandbox(folder)
    for name in set(options.program) - {path.name for path in sandbox.bin.iterdir()}:
        sandbox.allow(name)
    write(sandbox.bin / "agent", AGENT).chmod(0o755)
    write(sandbox.bin / "oracle", ORACLE).chmod(0o755)
    # A typed oracle would imply ultrawork, and so be called for every commit.
    sandbox.write(".config/ralph-loop/config.toml", 'oracle_command = "oracle"\n')
    project = Project(sandbox, sandbox.folder / "project")
    subprocess.run(["git", "clone", "--quiet", options.repository, project.path], check=True)
    return project


def set_up(project, command):
    subprocess.run(command, shell=True, cwd=project.path, check=True)
    # What the setup made must be ignored, or it would be cleaned away between commits.
    made = project.git("ls-files", "-z", "--others", "--directory").split("\0")
    project.write(".git/info/exclude", "".join(f"/{name}\n" for name in made if name))


def check_out(project, commit):
    project.git("checkout", "--force", "--detach", commit)
    project.git("clean", "-d", "--force")


def count_runs(record):
    """Returns the most whole runs of any one check, and the number of runs of selected tests."""
    log = "".join(path.read_text(errors="replace") for path in record.glob("output*.log"))
    whole, selected = Counter(), 0
    for label, command in HEADING.findall(log):
        if "again" in label or command in ("agent", "oracle"):
            continue
        if "selected tests" in label:
            selected += 1
        else:
            whole[command] += 1
    return max(whole.values(), default=0), selected


def replay(project, commit, checks):
    check_out(project, f"{commit}^")
    calls = project.sandbox.write("oracle-calls", "")
    task = project.git("log", "-1", "--format=%B", commit).strip()
    options = [f"--agent-command=agent {commit}", *(f"--check={check}" for check in checks)]
    began = time.monotonic()
    driver = project.spawn("run", "--json", "--max-iterations=1", *options, "--", task)
    events, errors = driver.communicate()
    seconds = time.monotonic() - began
    assert events, errors
    ending = json.loads(events.splitlines()[-1])
    assert ending["event"] == "ended", errors
    return Result(
        ending["status"] == "done",
        len(calls.read_text().split()),
        *count_runs(project.record(ending)),
        seconds,
        " ".join(ending["reason"].split()),
    )


def passes_directly(project, commit, checks):
    check_out(project, commit)
    return all(project.run("sh", "-c", check).returncode == 0 for check in checks)


def report(results, skipped):
    def share(count):
        return f"{count} of {len(results)} ({count / len(results):.0%})"

    row("Skipped commits", skipped)
    if results:
        row("Done at the first claim", share(sum(result.done for result in results)))
        row("With an oracle call", share(sum(result.oracle_calls > 0 for result in results)))
        row("Most whole-suite runs of a check", max(result.suite_runs for result in results))
        row(
            "Most runs, with those of selected tests",
            max(r.suite_runs + r.selected_runs for r in results),
        )


# This is not named `main`, because `python -m benchmarks` would then run it without arguments.
def replay_history():
    options = parse()
    with tempfile.TemporaryDirectory() as folder:
        project = clone(Path(folder), options)
        # A root commit has no parent to start from.
        listing = ["rev-list", "--reverse", "--first-parent", "--no-merges", "--min-parents=1"]
        found = project.run("git", *listing, options.range, "--")
        if not (commits := found.stdout.split()):
            raise SystemExit(found.stderr.strip() or f"{options.range} has no commit to replay.")
        if options.setup:
            check_out(project, commits[-1])
            set_up(project, options.setup)
        results = []
        for commit in commits:
            result = replay(project, commit, options.check)
            if result.done or passes_directly(project, commit, options.check):
                results.append(result)
                print(commit[:7], result, flush=True)
            else:
                print(commit[:7], "skipped: its own files fail the checks", flush=True)
        report(results, len(commits) - len(results))


if __name__ == "__main__":
    replay_history()
