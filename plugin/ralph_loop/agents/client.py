"""Readers that also write to their program, so that one process can take turn after turn.

They do no I/O themselves. A `Connection` is one process, and a `Client` is one turn on it.
"""

import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

from ralph_loop.agents import Job, Json, JsonReader, settings
from ralph_loop.core import reported

_METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}


class Connection:
    """Numbers our requests, and queues what is to be written to the program."""

    def __init__(self) -> None:
        self.facts: Json | None = None  # The program tells these once. Until then it is new.
        self.awaited = ""  # We have one request open at a time. This is its method.
        self.id = 0
        self._unsent = b""

    def send(self, **message: object) -> None:
        self._unsent += f"{json.dumps(message, ensure_ascii=False)}\n".encode(errors="replace")

    def drain(self) -> bytes:
        unsent, self._unsent = self._unsent, b""
        return unsent


class Client(JsonReader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.connection = Connection()
        self.folder = ""
        self.before_prompt: Callable[[], None] = lambda: None
        self.prompted = False
        self.reusable = True  # Nothing of this turn would stay in the process.

    @abstractmethod
    def open(self) -> None:
        """Takes the first step towards the prompt, on a new connection or a used one."""

    @property
    def settled(self) -> bool:
        """Says whether nothing more will be written or awaited in this turn."""
        return self.finished

    def can_follow(self, previous: Self) -> bool:
        return True

    def begin(self, folder: str) -> None:
        self.folder, self.finished, self.error, self.hopeless = folder, False, None, False
        self.open()

    def more_input(self) -> bytes | None:
        return self.connection.drain() or (None if self.settled else b"")

    def note_prompt(self) -> None:
        self.before_prompt()
        self.prompted = True


class RpcClient(Client):
    """Speaks JSON-RPC, one message to a line."""

    @abstractmethod
    def take_result(self, method: str, result: Json) -> None:
        """Handles the answer to our request. The turn has failed, unless this says otherwise."""

    @abstractmethod
    def take_notification(self, method: str, params: Json) -> None: ...

    def answer(self, method: str, params: Json) -> Json | None:
        """Answers the program's own request. None means that we do not know it."""
        return None

    def describe(self, error: Json) -> str:
        data = settings.get(error, str, "data", "details") or error.get("data") or ""
        details = data and f": {data if isinstance(data, str) else json.dumps(data)}"[:2000]
        return f"{reported.text(error.get('message'))}{details} (code {error.get('code')})"

    def request(self, method: str, /, **params: object) -> None:
        connection = self.connection
        connection.id, connection.awaited = connection.id + 1, method
        connection.send(jsonrpc="2.0", id=connection.id, method=method, params=params)
        self.go_on()

    def notify(self, method: str, /, **params: object) -> None:
        self.connection.send(jsonrpc="2.0", method=method, params=params)

    def go_on(self) -> None:
        self.finished, self.error = False, None

    def take(self, event: Json) -> None:
        match event:
            case {"method": method, "id": id}:
                result = None
                try:
                    result = self.answer(method, event["params"])
                finally:  # With no answer, it would wait for ever.
                    answer = {"error": _METHOD_NOT_FOUND} if result is None else {"result": result}
                    self.connection.send(jsonrpc="2.0", id=id, **answer)
            case {"method": method}:
                self.take_notification(method, event["params"])
            case {"id": id} if id == self.connection.id:
                self.finished, self.error = True, f"{self.connection.awaited} failed."
                if "error" in event:
                    self.error = self.describe(event["error"])
                else:
                    self.take_result(self.connection.awaited, event["result"])
