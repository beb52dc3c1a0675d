"""The base class of events and effects."""

from typing import Any, Self, dataclass_transform


@dataclass_transform()
class Variant:
    """A small value that is equal only to one of the same type with the same fields.

    It stands in for a dataclass, whose import alone would slow each hook call by a quarter.
    """

    def __init__(self, *values: Any, **named: Any) -> None:
        names, kind = tuple(type(self).__annotations__), type(self)
        given = dict(zip(names[: len(values)], values, strict=True)) | named
        for name in names:
            vars(self)[name] = given.pop(name) if name in given else getattr(kind, name)
        if given:
            raise TypeError(f"{kind.__name__} has no field {next(iter(given))}")

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"
