"""What is settled, or refused, before a run changes anything."""

import os

from ralph_loop.backlog import runner_field
from ralph_loop.backlog.sites import Shared
from ralph_loop.backlog.sources import Backlog
from ralph_loop.backlog.task_file import GITHUB, TaskFile
from ralph_loop.backlog.workspace import AUDITS
from ralph_loop.config import layers
from ralph_loop.core.backlog import RunOptions, Task
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Stage
from ralph_loop.runtime import headless, launch
from ralph_loop.store import records
from ralph_loop.store.journal import Journal

_INSTALLED = ("node_modules", ".venv", "venv", "vendor")


def terms_for(
    project: str, task_file: TaskFile, shape: RunOptions, typed: dict[str, object]
) -> launch.ResolvedConfig:
    """With a review, or with no checks, the oracle judges every task."""
    runner = (
        () if task_file.path == GITHUB else task_file.read_despite_agent(Journal(project)).runner
    )
    from_file = {} if {"agent", "agent_command"} & typed.keys() else runner_field.options(runner)
    terms = launch.terms(project, typed, headless.seat(), layers.BACKLOG, from_file)
    if Stage.PLAN in shape.stages and not terms.has_oracle:
        raise Refusal(
            "The planner must be read-only, and an --agent-command has no such form. "
            "Name an oracle, which then plans too, with --oracle AGENT or --oracle-command CMD."
        )
    reviewed = Stage.REVIEW in shape.stages
    if terms.settings.ultrawork or (terms.settings.check and not reviewed):
        return terms
    if not terms.has_oracle and not reviewed:
        raise Refusal(
            "Nothing could prove a task done: there is no check, and an --agent-command cannot "
            "be its own oracle. Add --check CMD, or --oracle AGENT."
        )
    typed = typed | {"ultrawork": True}
    return launch.terms(project, typed, headless.seat(), layers.BACKLOG, from_file)


def open_tasks(name: str, project: str, labels: tuple[str, ...]) -> TaskFile:
    if name != GITHUB:
        return TaskFile(name)
    from ralph_loop.backlog.github.issues import Issues

    return Issues(project, labels)


def key_of(id: str | None, tasks: list[Task]) -> str | None:
    if id is None:
        return None
    keys = {task.id.casefold(): task.key for task in tasks}
    if key := keys.get(id.casefold()) or keys.get(id.removeprefix("#")):
        return key
    raise Refusal(f"There is no task {id}. `ralph-loop tasks --list` shows the ids.")


def settle(shared: Shared, found: Backlog, only: str | None) -> tuple[Shared, list[str]]:
    """`shared` with its target and audits, and what the user should be told."""
    workspace, notes = shared.workspace, []
    shape = shared.shape
    if not (found.tasks or workspace.journal.entries.attempts):
        which = (
            f"has the label {', '.join(shape.labels)}" if shape.labels else "is by a collaborator"
        )
        raise Refusal(f"No open issue {which}. Label those to work on, and give that --label.")
    audits = workspace.audits() if Stage.AUDIT in shape.stages else []
    if Stage.AUDIT in shape.stages and not audits:
        shape = shape._replace(stages=tuple(s for s in shape.stages if s is not Stage.AUDIT))
        notes.append(f"The audit stage is skipped: there is no prompt file in {AUDITS}.")
    shape = _going_on_from(workspace.journal, shape, workspace.task_file, only)
    installed = [name for name in _INSTALLED if os.path.isdir(workspace.path(name))]
    installed = [name for name in installed if workspace.repository.is_ignored(name)]
    if shape.parallel and installed and not shape.setup:
        notes.append(f"A new worktree has no {installed[0]}. If tasks need it, add --setup CMD.")
    shared = shared._replace(shape=shape, audits=audits, set_aside=_set_aside(shared.terms.project))
    if left := workspace.journal.entries.attempts:
        return shared._replace(target=left[0].target), notes
    notes += _enter_target(shared, found.branch)
    return shared._replace(target=workspace.repository.branch()), notes


def _set_aside(project: str) -> dict[str, str]:
    """By the first line of its task, each loop that is the last of that task and could go on."""
    loops = (loop for _, loop in reversed(records.list_loops(project)[0]) if loop.run)
    latest = {loop.task.partition("\n")[0]: loop for loop in loops}
    return {line: loop.id for line, loop in latest.items() if loop.notes and not loop.final}


def _going_on_from(
    journal: Journal, shape: RunOptions, task_file: TaskFile, only: str | None
) -> RunOptions:
    """Unfinished tasks are finished the way that they began."""
    before = journal.entries.shape
    for left in journal.entries.attempts:
        other_task = left.file != task_file.path or only not in (None, left.task.key)
        if other_task or shape.stages != before.stages or (shape.parallel and not left.worktree):
            began = "" if other_task else ", and began with other options"
            raise Refusal(
                f"{left.task.id} of {left.file} is unfinished{began}. "
                "Go on with `ralph-loop resume`, or drop it with `ralph-loop cancel`."
            )
        if left.worktree:
            shape = shape._replace(parallel=shape.parallel or 1, setup=shape.setup or before.setup)
    return shape


def _enter_target(shared: Shared, branch: str) -> list[str]:
    workspace, repository = shared.workspace, shared.workspace.repository
    if shared.shape.pull_requests:
        from ralph_loop.backlog.github import remote

        repository.validate("")
        return remote.catch_up(repository) + [
            f"branchName is not used with --pr. Pull requests go to {repository.branch()}."
        ] * (branch not in ("", repository.branch()))
    repository.validate(branch)
    notes = []
    if not shared.shape.parallel:
        workspace.sort_uncommitted()
    elif any(path not in workspace.bookkeeping for path in repository.changes()[0]):
        notes.append("Tasks start from your last commit, and do not see your uncommitted changes.")
    repository.enter(branch)
    if archive := workspace.archive_if_new(branch):
        notes.append(f"The last branch's files were archived in {archive}")
    return notes
