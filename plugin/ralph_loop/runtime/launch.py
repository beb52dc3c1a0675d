"""Starts and resumes loops. Whatever can be refused is refused before anything is recorded."""

import os
import shutil
from collections.abc import Callable
from typing import NamedTuple

from ralph_loop.config import layers
from ralph_loop.core import claims
from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import Resumed, Started
from ralph_loop.core.loop import BacklogTask, Dialogue, Loop, Progress
from ralph_loop.core.scores import Scores
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import HEADLESS, ORACLE, Fallback, Outage, Owner, Phase
from ralph_loop.core.text import clip, listing
from ralph_loop.core.transitions import Step
from ralph_loop.git import project as projects
from ralph_loop.runtime import costs, endings, liveness, lost_edits, notices, sandbox
from ralph_loop.runtime.resumed_scores import resumed_scores
from ralph_loop.store import records
from ralph_loop.store.file_history import Author, FileHistory
from ralph_loop.store.record import Record
from ralph_loop.store.start_files import StartFiles
from ralph_loop.system import files, paths
from ralph_loop.verify import all_verifiers, commands, detect, protect, watch

KEYWORD_CHARS = 600


class Launch(NamedTuple):
    record: Record
    step: Step  # It is recorded already, and an engine must carry out its effects.
    warnings: list[str]


class Validated(NamedTuple):
    settings: Settings
    has_oracle: bool = True
    warnings: tuple[str, ...] = ()


class DriverContext(NamedTuple):
    """Describes the driver that is about to run a loop."""

    owner: Owner
    last_turn: str  # This is the newest reply that the conversation holds already.
    validate: Callable[[Settings, str], Validated]  # It refuses what this driver cannot do.


class ResolvedConfig(NamedTuple):
    """Holds what is decided before a loop starts. All loops of a backlog run share it."""

    project: str
    subfolder: str
    check_subfolder: str
    settings: Settings
    verifiers: tuple[str, ...]
    has_oracle: bool
    warnings: list[str]


def start(
    folder: str,
    task: str,
    options: dict[str, object],
    context: DriverContext,
    interval: float = 0,
    with_keyword: str = "",
) -> Launch:
    """`with_keyword` is the whole prompt, if a keyword in it is what starts the loop."""
    dialogue = Dialogue(context.last_turn, with_keyword=clip(with_keyword, KEYWORD_CHARS))
    config = prepare(folder, options, context, interval)
    return begin(config, task, context, interval, dialogue=dialogue)


def prepare(
    folder: str, options: dict[str, object], context: DriverContext, interval: float = 0
) -> ResolvedConfig:
    project = projects.find_for_loop(folder)
    subfolder = projects.subfolder(project, folder)
    return resolve(project, subfolder, options, context, _kind(context, interval))


def resolve(
    project: str,
    subfolder: str,
    options: dict[str, object],
    context: DriverContext,
    kind: layers.LoopKind,
    from_task_file: dict[str, object] | None = None,
) -> ResolvedConfig:
    settings, warnings, checks_in = layers.for_start(
        project, options, kind, from_task_file, subfolder
    )
    folder = paths.below(project, subfolder)
    settings = sandbox.settle(settings, options, kind is layers.IN_HOST)
    if not settings.check and kind is not layers.AT_INTERVALS:
        found, checks_in = detect.commands_for(project, subfolder), subfolder
        if found and settings.bubblewrap:
            settings = settings._replace(found_tests=tuple(found))
        else:
            warnings.append(commands.advice(found))
    settings, has_oracle, remarks = context.validate(
        _expanded(settings, project, checks_in), folder
    )
    verifiers = () if kind is layers.AT_INTERVALS else _verifiers(settings)
    warnings += [*remarks, *_other_loops_warning(project)]
    return ResolvedConfig(project, subfolder, checks_in, settings, verifiers, has_oracle, warnings)


def begin(
    config: ResolvedConfig,
    task: str,
    context: DriverContext,
    interval: float = 0,
    backlog: BacklogTask | None = None,
    dialogue: Dialogue | None = None,
    outages: tuple[Outage, ...] = (),
    prepare: Callable[[Loop, FileHistory], Loop] = lambda loop, history: loop,
) -> Launch:
    project, subfolder, check_subfolder, settings, verifiers, has_oracle, warnings = config
    record = records.create(project)
    try:
        loop = Loop(
            record.id, project, task, settings, verifiers, context.owner, Phase.BETWEEN_TURNS,
            iteration=0, ticket=0, has_oracle=has_oracle, interval=interval,
            dialogue=dialogue or Dialogue(context.last_turn), backlog=backlog or BacklogTask(),
            subfolder=subfolder, check_subfolder=check_subfolder,
            fallback=Fallback(outages=outages),
        )  # fmt: skip
        history = FileHistory(loop)
        history.begin()
        watch.begin(history, loop)
        StartFiles(loop).keep()
        lost_edits.note_commit(loop)
        if settings.protect:
            warnings = warnings + protect.unmatched(settings.protect, watch.Watch(history))
        start = history.fingerprint(history.start)
        loop = prepare(
            loop._replace(progress=Progress(start), scores=Scores(fingerprint=start)), history
        )
        _link(record, context.owner)
        return Launch(record, record.begin(loop, Started()), warnings)
    except BaseException:
        shutil.rmtree(record.folder, ignore_errors=True)
        raise


