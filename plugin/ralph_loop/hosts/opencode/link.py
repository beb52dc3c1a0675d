"""Exchanges JSON lines with the bridge."""

import itertools
import json
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

from ralph_loop.core.errors import RalphError
from ralph_loop.core.text import headline

CALL_SECONDS = 30

Json = dict[str, Any]


class CallFailed(RalphError):
    pass


class Link:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self.inbox: SimpleQueue[Json | None] = SimpleQueue()  # None means that OpenCode has gone.
        self.open = True
        self._outgoing = outgoing
        self._writing = threading.Lock()
        self._numbers = itertools.count(1)
        self._calls: dict[int, SimpleQueue[Json]] = {}
        threading.Thread(target=self._read, args=[incoming], daemon=True).start()

    def send(self, message: Json) -> None:
        with self._writing, suppress(OSError):  # The reader notices that OpenCode has gone.
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()

    def notify(self, method: str, **options: object) -> None:
        """Calls a method of OpenCode's client without waiting for it."""
        self.send({"call": 0, "method": method, "options": options})

    def call(self, method: str, **options: object) -> Any:
        number = next(self._numbers)
        answers = self._calls[number] = SimpleQueue()
        try:
            self.send({"call": number, "method": method, "options": options})
            answer = answers.get(timeout=CALL_SECONDS if self.open else 0)
        except Empty:
            answer = {"error": "no answer"}
        finally:
            del self._calls[number]
        if answer.get("error") is not None:
            raise CallFailed(f"OpenCode failed at {method}: {headline(str(answer['error']), 300)}")
        return answer.get("data")

    def _read(self, incoming: IO[bytes]) -> None:
        try:
            for line in incoming:
                message = json.loads(line)
                if "call" not in message:
                    self.inbox.put(message)
                elif answers := self._calls.get(message["call"]):
                    answers.put(message)
        finally:
            self.open = False
            for answers in list(self._calls.values()):
                answers.put({"error": "it has closed"})
            self.inbox.put(None)
