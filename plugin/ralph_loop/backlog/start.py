"""Makes the decisions and checks that come before a run changes anything."""

import os
from functools import partial

from ralph_loop.backlog import runner_field
from ralph_loop.backlog.context import RunContext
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


def resolve_config(
    project: str, task_file: TaskFile, options: RunOptions, typed: dict[str, object]
) -> launch.ResolvedConfig:
    """Resolves the run's settings. With a review, or no checks, the oracle judges every task."""
    runner: tuple[str, ...] = ()
    if task_file.path != GITHUB:
        runner = task_file.read_or_earlier(Journal(project)).runner
    from_file = {} if {"agent", "agent_command"} & typed.keys() else runner_field.options(runner)
    resolve = partial(launch.resolve, project, options.subfolder)
    config = resolve(typed, headless.context(), layers.BACKLOG, from_file)
    if Stage.PLAN in options.stages and not config.has_oracle:
        raise Refusal(
            "The planner must be read-only, and an --agent-command has no such form. "
            "Name an oracle, which then plans too, with --oracle AGENT or --oracle-command CMD."
        )
    reviewed = Stage.REVIEW in options.stages
    if config.settings.ultrawork or (config.settings.check and not reviewed):
        return config
    if not config.has_oracle and not reviewed:
        raise Refusal(
            "Nothing could prove a task done: there is no check, and an --agent-command cannot "
            "be its own oracle. Add --check CMD, or --oracle AGENT."
        )
    typed = typed | {"ultrawork": True}
    return resolve(typed, headless.context(), layers.BACKLOG, from_file)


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


def prepare(run: RunContext, found: Backlog, only: str | None) -> list[str]:
    """Gives `run` its target, audits and final options. Returns what the user should be told."""
    workspace, options, notes = run.workspace, run.options, []
    if not (found.tasks or workspace.journal.entries.attempts):
        labels = ", ".join(options.labels)
        which = f"has the label {labels}" if labels else "is by a collaborator"
        raise Refusal(f"No open issue {which}. Label those to work on, and give that --label.")
    run.audits = workspace.audits() if Stage.AUDIT in options.stages else []
    if Stage.AUDIT in options.stages and not run.audits:
        options = options._replace(stages=tuple(s for s in options.stages if s is not Stage.AUDIT))
        notes.append(f"The audit stage is skipped: there is no prompt file in {AUDITS}.")
    run.options = options = _match_unfinished(workspace.journal, options, workspace.task_file, only)
    installed = [name for name in _INSTALLED if os.path.isdir(workspace.path(name))]
    installed = [name for name in installed if workspace.repository.is_ignored(name)]
    if options.parallel and installed and not options.setup:
        notes.append(f"A new worktree has no {installed[0]}. If tasks need it, add --setup CMD.")
    run.earlier_loops = _earlier_loops(run.config.project)
    if left := workspace.journal.entries.attempts:
        run.target = left[0].target
    else:
        notes += _enter_target(run, found.branch)
        run.target = workspace.repository.branch()
    return notes


def _earlier_loops(project: str) -> dict[str, str]:
    """Finds each task's last loop, if it is unfinished and the user has said something to it."""
    loops = (loop for _, loop in reversed(records.list_loops(project)[0]) if loop.backlog.run)
    latest = {loop.task.partition("\n")[0]: loop for loop in loops}
    return {key: loop.id for key, loop in latest.items() if loop.dialogue.notes and not loop.final}


def _match_unfinished(
    journal: Journal, options: RunOptions, task_file: TaskFile, only: str | None
) -> RunOptions:
    """Makes sure that unfinished tasks are finished the way that they began."""
    before = journal.entries.run_options
    for left in journal.entries.attempts:
        other_task = left.file != task_file.path or only not in (None, left.task.key)
        in_worktree = bool(left.worktree.folder)
        if other_task or options.stages != before.stages or (options.parallel and not in_worktree):
            began = "" if other_task else ", and began with other options"
            raise Refusal(
                f"{left.task.id} of {left.file} is unfinished{began}. "
                "Go on with `ralph-loop resume`, or drop it with `ralph-loop cancel`."
            )
        if in_worktree:
            latest = options if options.setup else before
            setup, setup_in = latest.setup, latest.setup_subfolder
            options = options._replace(
                parallel=options.parallel or 1, setup=setup, setup_subfolder=setup_in
            )
    return options


def _enter_target(run: RunContext, branch: str) -> list[str]:
    workspace, repository, notes = run.workspace, run.workspace.repository, []
    if run.options.pull_requests:
        from ralph_loop.backlog.github import remote

        repository.validate("")
        if branch not in ("", target := repository.branch()):
            notes.append(f"branchName is not used with --pr. Pull requests go to {target}.")
        return remote.prepare(repository) + notes
    repository.validate(branch)
    if not run.options.parallel:
        workspace.classify_uncommitted()
    elif any(path not in workspace.bookkeeping for path in repository.changes()[0]):
        notes.append("Tasks start from your last commit, and do not see your uncommitted changes.")
    repository.enter(branch)
    if archive := workspace.archive_if_new(branch):
        notes.append(f"The last branch's files were archived in {archive}")
    return notes
