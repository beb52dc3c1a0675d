"""A repository's open issues, as a task file that is read once a run."""

import re
from functools import cached_property

from ralph_loop.backlog.github.api import CallFailed, Json, Network
from ralph_loop.backlog.github.trust import Trust, is_by_collaborator
from ralph_loop.backlog.sources import Backlog
from ralph_loop.backlog.task_file import GITHUB, TaskFile
from ralph_loop.core import backlog
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import headline, listing
from ralph_loop.git.runner import Git

_FIELDS = (
    ".[] | select(.pull_request == null)"
    " | {number, node_id, title, body, author_association, labels: [.labels[].name]}"
)
_NEEDS = re.compile(r"(?i:depends on|blocked by):? *(#\d+(?:(?:,| and|, and) *#\d+)*)")


class Issues(TaskFile):
    """A task file whose text is just the numbers of the issues that were ticked in this run."""

    def __init__(self, project: str, labels: tuple[str, ...]) -> None:
        self.path, self.project, self.labels = GITHUB, project, labels
        self._ticked = ""

    def name_in(self, project: str) -> str:
        return ""

    def slug(self, task: Task, project: str) -> str:
        return f"issue-{task.id}"

    def closing(self, task: Task) -> str:
        return f"Closes #{task.id}"

    def subject(self, task: Task) -> str:
        return headline(task.title, 70)

    def text(self) -> str:
        return self._ticked

    def read(self, text: str | None = None) -> Backlog:
        done = set((self._ticked if text is None else text).split())
        tasks = self._backlog.tasks
        tasks = [t._replace(status=TaskStatus.DONE) if t.key in done else t for t in tasks]
        return self._backlog._replace(tasks=tasks)

    def tick(self, key: str) -> None:
        self._ticked += f" {key}"

    def restore_marks(self, earlier_text: str) -> list[Task]:
        self._ticked = earlier_text
        return []

    @cached_property
    def _backlog(self) -> Backlog:
        network = Network(self.project)
        network.require_login()
        try:
            issues = network.each("issues?state=open&direction=asc", _FIELDS)
            chosen, notes = self._choose(issues, network)
        except CallFailed as error:
            raise Refusal(f"The issues of {network.address} cannot be read. {error}") from None
        still_open = {str(issue["number"]) for issue in issues}
        return Backlog(self._as_tasks(chosen, still_open), notes=tuple(notes))

    def _choose(self, issues: list[Json], network: Network) -> tuple[dict[str, Json], list[str]]:
        """Returns the issues that are tasks, and what the user should know of the others."""
        wanted, trust = set(map(str.casefold, self.labels)), Trust(network, self.labels)
        if wanted:
            issues = [each for each in issues if wanted <= set(map(str.casefold, each["labels"]))]
        else:
            issues = [*filter(is_by_collaborator, issues)]
        if not issues:
            which = f"has the label {', '.join(self.labels)}" if wanted else "is by a collaborator"
            fix = "Label those to work on, and give that --label."
            return {}, [f"No open issue of {network.address} {which}. {fix}"]
        chosen = {}
        refused: dict[str, list[str]] = {}
        for issue in issues:
            if why := trust.objection(issue):
                refused.setdefault(why, []).append(f"#{issue['number']}")
            else:
                chosen[str(issue["number"])] = issue
        notes = [f"Left out {listing(numbers)}: {why}." for why, numbers in refused.items()]
        fix = "To take such an issue, read it, then remove the label and add it again."
        return chosen, notes and [*notes, fix]

    def _as_tasks(self, chosen: dict[str, Json], still_open: set[str]) -> list[Task]:
        # Without --pr an issue stays open until the commit that closes it is pushed.
        unpushed = Git(self.project).ask("log", "--format=%B", "HEAD", "--not", "--remotes") or ""
        done = set(re.findall(r"^Closes #(\d+)$", unpushed, re.MULTILINE))
        tasks = []
        for id, issue in sorted(chosen.items(), key=lambda pair: int(pair[0])):
            body = (issue["body"] or "").replace("\r\n", "\n").strip()
            needs = set(re.findall(r"\d+", " ".join(_NEEDS.findall(body)))) & still_open - {id}
            status = TaskStatus.BLOCKED if needs - chosen.keys() - done else TaskStatus.OPEN
            status = TaskStatus.DONE if id in done else status
            depends_on = tuple(sorted(needs & chosen.keys()))
            tasks.append(Task(id, id, issue["title"], status, {}, body, depends_on=depends_on))
        try:
            backlog.check(tasks)
        except Refusal as refusal:
            raise Refusal(f"Among the issues, {refusal}") from None
        return tasks
