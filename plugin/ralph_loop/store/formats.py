"""The one reader and writer of stored files, with their format versions.

A new field with a default needs nothing here. For any other change, raise the format's version and
add the step from the last one to `migrations.py`.
"""

import json
from typing import Any, Generic, TypeVar

from ralph_loop.core.errors import RalphError
from ralph_loop.store.codec import UnknownField, decode, encode
from ralph_loop.system import files

Value = TypeVar("Value")


class Unreadable(RalphError):
    pass


class Damaged(Unreadable):
    def __init__(self, path: str, cause: object, advice: str) -> None:
        super().__init__(f"{path} is damaged ({cause}). {advice}")


class TooNew(Unreadable):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} was written by a newer ralph-loop, and is left as it is. Upgrade to open it."
        )


class Format(Generic[Value]):
    def __init__(
        self, name: str, kind: type[Value], version: int, nested: bool = False, advice: str = ""
    ) -> None:
        """A `nested` value is stored under `name`. Any other has its fields beside the version."""
        self.name, self.kind, self.version = name, kind, version
        self.nested, self.advice = nested, advice or "Repair it, or move it away."
        self._last: tuple[bytes, Value] | None = None

    def dumps(self, value: Value) -> str:
        fields = {self.name: encode(value)} if self.nested else encode(value)
        return json.dumps({"format": self.version, **fields})

    def loads(self, content: bytes, path: str) -> Value:
        try:
            stored = json.loads(content)
            version = decode(int, stored.pop("format", 1), "format")
            if version > self.version:
                raise TooNew(path)
            fields: Any = stored[self.name] if self.nested else stored
            if version < self.version:
                from ralph_loop.store.migrations import MIGRATIONS

                for older in range(version, self.version):
                    fields = MIGRATIONS[self.name, older](fields)
            value: Value = decode(self.kind, fields, self.name)
        except UnknownField:  # Saving the value again would lose that field.
            raise TooNew(path) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Damaged(path, error, self.advice) from error
        return value

    def write(self, path: str, value: Value, durable: bool = True) -> None:
        files.replace_text(path, self.dumps(value), durable)

    def require(self, path: str) -> Value:
        if (value := self.read(path)) is None:
            raise Damaged(path, "it is missing", self.advice)
        return value

    def read(self, path: str) -> Value | None:
        """Returns None if there is no such file. The value is shared, so never change it."""
        try:
            with open(path, "rb", buffering=0) as file:
                content = file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Damaged(path, error.strerror, self.advice) from error
        if not (last := self._last) or last[0] != content:  # Most reads find what the last one did.
            self._last = last = content, self.loads(content, path)
        return last[1]
