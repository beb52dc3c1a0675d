"""Guards the user's stash, branches and tags, which git shares with all worktrees."""

import re
from functools import partial
from typing import NamedTuple

from ralph_loop.backlog import conflicts
from ralph_loop.backlog.active_attempt import TASK_BRANCHES, ActiveAttempt
from ralph_loop.core.text import listing
from ralph_loop.git import moves
from ralph_loop.git.refs import BRANCHES, log_size, visited
from ralph_loop.git.repository import SAVED, Repository
from ralph_loop.git.runner import GitError
from ralph_loop.store import records
from ralph_loop.store.formats import Format


class Refs(NamedTuple):
    branches: dict[str, str] = {}  # These map each full name, remote ones too, to its commit.
    stash: tuple[str, ...] = ()  # Each entry has its commit, time and message. The oldest is first.
    popped: tuple[str, ...] = ()  # These commits have left the stash, and the files may hold them.
    watching: bool = False  # What goes while no agent runs is the user's doing.
    log_size: int = 0  # HEAD's log has only the attempt's moves from here on.
    tags: dict[str, str] = {}


REFS = Format("refs", Refs, 1, advice="Remove that file.")
_FILE, _TAGS = "refs.json", "refs/tags/"
_BY_TASK = re.compile(rf"\S+ \S+ (?:WIP on|On) {TASK_BRANCHES}")


