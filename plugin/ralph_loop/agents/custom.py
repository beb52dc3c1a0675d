"""Any program as the agent."""

import os
import re
import shlex

from ralph_loop.agents import Invocation, Job, PlainReader, Reader
from ralph_loop.core import promise
from ralph_loop.core.errors import Refusal
from ralph_loop.system import shells

PLACEHOLDER = "{PROMPT}"


class Custom:
    reports_cost = False

    def __init__(self, command: str, final_words: tuple[str, str] | None = None) -> None:
        """With `final_words`, output that ends on either promise counts as its final result."""
        self.words = split(command)
        self.program = self.words[0]
        self.name = os.path.basename(self.program)
        self.final_words = final_words

    def invoke(self, job: Job) -> Invocation:
        as_argument = job.prompt.replace("\0", "\ufffd")
        words = split_model(self.words)[0] if job.model else self.words
        words = [as_argument if word == PLACEHOLDER else word for word in words]
        stdin = "" if PLACEHOLDER in self.words else job.prompt
        return Invocation([*words, *job.option("--model", job.model), *job.arguments], stdin)

    def reader(self, job: Job) -> Reader:
        return _Reader(job, self.final_words) if self.final_words else PlainReader(job)


def split(command: str) -> list[str]:
    try:
        return shells.split(command)
    except ValueError as error:
        raise Refusal(f"{command} cannot be split into words: {error}.") from None


def split_model(words: list[str]) -> tuple[list[str], str | None]:
    """Returns the command without its model option, and the model that the option named."""
    kept, model, rest = words[:1], None, iter(words[1:])
    for word in rest:
        flag, equals, value = word.partition("=")
        runs_module = flag == "-m" and re.search(r"python[\d.]*(\.exe)?$", kept[-1])
        if flag not in ("--model", "-m") or runs_module:
            kept.append(word)
        elif not (model := value if equals else next(rest, "")):
            raise Refusal(f"{flag} has no value in: {shlex.join(words)}. Give it one.")
    return kept, model


class _Reader(PlainReader):
    def __init__(self, job: Job, final_words: tuple[str, str]) -> None:
        super().__init__(job)
        self.final_words = final_words

    def feed(self, chunk: bytes) -> None:
        super().feed(chunk)
        if chunk.strip():
            reading = promise.read(self.activity, *self.final_words)
            self.finished = reading.yes or reading.no
