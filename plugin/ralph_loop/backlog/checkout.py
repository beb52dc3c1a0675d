"""Defines where an attempt's work happens: in the user's own checkout, or in a worktree.

Each step reads the journal and can be repeated, so a run that is killed anywhere can go on.
"""

from typing import Protocol

from ralph_loop.backlog.errors import FilesAltered, NeedsTurn
from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.settings import Settings
from ralph_loop.core.text import listing
from ralph_loop.git.repository import PathSet, Repository
from ralph_loop.verify.output import Output, failure_excerpt


class Checkout(Protocol):
    """The defaults are for a checkout that needs no setting up."""

    def prepare(self, base: str) -> None:
        """Saves a new attempt, which starts from the commit `base`."""

    def set_up(self) -> None:
        """Readies the files for the agent, unless the attempt has an outcome already."""
        return

    def adapt(self, settings: Settings) -> tuple[Settings, dict[str, str]]:
        """Returns the settings and the environment variables that work in this place."""
        return settings, {}

    def enter(self) -> None:
        """Hands the files to the agent, once the loop has taken its first checkpoint."""
        return

    def exists(self) -> bool:
        return True

    def recover(self) -> None:
        """Readies an attempt that an earlier run left."""

    def commit(self, loop: Loop) -> str:
        """Carries out the commit stage, and says what it did."""

    def build_landing(self, onto: str, loop: Loop) -> None:
        """Builds and checks a commit of the work and its tick on `onto`, and saves its id."""

    def on_stop(self) -> None:
        """Tidies up after the loop has stopped, for whatever reason."""

    def close(self) -> None:
        """Cleans up after an attempt that has its outcome, and keeps any work that did not land."""

    def abandon(self) -> None:
        """Cleans up after an attempt that was cancelled, or that never got a loop."""


def commit_work(where: Repository, base: str, leave: PathSet, message: str, loop: Loop) -> str:
    """Makes the task's commit, or brings it up to date. The paths in `leave` stay out of it."""
    tree, own = where.stage(base, leave), where.head_if_named(message, base)
    if nested := where.nested_work(leave):
        raise NeedsTurn(
            f"These are repositories of their own, whose changes would be left out: "
            f"{listing(nested)}. Commit inside a submodule; remove a new folder's .git."
        )
    if own and own.tree == tree:
        return f"Committed as {own.id[:9]}."
    output, amend = Output(), bool(own and where.may_amend(own.id))
    result = where.commit(message, amend, loop.id, loop.settings.check_timeout, output.add)
    if result.status == 128:
        raise RalphError(f"git could not commit: {output.text()[-500:]}")
    if result.problem:
        complaint = failure_excerpt(output.text()) or result.problem
        raise NeedsTurn(f"A git hook refuses it: {complaint}")
    if where.stage(base, leave) != tree:
        raise FilesAltered("A git hook changes the files at each commit.")
    return f"Committed as {where.head()[:9]}."
