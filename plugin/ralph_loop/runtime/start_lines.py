"""The lines in which a loop that starts or resumes shows its settings."""

from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import shown
from ralph_loop.core.state import HEADLESS
from ralph_loop.core.text import counted, duration
from ralph_loop.runtime import costs, sandbox


def describe(loop: Loop) -> list[str]:
    """Describes the limits, and the commands that will run."""
    settings = loop.settings
    limits = {
        f"every {duration(loop.interval)}": loop.interval,
        f"up to {counted(settings.max_iterations, 'iteration')}": settings.max_iterations,
        duration(settings.max_time): settings.max_time,
        f"{settings.max_tokens:,} tokens": settings.max_tokens,
        costs.dollars(settings.max_cost): settings.max_cost,
        f"stall limit {settings.stall_limit}": settings.stall_limit,
        f"strategy {settings.strategy}": True,
    }
    words = [settings.agent_command or settings.agent, settings.model, *settings.agent_arg]
    agent = " ".join(filter(None, words))
    if settings.yolo and not settings.agent_command:
        agent += ", skipping its permission checks"
    oracle = settings.oracle_command or settings.oracle or "the same agent, read-only"
    oracle += f", model {settings.oracle_model}" if settings.oracle_model else ""
    if settings.metric:
        oracle += "; asked about each gain"
    elif settings.ultrawork:
        oracle += f", up to {settings.max_rejections} rejections"
    else:
        oracle += "; asked only if the checks leave it open"
    elsewhere = f" (in {loop.check_subfolder or 'the project root'})"
    elsewhere = "" if loop.check_subfolder == loop.subfolder else elsewhere
    facts = [
        ("Agent", loop.owner.host == HEADLESS and agent),
        ("Fallback", loop.owner.host == HEADLESS and ", ".join(settings.fallback)),
        ("Folder", loop.subfolder),
        ("Stages", ", ".join(loop.backlog.stages)),
        ("Notify", settings.notify),
        *(("Check", check + elsewhere) for check in settings.check),
        *(
            ("Tests", f"{each}, offline in a copy; none may start to fail")
            for each in settings.found_tests
        ),
        ("Maximize" if settings.maximize else "Minimize", settings.metric),
        ("Target", settings.target is not None and shown(settings.target)),
        ("Sandbox", sandbox.describe(loop)),
        ("Protected", ", ".join(settings.protect)),
        ("Oracle", loop.has_oracle and settings.may_ask_oracle and oracle),
    ]
    first = ", ".join(text for text, applies in limits.items() if applies).capitalize() + "."
    return [first, *(f"{name}: {value}" for name, value in facts if value)]
