"""Reads the events that Claude Code and Amp print."""

import json

from ralph_loop.agents import Job, Json, JsonReader, settings
from ralph_loop.agents.failures import facts
from ralph_loop.core import reported
from ralph_loop.core.state import Usage


class Reader(JsonReader):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._messages: dict[str | None, str] = {}  # These ids keep a message from counting twice.
        self._subagents: set[str] = set()
        self._has_result = self._over_budget = False
        self._last_words = ""
        self._error_hints: dict[str, str] = {}

    def take(self, event: Json) -> None:
        match event:
            case {"type": "assistant", "message": message}:
                self._take_message(event, message)
            case {"type": "result"}:
                self._take_result(event)
            case {"type": "rate_limit_event"}:
                self._error_hints["limit"] = json.dumps(event)
            case {"subtype": "init", "session_id": str(conversation)}:
                self.conversation = conversation
            case {"subtype": "task_started", "task_type": "local_agent", "task_id": task}:
                self._subagents.add(task)
            case {"subtype": "task_notification", "task_id": task}:
                self._subagents.discard(task)
            case {"subtype": "api_retry", "error": "authentication_failed"}:
                # It would go on retrying for three minutes.
                self._error_hints["class"] = facts(event.get("error_status"), event["error"])
                self.error, self.hopeless = "The provider refused the login.", True
            case {"subtype": "api_retry"}:
                self.activity = f"retrying after {event.get('error')}"

    def close(self, status: int | None) -> None:
        self.finished = self.finished or (self._has_result and status == 0)
        super().close(0 if self._over_budget else status)
        if self.error is not None:
            self.error = "\n".join(filter(None, [*self._error_hints.values(), self.error]))

    def _take_message(self, event: Json, message: Json) -> None:
        parent, usage = event.get("parent_tool_use_id"), message.get("usage", {})
        model = reported.text(message.get("model")).removeprefix("<synthetic>")
        if not message.get("id") or self._messages.get(parent) != message["id"]:
            self._messages[parent] = message.get("id", "")
            self.usage = (self.usage or Usage()).plus(reported.claude_usage(usage, model))
        if parent:
            return
        self.finished = self._has_result = False
        self.model = model[:200] or self.model
        self.context_tokens = reported.claude_tokens(usage) or self.context_tokens
        self._error_hints["class"] = facts(code=event.get("error"))
        for block in message["content"]:
            self.more_to_come = block["type"] == "tool_use"
            self._last_words = reported.text(block.get("text"))
            if self.more_to_come:
                self.use(block["name"], block.get("input"))

    def _cost(self, result: Json) -> float:
        """Prefers the turn's own figure, since a process that is killed loses its running total."""
        if latest := settings.get(result, dict, "model_usage_since_last_result"):
            costs = (reported.amount(settings.get(latest, dict, x).get("costUSD")) for x in latest)
            return sum(costs, self.usage.cost if self.usage else 0)
        total = Usage(cost=reported.amount(result.get("total_cost_usd")))
        return total.beyond(self.job.counted).cost

    def _take_result(self, result: Json) -> None:
        self._has_result, self.more_to_come = True, False
        self.finished = not self._subagents  # A subagent that ends starts another round.
        self.conversation = reported.text(result.get("session_id")) or self.conversation
        counts = [reported.claude_usage(result.get("usage")), self.usage or Usage()]
        most = max(counts, key=lambda each: each.tokens)
        self.usage = most._replace(cost=self._cost(result), model=self.model)
        self.reply, self.error = reported.text(result.get("result")), None
        ending = result.get("subtype"), result.get("stop_reason")
        self._over_budget = ending == ("error_max_budget_usd", "end_turn") and self.finished
        if self._over_budget:  # It withholds the reply that crossed the limit, which is paid for.
            self.reply = self._last_words
        elif settings.get(result, str, "prompt_ending", "kind") == "blocked_by_hook":
            self.error = self.reply.partition("Original prompt:")[0]  # No model has seen it.
        elif result.get("is_error") or result.get("subtype", "success") != "success":
            self._error_hints["status"] = facts(result.get("api_error_status"))
            self.error = reported.text(result.get("subtype"))
            details = [self.reply, *(result.get("errors") or []), result.get("error")]
            self.error = "\n".join(map(str, filter(None, details))) or self.error
        for denial in result.get("permission_denials", []):
            self.deny(denial["tool_name"], denial.get("tool_input"))