def revise(loop: Loop, options: dict[str, object], context: DriverContext) -> ResolvedConfig:
    """Applies typed options to a loop's own settings."""
    settings = layers.for_resume(loop.settings, options, _kind(context, loop.interval))
    settings = sandbox.settle(settings, options, context.owner.host != HEADLESS)
    if "check" in options or not settings.bubblewrap:
        settings = settings._replace(found_tests=())
    if {"minimize", "maximize"} & options.keys():
        settings = settings._replace(metric_subfolder=loop.subfolder)
    checks_in = loop.subfolder if "check" in options else loop.check_subfolder
    settings, has_oracle, remarks = context.validate(
        _expanded(settings, loop.project, checks_in), paths.below(loop.project, loop.subfolder)
    )
    return ResolvedConfig(
        loop.project, loop.subfolder, checks_in, settings, _verifiers(settings), has_oracle,
        list(remarks),
    )  # fmt: skip


def resume(
    record: Record,
    options: dict[str, object],
    context: DriverContext,
    adjust: Callable[[Settings], Settings] = lambda settings: settings,
) -> Launch:
    loop = liveness.pause_if_dead(record)
    if not loop.resumable:
        advice = (
            "Cancel it first, or let it run." if loop.running else "Start a new one, or reopen it."
        )
        raise Refusal(f"Loop {loop.id} is {loop.status}, so there is nothing to resume. {advice}")
    if not os.path.isdir(folder := paths.below(loop.root, loop.subfolder)):
        raise Refusal(f"Loop {loop.id} ran in {folder}, which is gone. Put it back first.")
    _, _, checks_in, settings, _, has_oracle, remarks = revise(loop, options, context)
    settings = adjust(settings)
    spent = costs.priced(loop).spent
    reopened = claims.reopened(loop, settings)._replace(settings=settings, spent=spent.excused())
    if raised := notices.raised_limit(reopened):
        raise Refusal(f"Loop {loop.id} is at its limit. Raise it: add {raised}")

    history = FileHistory(loop)
    protect_changed = settings.protect != loop.settings.protect
    if protect_changed and (new := watch.not_followed(history, settings.protect)):
        raise Refusal(
            f"git ignores {listing(new)}, so there is no copy from the start to protect. "
            "Start a new loop with that --protect."
        )
    verifiers = () if loop.interval else _verifiers(settings)
    warnings = [*remarks, *([] if loop.backlog.id else _other_loops_warning(loop.project))]
    if settings.max_cost and not all(each.has_cost for each in spent.priced):
        warnings.append("Some earlier calls have no price, and --max-cost leaves those out.")
    concluded = os.path.exists(record.change_file)
    warnings += [] if concluded else endings.leave_best(loop)
    (tree, fingerprint), (owner, last_turn, _) = history.take(), context
    last = history.last()
    if last.tree != tree:
        # After a kill, the changes are taken for those of the turn that it cut short.
        if (concluded and last.iteration) or loop.settings.metric or last.author is Author.UNDO:
            history.save(last.iteration, tree, Author.USER)
        else:
            history.save(loop.iteration, tree)
    _link(record, owner)
    event = Resumed(
        loop.ticket, owner, settings, verifiers, fingerprint, last_turn, has_oracle, checks_in,
        spent.rates, resumed_scores(loop, settings, history, tree, fingerprint),
    )  # fmt: skip
    step = record.apply(event)
    if not step[1]:
        raise Refusal(f"Loop {loop.id} was resumed elsewhere just now. {notices.reason(step[0])}")
    files.remove_if_exists(record.change_file)
    return Launch(record, step, warnings)


def _expanded(settings: Settings, project: str, checks_in: str) -> Settings:
    return settings._replace(
        check=commands.resolve(settings.check, project, checks_in),
        protect=protect.from_root(settings.protect, project),
    )


def _kind(context: DriverContext, interval: float) -> layers.LoopKind:
    if context.owner.host != HEADLESS:
        return layers.IN_HOST
    return layers.AT_INTERVALS if interval else layers.HEADLESS


def _link(record: Record, owner: Owner) -> None:
    if owner.host != HEADLESS:
        records.link(owner.host, owner.conversation, record)


def _verifiers(settings: Settings) -> tuple[str, ...]:
    names = [name for name, each in all_verifiers().items() if each.applies(settings)]
    return tuple(sorted(names, key=lambda name: name == ORACLE))


def _other_loops_warning(project: str) -> list[str]:
    loops, _ = records.list_loops(project)
    live = [loop.id for _, loop in loops if liveness.is_live(loop) and not loop.backlog.worktree]
    if not live:
        return []
    return [
        f"Another loop ({', '.join(live)}) is changing the same files. "
        "A separate git worktree would keep them apart."
    ]
