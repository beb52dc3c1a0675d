"""Sanitizes values from another program's JSON before they are stored. A bad one is empty."""

from ralph_loop.core.state import Usage

_MAX_AMOUNT = 10**15


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def amount(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return 0
    return value if 0 < value < _MAX_AMOUNT else 0


def count(*values: object) -> int:
    return sum(int(amount(value)) for value in values)


def tool_call(name: object, arguments: object) -> str:
    """Describes a tool call by the first of its arguments that is text."""
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    subject = next((value for value in values if isinstance(value, str)), "")
    return f"{name} {subject[:200]}".strip()


def usage(
    input: object,
    output: object,
    cached: object = 0,
    cache_writes: object = 0,
    model: object = "",
    cost: object = 0,
) -> Usage:
    """Builds a usage. `input` is the whole prompt, with what was read from or put in a cache."""
    prompt, reply = count(input), count(output)
    read = min(count(cached), prompt)
    return Usage(
        prompt + reply, amount(cost), input=prompt - read, cached=read, output=reply,
        cache_writes=min(count(cache_writes), prompt - read), model=text(model)[:200],
    )  # fmt: skip


def claude_usage(counts: object, model: object = "") -> Usage:
    if not isinstance(counts, dict):
        return Usage()
    kinds = ("input", "cache_read_input", "cache_creation_input", "output")
    plain, read, written, output = (counts.get(f"{kind}_tokens") for kind in kinds)
    return usage(count(plain, read, written), output, read, written, model)


def claude_tokens(counts: object) -> int:
    return claude_usage(counts).tokens
