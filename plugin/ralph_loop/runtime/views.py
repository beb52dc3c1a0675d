"""A loop as programs are shown it, in JSON."""

from datetime import UTC, datetime

from ralph_loop.core.state import Loop
from ralph_loop.runtime import notices


def brief(loop: Loop) -> dict[str, object]:
    return {
        "id": loop.id,
        "status": loop.status,
        "iteration": loop.iteration,
        "max_iterations": loop.settings.max_iterations or None,
        "task_id": loop.task_id or None,
        "stage": loop.stage,
        "ending": loop.ending,
        "reason": notices.reason(loop),
        "waiting_until": moment(loop.waiting_until),
        "seconds": round(loop.seconds, 1),
        "tokens": loop.spent.tokens,
        "tokens_estimated": loop.spent.estimated,
        "cost": round(loop.spent.cost, 6) or None,
    }


def full(loop: Loop) -> dict[str, object]:
    return brief(loop) | {
        "task": loop.task,
        "said": [note.text for note in loop.notes if note.said],
        "project": loop.project,
        "host": loop.owner.host,
        "conversation": loop.owner.conversation,
        "started": moment(loop.started),
    }


def run_at_interval(loop: Loop) -> dict[str, object]:
    return {
        "id": loop.id,
        "iteration": loop.iteration,
        "last_run": moment(loop.iteration_started),
        "next_run": moment(loop.waiting_until),
        "interval_seconds": round(loop.interval),
        "prompt": loop.task,
        "status": "running" if loop.running else "stopped",
        "reason": notices.reason(loop),
    }


def moment(seconds: float) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None