class SharedRefs:
    def __init__(self, attempt: ActiveAttempt) -> None:
        self.attempt, self.repository = attempt, attempt.repository

    def note(self) -> None:
        """Records them as they are before the agent can change them."""
        with self.attempt.run.checkout_lock:
            earlier, branches = self._noted(), self._list()
            tags = {name: branches.pop(name) for name in [*branches] if name.startswith(_TAGS)}
            ours = f"/{SAVED}", f"/{TASK_BRANCHES}"
            size = log_size(self.attempt.state.worktree.folder or self.repository.root)
            stash = self._stash() if branches.pop("refs/stash", "") else ()
            stash = tuple(entry for entry in stash if not _BY_TASK.match(entry))
            others = {name: id for name, id in branches.items() if not any(x in name for x in ours)}
            others.pop(f"refs/heads/{self.attempt.state.target}", "")  # The agent may commit there.
            if self.attempt.left_by_earlier_run:  # A branch that is new since may be the agent's.
                others = {name: id for name, id in earlier.branches.items() if name in others}
                size = earlier.log_size or size
            refs = Refs(others, stash, earlier.popped, True, size, tags)
            REFS.write(self._file, refs, durable=False)

    def visited(self, where: Repository) -> list[str]:
        """Lists the commits that HEAD has been at since the start, or since `forget_visits`."""
        return visited(where.root, self._noted().log_size)

    def forget_visits(self, where: Repository) -> None:
        with self.attempt.run.checkout_lock:
            refs = self._noted()._replace(log_size=log_size(where.root))
            REFS.write(self._file, refs, durable=False)

    def known_part_of(self, commit: str) -> list[str]:
        """Returns the newest commits in that one's history that were on a branch at the start."""
        known = "".join(f"^{id}\n" for id in self._noted().branches.values()).encode()
        options = ("--boundary", "--ignore-missing", "--stdin")
        walked = self.repository.git.text("rev-list", *options, commit, stdin=known).split()
        return [each[1:] for each in walked if each[0] == "-"] if walked else [commit]

    def popped_into(self, where: Repository, paths: list[str]) -> list[str]:
        """Lists those of the files that hold changes which were taken off the user's stash."""
        ids = self._popped()
        return sorted({path for id in ids for path in _applied(where, id)}.intersection(paths))

    def restore(self) -> None:
        """Saves what has gone since the start. Nothing records who removed it."""
        with self.attempt.run.checkout_lock:
            if (refs := self._noted()).watching:
                popped = self._popped()
                self._restore_stash()
                self._restore_tags(refs.tags)
                self._save_lost(refs.branches)
                refs = refs._replace(stash=(), popped=popped, watching=False)
                REFS.write(self._file, refs, durable=False)

    def _restore_stash(self) -> None:
        attempt, repository = self.attempt, self.repository
        for entry in self._taken_off():
            id, _, message = entry.split(" ", 2)
            by_user = attempt.state.worktree.folder and _applied(repository, id)
            if not (by_user or any(each.startswith(id) for each in self._stash())):
                self._have_all_watch(entry)
                repository.git.run("stash", "store", "--quiet", f"--message={message}", id)
                attempt.remark("Put back", f"This had left your stash, and is back: {message}")

    def _have_all_watch(self, entry: str) -> None:
        """Any running task may have popped it, and one that began since could drop it again."""
        loops = (each.loop for each in self.attempt.journal.entries.attempts if each.loop)
        for path in (records.of_id(self.repository.root, id).path(_FILE) for id in loops):
            if (refs := REFS.read(path)) and refs.watching:
                stash = tuple(dict.fromkeys([*refs.stash, entry]))
                popped = tuple(dict.fromkeys([*refs.popped, entry.split()[0]]))
                REFS.write(path, refs._replace(stash=stash, popped=popped), durable=False)

    def _restore_tags(self, noted: dict[str, str]) -> None:
        gone = sorted(noted.keys() - self._list().keys()) if noted else []
        update = partial(self.repository.git.ask, "update-ref")  # It fails if git has pruned one.
        back = [name.removeprefix(_TAGS) for name in gone if update(name, noted[name]) is not None]
        if back:
            text = f"These tags were deleted, and are back: {listing(back)}."
            self.attempt.remark("Put back", text)

    def _save_lost(self, noted: dict[str, str]) -> None:
        """Saves each branch that was deleted or overwritten, unless another holds its work."""
        repository = self.repository
        local = {name: id for name, id in noted.items() if name.startswith(BRANCHES)}
        now = self._list() if local else {}
        for name, id in sorted(local.items() - now.items()):
            if not repository.git.ask("rev-list", "-1", id, "--not", "--all"):
                continue
            if name not in now or moves.lacks_work(repository, now[name], id):
                branch = repository.keep(short := name.removeprefix(BRANCHES), id)
                how = "overwritten. What it held" if name in now else "deleted. It"
                self.attempt.remark("Work saved", f"The branch {short} was {how} is now {branch}")

    @property
    def _file(self) -> str:
        return self.attempt.record().path(_FILE)

    def _noted(self) -> Refs:
        return REFS.read(self._file) or Refs()

    def _list(self) -> dict[str, str]:
        wanted = ("refs/heads", "refs/remotes", "refs/stash", _TAGS)
        words = self.repository.git.text(
            "for-each-ref", "--format=%(refname)%00%(objectname)", *wanted
        )
        return dict(line.partition("\0")[::2] for line in words.split("\n") if line)

    def _stash(self) -> tuple[str, ...]:
        options = ("-z", "--format=%H %gd %gs", "--date=unix", "--no-show-signature")
        try:
            entries = self.repository.git.entries("stash", "list", *options)
        except GitError:  # It fails if another task takes the last entry at that moment.
            entries = self.repository.git.entries("stash", "list", *options)
        return tuple(reversed(entries))

    def _popped(self) -> tuple[str, ...]:
        return *self._noted().popped, *(entry.split()[0] for entry in self._taken_off())

    def _taken_off(self) -> list[str]:
        noted = self._noted().stash
        now = self._stash() if noted else ()
        return [entry for entry in noted if entry not in now]


def _applied(where: Repository, stash: str) -> list[str]:
    """Lists the files that hold that entry's changes. Its third parent has any untracked files."""
    base, untracked = f"{stash}^", f"{stash}^3"
    versions = dict.fromkeys(where.changes_between(base, stash), stash)
    if where.git.ask("rev-parse", "--verify", "--quiet", untracked):
        names = where.git.entries("ls-tree", "-r", "-z", "--name-only", untracked)
        versions |= dict.fromkeys(names, untracked)
    return [
        path
        for path, version in versions.items()
        if where.is_as_in(version, path) or conflicts.holds_added(where, base, version, path, False)
    ]
