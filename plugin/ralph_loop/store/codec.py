"""Turns the core's values into JSON, and back with every field checked."""

from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from ralph_loop.core.variant import Variant

_Reader = Callable[[Any, str], Any]


class UnknownField(ValueError):
    pass


def encode(value: object) -> Any:
    if isinstance(value, Variant):
        return {name: encode(item) for name, item in vars(value).items()}
    if not isinstance(value, tuple):
        return value
    if fields := getattr(value, "_fields", None):
        return {name: encode(item) for name, item in zip(fields, value, strict=True)}
    return [encode(item) for item in value]


def decode(kind: Any, value: Any, where: str) -> Any:
    """Returns `value` as the annotated type `kind`. A missing field takes its default.

    Anything else that does not fit raises a ValueError that names the field `where`.
    """
    return value if type(value) is kind else _reader(kind)(value, where)


@cache
def _reader(kind: Any) -> _Reader:
    """Builds the reader once for each type, because a listing reads thousands of records."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda value, where: value
    if origin is UnionType and NoneType in arguments:
        return lambda value, where: None if value is None else decode(arguments[0], value, where)
    if origin is tuple:
        return _typed(list, lambda items, at: tuple([decode(arguments[0], x, at) for x in items]))
    if origin is dict:
        return _typed(dict, lambda d, at: {key: decode(arguments[1], d[key], at) for key in d})
    if hasattr(kind, "_fields"):
        return _typed(dict, _fields_reader(kind))
    if issubclass(kind, Enum):
        return lambda value, where: kind(value)
    return _typed(int if kind is float else kind, lambda value, where: value)


def _fields_reader(kind: Any) -> _Reader:
    fields = [(name, each, _reader(each)) for name, each in kind.__annotations__.items()]

    def read(stored: dict[str, Any], where: str) -> Any:
        values = {
            name: value if type(value := stored[name]) is each else reader(value, f"{where}.{name}")
            for name, each, reader in fields
            if name in stored
        }
        if len(values) < len(stored):
            raise UnknownField(f"{where}.{next(name for name in stored if name not in values)}")
        if len(values) < len(fields):
            for name in kind._fields:
                if name not in values and name not in kind._field_defaults:
                    raise ValueError(f"{where} lacks {name}")
        return kind(**values)

    return read


def _typed(stored_as: type, read: _Reader) -> _Reader:
    def checked(value: Any, where: str) -> Any:
        if type(value) is not stored_as:
            raise ValueError(f"{where} has the wrong type")
        return read(value, where)

    return checked
