"""Checks options' values, whether typed or from a file."""

import difflib
import re
from functools import cache
from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, Field, StringConstraints, TypeAdapter

from ralph_loop.config.config_file import KEYWORDS
from ralph_loop.config.options import EXCLUSIVE, MAX_PARALLEL, OPTIONS, Kind, flag
from ralph_loop.core import promise
from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import Sandbox, Strategy
from ralph_loop.core.state import Stage
from ralph_loop.core.text import headline, seconds

_MAX_COUNT = 10**15


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError
    return value


def _promise(text: str) -> str:
    text = " ".join(text.split())
    readable = promise.read(f"<promise>{text}</promise>", text, promise.BLOCKED).yes
    if not readable or text.upper().partition(":")[0].strip() == promise.BLOCKED:
        raise ValueError
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _stages(value: object) -> list[str]:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    words = re.findall(r"[^\s,]+", text.lower())
    return [stage for word in words for stage in (Stage if word == "all" else [word])]


_ANY_CASE = BeforeValidator(lambda text: str(text).strip().lower())
_Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00]+$")]
_TYPES: dict[Kind, Any] = {
    Kind.SWITCH: bool,
    Kind.COUNT: Annotated[int, Field(ge=1, le=_MAX_COUNT), BeforeValidator(_reject_bool)],
    Kind.COUNT_OR_OFF: Annotated[int, Field(ge=0, le=_MAX_COUNT), BeforeValidator(_reject_bool)],
    Kind.DURATION: Annotated[float, Field(le=365 * 86400), BeforeValidator(seconds)],
    Kind.DOLLARS: Annotated[
        float, Field(gt=0, allow_inf_nan=False), BeforeValidator(lambda usd: str(usd).lstrip("$"))
    ],
    Kind.NUMBER: Annotated[
        float, Field(allow_inf_nan=False, gt=-1e150, lt=1e150), BeforeValidator(_reject_bool)
    ],
    Kind.NAME: Annotated[
        str, StringConstraints(strip_whitespace=True, pattern=r"^[^-\x00][^\x00]*$")
    ],
    Kind.FALLBACK: _Text,
    Kind.GLOB: _Text,
    Kind.TEXT: Annotated[_Text, Field(coerce_numbers_to_str=True)],
    Kind.SLOTS: Annotated[int, Field(ge=1, le=MAX_PARALLEL), BeforeValidator(_reject_bool)],
    Kind.STAGES: Annotated[tuple[Stage, ...], BeforeValidator(_stages)],
    Kind.ARGUMENT: Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")],
    Kind.COMMAND: _Text,
    Kind.PROMISE: Annotated[
        str,
        StringConstraints(max_length=100, pattern=r"^[^<>]+$"),
        pydantic.AfterValidator(_promise),
    ],
    Kind.STRATEGY: Annotated[Strategy, _ANY_CASE],
    Kind.SANDBOX: Annotated[Sandbox, _ANY_CASE],
}
_Words = list[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]]


def checked(values: dict[str, object], path: str | None = None) -> dict[str, Any]:
    """Returns `values` in their proper types. They come from the file at `path`, or were typed."""
    options = {}
    for name, value in values.items():
        label = f"{path}: {name}" if path else flag(name)
        if name == KEYWORDS:
            _check(TypeAdapter(_Words), value, label, 'a list of words, such as ["ulw"] or []')
        elif (name, value) == ("setup", ""):  # This turns off a config file's setup command.
            options[name] = value
        elif name not in OPTIONS:
            closest = difflib.get_close_matches(name, [*OPTIONS, KEYWORDS], n=1)
            hint = f"Did you mean {closest[0]}?" if closest else "Remove it."
            raise Refusal(f"{label} is not an option. {hint}")
        else:
            option = OPTIONS[name]
            adapter = _adapter(option.kind, option.repeats)
            options[name] = _check(adapter, value, label, option.kind.description)
    for one, other in EXCLUSIVE:
        if one in options and other in options:
            if path:
                raise Refusal(f"{path} sets both {one} and {other}. Keep one.")
            raise Refusal(f"Both {flag(one)} and {flag(other)} are given. Keep one.")
        if one in options or other in options:
            options = {one: None, other: None} | options
    return options


@cache
def _adapter(kind: Kind, repeats: bool) -> TypeAdapter[Any]:
    one = _TYPES[kind]
    many = Annotated[tuple[one, ...], BeforeValidator(_listed)]  # type: ignore[valid-type]
    return TypeAdapter(many if repeats else one)


def _check(adapter: TypeAdapter[Any], value: object, label: str, wanted: str) -> Any:
    try:
        return adapter.validate_python(value)
    except pydantic.ValidationError:
        raise Refusal(f"{label} takes {wanted}, not {headline(repr(value))}.") from None
