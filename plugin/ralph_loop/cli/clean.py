import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ralph_loop.backlog import results, saved_branches
from ralph_loop.core.errors import Refusal
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import printable, seconds
from ralph_loop.git import confinement
from ralph_loop.git import project as projects
from ralph_loop.git.repository import Repository
from ralph_loop.runtime import endings, liveness
from ralph_loop.store import file_history, records
from ralph_loop.store.journal import Journal
from ralph_loop.store.record import Record
from ralph_loop.system import files


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--older-than", metavar="D", default="30d", help="since the loop ended, as 12h or 7d (30d)")
    add("--all", action="store_true", help="every project's loops")
    add("--yes", action="store_true", help="also remove saved branches of tasks that have landed")


def run(arguments: Namespace) -> int:
    try:
        before = time.time() - seconds(arguments.older_than)
    except ValueError:
        expected = "a duration such as 12h or 7d"
        raise Refusal(f"--older-than takes {expected}, not {arguments.older_than}.") from None
    found, unreadable = records.list_loops(None if arguments.all else projects.find(os.getcwd()))
    with_runs = {loop.project for _, loop in found if loop.backlog.run}
    journals = {project: Journal(project) for project in with_runs}
    removed = []
    for record, loop in found:
        if not _needed_by(journals.get(loop.project), loop) and _remove_if_old(record, before):
            removed.append(loop)
    runs_left = {loop.backlog.run for record, loop in found if os.path.isdir(record.folder)}
    for project, run in {(loop.project, loop.backlog.run) for loop in removed}:
        if run and run not in runs_left:
            files.remove_if_exists(results.path(journals[project], run))
    records.remove_dead_links()
    for project in {loop.project for loop in removed}:
        file_history.prune(project, before)
        if not any(loop.project == project and loop not in removed for _, loop in found):
            files.remove_tree(confinement.kept_caches(project))
    kept = len(found) - len(removed) + len(unreadable)
    print(f"Removed {len(removed)} record(s) older than {arguments.older_than}, and kept {kept}.")
    for project in sorted(with_runs if arguments.all else {projects.find(os.getcwd())}):
        _offer_branches(Repository(project), arguments.yes)
    return 0


def _offer_branches(repository: Repository, agreed: bool) -> None:
    if not (branches := saved_branches.outdated(repository)):
        return
    listed = "".join(f"\n  {branch}" for branch in branches)
    print(
        printable(f"In {repository.root}, the tasks of these branches have since landed:{listed}")
    )
    if not agreed and sys.stdin.isatty():
        with suppress(EOFError):  # Ctrl-D means no.
            agreed = input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    if not agreed:
        print("They are kept. `ralph-loop clean --yes` removes them.")
        return
    print(printable(repository.git.text("branch", "--delete", "--force", *branches)))


def _needed_by(journal: Journal | None, loop: Loop) -> bool:
    """Checks whether the loop's backlog run is live or unfinished, and so still reads it."""
    if journal is None or loop.backlog.run != journal.entries.run:
        return False
    return journal.live or bool(journal.entries.attempts)


def _remove_if_old(record: Record, before: float) -> bool:
    def is_old(loop: Loop) -> bool:
        return os.path.getmtime(record.state_file) <= before and not liveness.is_live(loop)

    if removed := record.remove_if(is_old):
        endings.remove_scratch(record)
    return removed
