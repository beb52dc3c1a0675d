"""Sanitizes values from another program's JSON before they are stored. A bad one is empty."""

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


def claude_tokens(usage: object) -> int:
    kinds = ("input", "cache_creation_input", "cache_read_input", "output")
    return count(*(usage.get(f"{kind}_tokens") for kind in kinds)) if isinstance(usage, dict) else 0
