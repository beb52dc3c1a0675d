"""Any agent that speaks the Agent Client Protocol: `--agent acp:COMMAND`.

Each turn has a process of its own. Nothing tells us what an unknown agent keeps between sessions.
"""

import os
import re
import time
from typing import ClassVar, NoReturn

from ralph_loop.agents import Invocation, Job, Json, acp, custom, settings
from ralph_loop.agents.copilot import describe_error
from ralph_loop.agents.failures import AgentFailed
from ralph_loop.core.errors import Refusal
from ralph_loop.core.fallback import ACP
from ralph_loop.core.state import Failure, FailureKind, Usage
from ralph_loop.core.text import listing
from ralph_loop.git.project import find as find_project
from ralph_loop.system import paths
from ralph_loop.system.sandbox import places

_ON_FILES = ("read", "search", "edit", "delete", "move")
_SET_OPTION, _SET_MODEL = "session/set_config_option", "session/set_model"
_PLAIN_ID = re.compile(r"[\w./:-]+")
_COPILOT = "github.com/copilot"
GREETING_SECONDS = 120  # npx may have to download it first.


class AcpAgent:
    reports_cost = False

    def __init__(self, command: str) -> None:
        self.name, self.words = f"{ACP}{command}", custom.split(command)
        if not self.words:
            raise Refusal('acp: needs a command, as in --agent "acp:qwen --acp".')
        self.program = self.words[0]

    def invoke(self, job: Job) -> Invocation:
        if job.read_only:
            raise Refusal(f"{self.name} has no read-only form.")
        return Invocation([*self.words, *job.arguments], "")

    def reader(self, job: Job) -> "Reader":
        return Reader(job, self.words)


class Reader(acp.Reader):
    # Without this, Copilot CLI reports an error only as the text of a reply.
    CAPABILITIES: ClassVar[Json] = {"_meta": {_COPILOT: {"events": ["session.error"]}}}

    def __init__(self, job: Job, words: list[str]) -> None:
        super().__init__(job)
        self.reusable, self._failure = False, ""
        self._greeting_due = time.monotonic() + GREETING_SECONDS
        # An agent keeps its settings in a folder of its name, such as `.cursor` for `cursor-agent`.
        names = (name for word in words for name in re.findall(r"\w+", os.path.basename(word)))
        ours = os.path.basename(paths.project_config(""))
        guarded = [".git", ours, *places.PROJECT_FOLDERS, *places.PROJECT_FILES]
        guarded += [f".{each}" for each in names]
        self._guarded = [f"/{each.lower()}/" for each in guarded]

    def open(self) -> None:
        facts = self.connection.facts
        if facts is not None and self.job.continues and not facts.get("loadSession"):
            _stop("This agent cannot resume a conversation. Use --strategy reset.")
        super().open()

    def more_input(self) -> bytes | None:
        unanswered = self.connection.facts is None and not self.finished
        if unanswered and time.monotonic() > self._greeting_due:
            _stop("This command does not answer in the Agent Client Protocol. Does it need --acp?")
        return super().more_input()

    def take_result(self, method: str, result: Json) -> None:
        if method in (_SET_OPTION, _SET_MODEL):
            self.prompt()
            return
        try:
            super().take_result(method, result)
        finally:
            self.error = self._failure or self.error

    def take_session(self, session: Json) -> None:
        wanted, models = self.job.model, dict(acp.models(session))
        if not wanted:
            super().take_session(session)
            if not _PLAIN_ID.fullmatch(
                self.model
            ):  # Its name is then the likelier to have a price.
                self.model = models.get(self.model, self.model)[:200]
            return
        matching = [id for id in models if id == wanted] or [
            i for i in models if models[i] == wanted
        ]
        if not matching:
            offer = f"It offers {listing(list(models))}" if models else "Name it in the command"
            _stop(f"This agent does not offer the model {wanted}. {offer}.")
        self.model = wanted
        if option := acp.model_option(session):
            choice = {"configId": option["id"], "value": matching[0]}
            self.request(_SET_OPTION, sessionId=self.conversation, **choice)
        else:
            self.request(_SET_MODEL, sessionId=self.conversation, modelId=matching[0])

    def take_notification(self, method: str, params: Json) -> None:
        if method == f"{_COPILOT}/sessionEvent" and self.prompted and not params.get("agentId"):
            self._failure = "It failed."
            self._failure = describe_error(params["data"])
        super().take_notification(method, params)

    def take_update(self, update: Json) -> None:
        if counts := settings.get(update, dict, "_meta", "usage"):  # Qwen Code has it only here.
            self.usage = (self.usage or Usage()).plus(used := acp.usage_of(counts))
            self.context_tokens = used.tokens
        super().take_update(update)

    def allows(self, call: Json) -> bool:
        """Also allows work on the project's files, other than those that make a program run."""
        named = list(acp.paths(call)) if call.get("kind") in _ON_FILES else []
        return super().allows(call) or (bool(named) and all(map(self._is_open, named)))

    def _is_open(self, path: str) -> bool:
        top = os.path.join(os.path.realpath(find_project(self.folder)), "")
        path = os.path.realpath(os.path.join(self.folder, os.path.expanduser(path))) + os.sep
        below = f"/{path.removeprefix(top)}".replace(os.sep, "/").lower()
        return path.startswith(top) and not any(each in below for each in self._guarded)


def _stop(why: str) -> NoReturn:
    raise AgentFailed(Failure(FailureKind.FATAL, why))
