"""Merges options. Typed ones override the project's file, which overrides the user's."""

from collections.abc import Collection
from typing import Any, NamedTuple

from ralph_loop.config import config_file, trust
from ralph_loop.config.options import (
    FOR_METRIC,
    OPTIONS,
    ULTRAWORK_ITERATIONS,
    Scope,
    flag,
    names_in,
)
from ralph_loop.config.values import checked
from ralph_loop.core.backlog import RunOptions, stages_for
from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import NO_ORACLE, Settings, Strategy
from ralph_loop.system import paths


class LoopKind(NamedTuple):
    """A kind of loop: its defaults, and the options that apply to it."""

    defaults: Settings
    options: frozenset[str]
    wrong_option: str  # This is the error message for any other option.


IN_HOST = LoopKind(
    Settings(),
    names_in(Scope.ANYWHERE),
    "is for loops run from a terminal. Leave it out, or, if it is part of the task, "
    "put the whole task in quotes.",
)
HEADLESS = LoopKind(
    Settings(strategy=Strategy.RESET),
    names_in(Scope.ANYWHERE, Scope.TERMINAL),
    "is an option of `ralph-loop tasks`. Leave it out.",
)
BACKLOG = LoopKind(
    HEADLESS.defaults._replace(max_iterations=10),
    HEADLESS.options - FOR_METRIC,
    "does not apply to the tasks of a backlog. Leave it out, or use `run`.",
)
AT_INTERVALS = LoopKind(
    Settings(strategy=Strategy.RESET, max_iterations=0, stall_limit=0),
    HEADLESS.options - IN_HOST.options
    | {"max_iterations", "max_time", "max_tokens", "max_cost", "notify"}
    | {"strategy", "context_limit", "retries", "retry_delay", "sandbox"},
    "is about finishing a task, and `every` only repeats a prompt. Leave it out, or use `run`.",
)


class Layered(NamedTuple):
    values: dict[str, Any]
    warnings: list[str]
    origins: dict[str, str]  # An option from a project's file maps to that file's subfolder.


def for_start(
    project: str,
    typed: dict[str, object],
    kind: LoopKind = IN_HOST,
    from_task_file: dict[str, object] | None = None,
    subfolder: str = "",
) -> tuple[Settings, list[str], str]:
    """Returns a new loop's settings, warnings about them, and the subfolder of its checks."""
    # A cap in a file is meant for tasks. A prompt at intervals has none unless one is typed.
    wanted = kind.options - {"max_iterations"} if kind is AT_INTERVALS else kind.options
    typed = _check_typed(typed, kind)
    values, warnings, origins = layered(project, subfolder, typed, wanted, from_task_file)
    if values.get("ultrawork") and kind is not BACKLOG:
        values.setdefault("max_iterations", ULTRAWORK_ITERATIONS)
    settings = kind.defaults._replace(**values)
    metric_in = origins.get("minimize" if settings.minimize else "maximize", subfolder)
    return (
        _with_metric_checked(settings, typed)._replace(metric_subfolder=metric_in),
        warnings,
        origins.get("check", subfolder),
    )


def for_run(
    project: str, subfolder: str, typed: dict[str, object], from_github: bool, runs: bool
) -> RunOptions:
    """Returns the options of a whole backlog run. A mere listing needs no approval."""
    values, _, origins = Layered(checked(typed), [], {})
    if runs or from_github:
        wanted = names_in(Scope.BACKLOG) if runs else {"label"}
        values, _, origins = layered(project, subfolder, values, wanted)
    pull_requests, setup = values.get("pr", False), values.get("setup", "")
    if typed.get("no_merge") and not pull_requests:
        raise Refusal("--no-merge leaves pull requests open, and there are none without --pr.")
    if typed.get("label") and not from_github:
        raise Refusal("--label picks issues. Write: ralph-loop tasks github --label L")
    apart = [flag(name) for name in ("parallel", "setup", "pr") if typed.get(name)]
    in_place = values.get("in_place") and not apart
    if typed.get("in_place") and (apart or pull_requests):
        raise Refusal(f"{[*apart, '--pr'][0]} needs worktrees. Leave out either it or --in-place.")
    in_place = in_place and not pull_requests
    stages = stages_for(values.get("stages", ()), pull_requests, merge=not values.get("no_merge"))
    return RunOptions(
        only=values.get("only"),
        max_turns=values.get("max_turns", 0),
        parallel=0 if in_place else values.get("parallel", 1),
        setup="" if in_place else setup,
        stages=stages,
        labels=values.get("label", ()) if from_github else (),
        subfolder=subfolder,
        setup_subfolder=origins.get("setup", subfolder),
    )


