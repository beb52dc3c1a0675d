"""Makes the decisions and checks that come before a run changes anything."""

import shutil
from functools import partial

from ralph_loop.backlog import local_files, runner_field
from ralph_loop.backlog.context import RunContext
from ralph_loop.backlog.sources import Backlog
from ralph_loop.backlog.task_file import GITHUB, TaskFile
from ralph_loop.backlog.workspace import AUDITS
from ralph_loop.config import layers
from ralph_loop.core.backlog import RunOptions, Task
from ralph_loop.core.errors import Refusal
from ralph_loop.core.state import Stage
from ralph_loop.core.text import listing
from ralph_loop.git import copier
from ralph_loop.runtime import headless, launch
from ralph_loop.store import records
from ralph_loop.store.journal import Journal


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


def prepare_copies(run: RunContext) -> list[str]:
    """Refuses a repository in mid-merge, and finds the local files that are too large to copy."""
    repository, journal = run.workspace.repository, run.workspace.journal
    in_place = any(not attempt.worktree.folder for attempt in journal.entries.attempts)
    repository.require_settled(journal.last_heartbeat if in_place else 0)  # It may be the agent's.
    apart, room = bool(run.options.parallel) and not in_place, copier.room_in(journal.folder)
    room = min(room, shutil.disk_usage(journal.folder).free // (1 + (run.options.parallel or 1)))
    names = local_files.entries(repository.uncommitted())
    run.slots.left_out = local_files.too_large(repository.root, names, room, with_installed=apart)
    if not run.slots.left_out:
        return []
    what = "Worktrees lack" if apart else "There is no backup of"
    return [f"{what} {listing(run.slots.left_out)}: a copy takes at most {copier.limits(room)}."]


def prepare(run: RunContext, found: Backlog, only: str | None) -> list[str]:
    """Gives `run` its target, audits and final options. Returns what the user should be told."""
    workspace, options, notes = run.workspace, run.options, list(found.notes)
    if not (found.tasks or workspace.journal.entries.attempts):
        raise Refusal(" ".join(notes) or "There is no task.")
    run.audits = workspace.audits() if Stage.AUDIT in options.stages else []
    if Stage.AUDIT in options.stages and not run.audits:
        options = options._replace(stages=tuple(s for s in options.stages if s is not Stage.AUDIT))
        notes.append(f"The audit stage is skipped: there is no prompt file in {AUDITS}.")
    run.options = options = _match_unfinished(workspace.journal, options, workspace.task_file, only)
    run.earlier_loops = _earlier_loops(run.config.project)
    if left := workspace.journal.entries.attempts:
        run.target = left[0].target
    else:
        notes += _enter_target(run, found.branch)
        run.target = workspace.repository.branch()
    return notes


def _earlier_loops(project: str) -> dict[str, str]:
    """Finds each task's last loop, unless that is done or cancelled."""
    loops = (loop for _, loop in reversed(records.list_loops(project)[0]) if loop.backlog.run)
    latest = {loop.task.partition("\n")[0]: loop for loop in loops}
    return {key: loop.id for key, loop in latest.items() if not loop.final}


def _match_unfinished(
    journal: Journal, options: RunOptions, task_file: TaskFile, only: str | None
) -> RunOptions:
    """Makes sure that unfinished tasks are finished the way that they began."""
    before = journal.entries.run_options
    for left in journal.entries.attempts:
        other_task = left.file != task_file.path or only not in (None, left.task.key)
        in_worktree = bool(left.worktree.folder)
        other_place = not options.parallel if in_worktree else options.parallel > 1
        if other_task or options.stages != before.stages or other_place:
            began = "" if other_task else ", and began with other options"
            raise Refusal(
                f"{left.task.id} of {left.file} is unfinished{began}. "
                "Go on with `ralph-loop resume`, or drop it with `ralph-loop cancel`."
            )
        if in_worktree:
            latest = options if options.setup else before
            setup, setup_in = latest.setup, latest.setup_subfolder
            options = options._replace(setup=setup, setup_subfolder=setup_in)
        else:
            options = options._replace(parallel=0, setup="")
    return options


def _enter_target(run: RunContext, branch: str) -> list[str]:
    workspace, repository, notes = run.workspace, run.workspace.repository, []
    if run.options.pull_requests:
        from ralph_loop.backlog.github import remote

        repository.validate("")
        if branch not in ("", target := repository.branch()):
            notes.append(f"branchName is not used with --pr. Pull requests go to {target}.")
        return remote.prepare(repository, Stage.MERGE in run.options.stages) + notes
    repository.validate(branch)
    if not run.options.parallel:
        workspace.classify_uncommitted()
    repository.enter(branch)
    if run.options.parallel:
        notes += filter(None, [workspace.commit_scaffold()])
        if set(repository.uncommitted().tracked).difference(workspace.bookkeeping):
            notes.append("Tasks start from your last commit, without your uncommitted changes.")
    if archive := workspace.archive_if_new(branch):
        notes.append(f"The last branch's files were archived in {archive}")
    return notes
