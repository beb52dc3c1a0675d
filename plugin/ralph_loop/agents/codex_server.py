"""Codex as a worker: its app server gives each turn a thread, and unloads it afterwards."""

import re

from ralph_loop.agents import Job, Json
from ralph_loop.agents.client import RpcClient
from ralph_loop.agents.failures import facts
from ralph_loop.core import reported
from ralph_loop.core.state import ITERATION, Usage

# A thread takes its MCP servers and its shells with it.
COMMAND = ["app-server", "--config=thread_unload_delay_secs=0"]

_INITIALIZE, _TURN, _LEAVE = "initialize", "turn/start", "thread/unsubscribe"
_UNWANTED = [
    "item/agentMessage/delta", "item/commandExecution/outputDelta", "item/reasoning/textDelta",
    "item/reasoning/summaryTextDelta", "item/plan/delta", "turn/diff/updated",
]  # fmt: skip
_NOT_TOOLS = ("agentMessage", "contextCompaction", "hookPrompt", "plan", "reasoning", "userMessage")


class Client(RpcClient):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._totals: dict[str, object] = {}  # A count may be reported more than once.
        self._started = self._unloaded = False

    @property
    def settled(self) -> bool:
        return self.finished and (self._unloaded or self.error is not None or not self.reusable)

    def open(self) -> None:
        job = self.job
        if self.connection.facts is None:
            self.request(
                _INITIALIZE,
                clientInfo={"name": "ralph-loop", "version": "1"},
                capabilities={"optOutNotificationMethods": _UNWANTED},
            )
            return
        mode = "danger-full-access" if job.yolo else "workspace-write"
        thread = {
            "cwd": self.folder,
            "model": job.model,
            "approvalPolicy": "never",
            "sandbox": None if job.profile else mode,  # A mode would displace the profile.
            "config": {f"shell_environment_policy.set.{ITERATION}": str(job.iteration)},
        }
        if job.conversation:
            self.request("thread/resume", threadId=job.conversation, excludeTurns=True, **thread)
        else:
            self.request("thread/start", **thread)

    def take(self, event: Json) -> None:
        if not self.finished:
            super().take(event)
        elif event.get("method") == "turn/started":  # A goal would have it go on unwatched.
            self.reusable, self.hopeless = False, True
        elif event.get("method") == "thread/closed":
            self._unloaded |= event["params"]["threadId"] == self.conversation

    def take_result(self, method: str, result: Json) -> None:
        if method == _INITIALIZE:
            self.connection.facts = {}
            self.notify("initialized")
            self.open()
        elif method == _TURN:
            self.go_on()
        else:
            self.conversation = reported.text(result["thread"]["id"])
            self.model = reported.text(result.get("model"))[:200]
            self.note_prompt()
            prompt = [{"type": "text", "text": self.job.prompt}]
            self.request(_TURN, threadId=self.conversation, input=prompt)

    def take_notification(self, method: str, params: Json) -> None:
        thread, self.retrying = params["threadId"], ""
        if method == "thread/tokenUsage/updated":
            self._count(thread, params["tokenUsage"])
        elif thread != self.conversation:
            self.reusable &= method != "turn/started"  # A subagent may outlast the turn.
        elif method == "turn/started":
            self._started = True
        elif method.startswith("item/"):
            self._take_item(params["item"], completed=method == "item/completed")
        elif method == "error":  # It may still recover.
            self.noise = self.activity = reported.text(params["error"]["message"])
            self.retrying = reported.text(params["error"].get("additionalDetails")) or self.noise
        elif method == "turn/completed":
            self._end_turn(params["turn"])

    def _take_item(self, item: Json, completed: bool) -> None:
        if item["type"] == "agentMessage":
            self.reply, self.more_to_come = reported.text(item["text"]), False
        elif item["type"] not in _NOT_TOOLS and not completed:
            name = re.sub("[A-Z]", r" \g<0>", item["type"]).lower()
            changed = " ".join(each["path"] for each in item.get("changes", []))
            self.use(name, item.get("command") or item.get("tool") or item.get("query") or changed)
            self.more_to_come = True
            self.reusable &= "agent" not in name
        elif item.get("status") == "declined":
            self.deny(self.activity)

    def _count(self, thread: str, counts: Json) -> None:
        is_new, self._totals[thread] = self._totals.get(thread) != counts["total"], counts["total"]
        if is_new and self._started:
            kinds = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")
            used = reported.usage(*map(counts["last"].get, kinds))
            self.usage = (self.usage or Usage()).plus(used)
            self.context_tokens = (
                used.tokens if thread == self.conversation else self.context_tokens
            )

    def _end_turn(self, turn: Json) -> None:
        self.finished, self.error = True, self.noise or "The turn was cut short."
        if turn["status"] == "completed":
            self.request(_LEAVE, threadId=self.conversation)
            self.finished = True
        else:
            error = turn["error"]
            said = [error["message"], error.get("additionalDetails")]
            self.error = "\n".join(filter(None, [facts(code=error.get("codexErrorInfo")), *said]))
