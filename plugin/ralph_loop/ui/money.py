"""Words for where the money went."""

from ralph_loop.core.spending import Share
from ralph_loop.core.state import ToolCalls, Usage
from ralph_loop.core.text import headline
from ralph_loop.runtime import costs

HEADINGS = ["Role", "Agent", "Input", "Cached", "Output", "Tokens", "Cost"]


def rows(shares: list[Share]) -> list[list[str]]:
    """Returns a row under HEADINGS for each share."""
    return [
        [
            role(each),
            payer(each) or "-",
            *(_kinds(each.usage) or ["-"] * 3),
            f"{'~' * each.usage.estimated}{each.usage.tokens:,}",
            costs.cost(each.usage, short=True) if each.has_cost else "unknown",
        ]
        for each in shares
    ]


def footnote(shares: list[Share]) -> str:
    notes = {
        "A cost with ~ is an estimate at list prices.": any(x.usage.cost_estimated for x in shares),
        "Tokens with ~ are only the prompts and replies.": any(x.usage.estimated for x in shares),
    }
    return " ".join(note for note, applies in notes.items() if applies)


def line(share: Share) -> str:
    usage, who = share.usage, payer(share)
    kinds = _kinds(usage)
    split = ": {} input, {} cached, {} output".format(*kinds) if kinds else ""
    return f"The {role(share)}{who and f' ({who})'} spent {costs.usage(usage)}{split}"


def tool_lines(tools: ToolCalls) -> str:
    more = tools.total - len(tools.first)
    return "\n".join([*(headline(x, 120) for x in tools.first), *[f"and {more} more"] * bool(more)])


def role(share: Share) -> str:
    return "oracle" if share.oracle else "worker"


def payer(share: Share) -> str:
    return ", ".join(filter(None, [share.agent, headline(share.usage.model)]))


def _kinds(usage: Usage) -> list[str]:
    counts = [usage.input, usage.cached, usage.output]
    return [f"{count:,}" for count in counts] if any(counts) else []
