"""Builds the JSON views of a loop."""

from datetime import UTC, datetime

from ralph_loop.core.loop import Loop
from ralph_loop.core.spending import Share
from ralph_loop.runtime import costs, evidence, lost_edits, notices, scoreboard, switching


def brief(loop: Loop) -> dict[str, object]:
    spent = costs.priced(loop).spent
    return {
        "id": loop.id,
        "status": loop.status,
        "iteration": loop.iteration,
        "max_iterations": loop.settings.max_iterations or None,
        "task_id": loop.backlog.id or None,
        "stage": loop.stage,
        "ending": loop.ending,
        "reason": notices.reason(loop),
        "waiting_for": loop.waiting_for,
        "waiting_until": _end_of_wait(loop),
        "fallback": {
            "worker": loop.fallback.worker and switching.name(loop.fallback.worker),
            "oracle": loop.fallback.oracle and switching.name(loop.fallback.oracle),
        },
        "seconds": round(loop.spent.seconds, 1),
        "tokens": loop.spent.usage.tokens,
        "tokens_estimated": loop.spent.usage.estimated,
        "cost": round(spent.whole_cost, 6) or None,
        "cost_estimated": spent.total.cost_estimated,
        "score": scoreboard.as_json(loop),
        "evidence": None if loop.running else evidence.as_json(loop),
    }


def full(loop: Loop) -> dict[str, object]:
    return brief(loop) | {
        "task": loop.task,
        "said": [note.text for note in loop.dialogue.notes if note.said],
        "usage": [*map(_share, costs.priced(loop).spent.by_payer)],
        "denied": list(loop.denied),
        "lost_edits": [] if loop.running else lost_edits.listed(loop),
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
        "next_run": _end_of_wait(loop),
        "interval_seconds": round(loop.interval),
        "prompt": loop.task,
        "status": "running" if loop.running else "stopped",
        "reason": notices.reason(loop),
    }


def _share(share: Share) -> dict[str, object]:
    usage = share.usage
    return {
        "role": "oracle" if share.oracle else "worker",
        "agent": share.agent or None,
        "model": usage.model or None,
        "tokens": usage.tokens,
        "input": usage.input,
        "cached": usage.cached,
        "output": usage.output,
        "cost": round(usage.cost, 6) if share.has_cost else None,
        "cost_estimated": usage.cost_estimated,
    }


def _end_of_wait(loop: Loop) -> str | None:
    return moment(loop.waiting.until.wall) if loop.waiting else None


def moment(seconds: float) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None