def layered(
    project: str,
    subfolder: str,
    typed: dict[str, Any],
    wanted: Collection[str],
    from_task_file: dict[str, object] | None = None,
) -> Layered:
    """Adds the `wanted` options from the config files to those typed. The nearest file wins."""
    user_file, withheld = paths.user_config(), []
    allowed: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for folder in paths.subfolders_down_to(subfolder):
        shared = config_file.read(path := paths.project_config(paths.below(project, folder)))
        withheld += [name for name in shared if name in OPTIONS and OPTIONS[name].user_only]
        allowed |= checked({name: shared[name] for name in shared if name not in withheld}, path)
        origins |= {name: folder for name in shared if name not in typed}
    allowed |= checked(from_task_file or {}, "The task file's runner")
    stored = checked(config_file.read(user_file), user_file) | allowed
    in_force = {name: stored[name] for name in stored if name in wanted and name not in typed}
    trust.require(project, trust.commands_in({k: v for k, v in in_force.items() if k in allowed}))
    warnings = [
        f"{name} is never read from a project's file. Type {flag(name)} if you want it."
        for name in withheld
    ]
    in_force = _drop_other_metrics_target(in_force, stored, typed)
    return Layered(_drop_other_agents_options(in_force, stored, typed) | typed, warnings, origins)


def for_resume(settings: Settings, typed: dict[str, object], kind: LoopKind) -> Settings:
    """Applies typed options to a loop's own. No file is read: the agent may have edited it."""
    values = _check_typed(typed, kind)
    earlier = settings._replace(json=False, detach=False)._asdict()
    earlier = _drop_other_metrics_target(earlier, earlier, values)
    settings = Settings(**_drop_other_agents_options(earlier, earlier, values) | values)
    return _with_metric_checked(settings, values)


def _with_metric_checked(settings: Settings, typed: dict[str, Any]) -> Settings:
    if "target" in typed and not settings.metric:
        raise Refusal(
            "--target is a score, and nothing measures one. Add --minimize or --maximize."
        )
    return settings if settings.metric else settings._replace(target=None)


def _drop_other_metrics_target(
    values: dict[str, Any], stored: dict[str, Any], typed: dict[str, Any]
) -> dict[str, Any]:
    """A target means nothing for a metric that is typed in place of its own."""
    old, new = ([each.get(name) for name in ("minimize", "maximize")] for each in (stored, typed))
    replaced = any(old) and any(new) and old != new
    return {name: values[name] for name in values if not (replaced and name == "target")}


def _drop_other_agents_options(
    values: dict[str, Any], stored: dict[str, Any], typed: dict[str, Any]
) -> dict[str, Any]:
    """Drops a model or an argument that was set for another agent than the one typed."""
    dropped: list[str] = []
    for role, names in {"agent": ["model", "agent_arg"], "oracle": ["oracle_model"]}.items():
        was_set = stored.get(role) or stored.get(f"{role}_command")
        if role in typed and was_set and typed[role] != stored.get(role):
            dropped += names
    return {name: value for name, value in values.items() if name not in dropped}


def _check_typed(typed: dict[str, object], kind: LoopKind) -> dict[str, Any]:
    for name in typed.keys() & OPTIONS.keys() - kind.options:
        raise Refusal(f"{flag(name)} {kind.wrong_option}")
    values = checked(typed)
    if (values.get("oracle") or "").lower() == NO_ORACLE:
        values.setdefault("ultrawork", False)
    elif any(OPTIONS[name].implies_ultrawork for name in typed.keys() & OPTIONS.keys()):
        values.setdefault("ultrawork", True)
    return values
