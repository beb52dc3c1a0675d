"""Names the commits that hold unfinished work, and finds those whose task has since landed."""

from ralph_loop.git.repository import SAVED, Repository

_UNFINISHED = " (unfinished)"
_UNNAMED = "unfinished work"  # Earlier versions wrote this after the id, in place of the title.


def message(subject: str, why: str) -> str:
    return f"{subject}{_UNFINISHED}\n\n{why}"


def outdated(repository: Repository) -> list[str]:
    """Lists the saved branches that nobody has added to, and whose task is on HEAD."""
    listing = ("for-each-ref", "--format=%(refname:lstrip=2) %(subject)", f"refs/heads/{SAVED}")
    found = []
    for line in (repository.git.ask(*listing) or "").splitlines():
        branch, _, subject = line.partition(" ")
        if (task := subject.removesuffix(_UNFINISHED).removesuffix(_UNNAMED)) != subject:
            later = repository.git.ask("rev-list", "--format=%s", f"refs/heads/{branch}..HEAD")
            subjects = (each.partition(" (#")[0] for each in (later or "").split("\n")[1::2])
            if any(
                each == task or (task.endswith(" ") and each.startswith(task)) for each in subjects
            ):
                found.append(branch)
    return found
