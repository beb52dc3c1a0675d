"""Finds the commit that an attempt's files derive from. The agent can have made it another."""

from collections.abc import Iterator

from ralph_loop.backlog.shared_refs import SharedRefs
from ralph_loop.backlog.work import Work


def by_history(work: Work, shared: SharedRefs) -> str:
    """Goes by HEAD. If that has no history in common, as after a root is amended, by its past."""
    where, parent = work.where, work.parent
    merging = where.unfinished() == "merge" and where.git.ask("rev-parse", "MERGE_HEAD")
    if (heads := [head for head in (where.head(), merging) if head]) == [parent]:
        return parent
    return _base_of(heads, work, shared) or next(_earlier_bases(work, shared), parent)


def by_files(work: Work, shared: SharedRefs) -> str:
    """Finds a commit that HEAD has left but the files have not, as after `git reset --soft`."""
    where = work.where
    for base in _earlier_bases(work, shared):
        changed = where.changes_between(work.parent, base)
        for path in changed.keys() & work.paths:
            if not work.exists(path) if changed[path] == "D" else where.is_as_in(base, path):
                return base
    return work.parent


def _earlier_bases(work: Work, shared: SharedRefs) -> Iterator[str]:
    """Yields what HEAD has been built on during the attempt, newest first."""
    for head in dict.fromkeys(reversed(shared.visited(work.where))):
        if head != work.parent and (base := _base_of([head], work, shared)):
            yield base


def _base_of(heads: list[str], work: Work, shared: SharedRefs) -> str:
    """Returns the newest commit in their history that is not the agent's, if there is one."""
    where, parent, target = work.where, work.parent, shared.attempt.state.target
    git, patterns = where.git, [f"refs/remotes/*/{target}", f"refs/heads/{target}"]
    names = git.text("for-each-ref", "--format=%(refname) %(upstream)", *patterns).split()
    if where is shared.repository:  # The agent's own commits are on the target.
        names.remove(patterns[-1])
    tips = [name for name in names if git.ask("rev-parse", "--verify", "--quiet", name)]
    common = []
    for head in heads:
        others = [parent, *tips, *shared.known_part_of(head)]
        common += (git.ask("merge-base", "--all", head, *others) or "").split()
    # After a reset and a pull there are two. What was pulled is the one that `parent` lacks.
    pulled = (commit for commit in common if not where.contains(parent, commit))
    return next(pulled, common[0] if common else "")
