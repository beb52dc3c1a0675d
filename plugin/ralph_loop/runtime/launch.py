"""Starts and resumes loops. Whatever can be refused is refused before anything is recorded."""

import os
import shutil
from collections.abc import Callable
from typing import Any, NamedTuple

from ralph_loop import plugins
from ralph_loop.config import layers
from ralph_loop.core.errors import Refusal
from ralph_loop.core.events import Resumed, Started
from ralph_loop.core.settings import Settings
from ralph_loop.core.state import HEADLESS, ORACLE, Loop, Owner
from ralph_loop.core.text import listing
from ralph_loop.core.transitions import Step
from ralph_loop.git.project import find_for_loop
from ralph_loop.runtime import liveness, notices
from ralph_loop.runtime.engine import snapshot_of
from ralph_loop.store import records
from ralph_loop.store.record import Record
from ralph_loop.system import files
from ralph_loop.verify import detect, protect, watch
from ralph_loop.verify.work import Work


class Launch(NamedTuple):
    record: Record
    step: Step  # taken and recorded; an engine must carry out its effects
    warnings: list[str]


class Validated(NamedTuple):
    settings: Settings
    has_oracle: bool = True
    warnings: tuple[str, ...] = ()


class DriverContext(NamedTuple):
    """Where a loop is about to run."""

    owner: Owner
    last_turn: str  # the newest reply that is already there
    validate: Callable[
        [Settings, str], Validated
    ]  # given the project, refuses what cannot be done there


class ResolvedConfig(NamedTuple):
    """What is settled before a loop starts. A backlog's loops all share it."""

    project: str
    settings: Settings
    verifiers: tuple[str, ...]
    has_oracle: bool
    warnings: list[str]


def start(
    folder: str, task: str, options: dict[str, object], seat: DriverContext, interval: float = 0
) -> Launch:
    agreed = terms(find_for_loop(folder), options, seat, _kind(seat, interval))
    return begin(agreed, task, seat, interval=interval)


def terms(
    project: str,
    options: dict[str, object],
    seat: DriverContext,
    kind: layers.LoopKind,
    from_task_file: dict[str, object] | None = None,
) -> ResolvedConfig:
    settings, warnings = layers.for_start(project, options, kind, from_task_file)
    settings, has_oracle, remarks = seat.validate(_settled(settings, project), project)
    verifiers = () if kind is layers.AT_INTERVALS else _verifiers(settings)
    warnings += [*remarks, *_neighbours(project)]
    if not settings.check and kind is not layers.AT_INTERVALS:
        warnings.append(detect.advice(project))
    return ResolvedConfig(project, settings, verifiers, has_oracle, warnings)


def begin(agreed: ResolvedConfig, task: str, seat: DriverContext, **traits: Any) -> Launch:
    """`traits` are further fields of the loop."""
    project, settings, verifiers, has_oracle, warnings = agreed
    record = records.create(project)
    try:
        loop = Loop(record.id, project, task, settings, verifiers, seat.owner)
        loop = loop._replace(has_oracle=has_oracle, last_turn=seat.last_turn, **traits)
        snapshot = snapshot_of(record, loop)
        snapshot.take()
        watch.begin(snapshot, settings)
        if settings.protect:
            warnings = warnings + protect.unmatched(settings.protect, watch.Watch(snapshot))
        loop = loop._replace(start_tree=snapshot.fingerprint())
        _link(record, seat.owner)
        return Launch(record, record.begin(loop, Started()), warnings)
    except BaseException:
        shutil.rmtree(record.folder, ignore_errors=True)
        raise


def resume(
    record: Record,
    options: dict[str, object],
    seat: DriverContext,
    adjust: Callable[[Settings], Settings] = lambda settings: settings,
) -> Launch:
    loop = liveness.settled(record)
    if not loop.resumable:
        advice = "Cancel it first, or let it run." if loop.running else "Start a new one."
        raise Refusal(f"Loop {loop.id} is {loop.status}, so there is nothing to resume. {advice}")
    if not os.path.isdir(loop.folder):
        raise Refusal(f"Loop {loop.id} ran in {loop.folder}, which is gone. Put it back first.")
    settings = layers.for_resume(loop.settings, options, _kind(seat, loop.interval))
    settings, has_oracle, remarks = seat.validate(_settled(settings, loop.project), loop.project)
    settings = adjust(settings)
    if raised := notices.raised_limit(loop._replace(settings=settings)):
        raise Refusal(f"Loop {loop.id} is at its limit. Raise it: add {raised}")
    snapshot = snapshot_of(record, loop)
    if settings.protect != loop.settings.protect and (
        new := watch.not_followed(snapshot, settings.protect)
    ):
        raise Refusal(
            f"git ignores {listing(new)}, so there is no copy from the start to protect. "
            "Start a new loop with that --protect."
        )
    verifiers = () if loop.interval else _verifiers(settings)
    verifiers = in_order([*verifiers, *{Work.name}.intersection(loop.verifiers)])
    warnings = [*remarks, *([] if loop.task_id else _neighbours(loop.project))]
    tree = snapshot.fingerprint()
    _link(record, seat.owner)
    step = record.apply(
        Resumed(loop.ticket, seat.owner, settings, verifiers, tree, seat.last_turn, has_oracle)
    )
    if not step[1]:
        raise Refusal(f"Loop {loop.id} was taken up elsewhere just now. {notices.reason(step[0])}")
    files.remove_if_exists(record.change_file)
    return Launch(record, step, warnings)


def _settled(settings: Settings, project: str) -> Settings:
    return settings._replace(
        check=detect.settle(settings.check, project),
        protect=protect.settle(settings.protect, project),
    )


def _kind(seat: DriverContext, interval: float) -> layers.LoopKind:
    if seat.owner.host != HEADLESS:
        return layers.IN_HOST
    return layers.AT_INTERVALS if interval else layers.HEADLESS


def _link(record: Record, owner: Owner) -> None:
    if owner.host != HEADLESS:
        records.link(owner.host, owner.conversation, record)


def _verifiers(settings: Settings) -> tuple[str, ...]:
    return in_order([name for name, each in plugins.verifiers().items() if each.applies(settings)])


def in_order(names: list[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: name == ORACLE))  # the costly one goes last


def _neighbours(project: str) -> list[str]:
    loops, _ = records.list_loops(project)
    live = [loop.id for _, loop in loops if liveness.is_live(loop) and not loop.worktree]
    if not live:
        return []
    return [
        f"Another loop ({', '.join(live)}) is changing the same files. "
        "A separate git worktree would keep them apart."
    ]
