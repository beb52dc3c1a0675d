"""The core's values as JSON, and back with every field checked."""

from enum import Enum
from types import NoneType, UnionType
from typing import Any, get_args, get_origin


def encode(value: object) -> Any:
    if not isinstance(value, tuple):
        return value
    if fields := getattr(value, "_fields", None):
        return {name: encode(item) for name, item in zip(fields, value, strict=True)}
    return [encode(item) for item in value]


def decode(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotated type `kind`. A ValueError says `where` it is something else."""
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType and NoneType in arguments:
        return None if value is None else decode(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(decode(arguments[0], item, where) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: decode(arguments[1], item, where) for key, item in value.items()}
    if hasattr(kind, "_fields") and isinstance(value, dict):
        if missing := [name for name in kind._fields if name not in value]:
            raise ValueError(f"{where} lacks {missing[0]}")
        types = kind.__annotations__
        return kind(*(decode(types[name], value[name], f"{where}.{name}") for name in types))
    if origin is None and issubclass(kind, Enum):
        return kind(value)
    raise ValueError(f"{where} has the wrong type")
