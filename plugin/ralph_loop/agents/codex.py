"""Codex."""

from ralph_loop.agents import Invocation, Job, Json, JsonReader
from ralph_loop.core import reported
from ralph_loop.core.state import Usage

_NOT_TOOLS = ("agent_message", "reasoning", "error", "todo_list")


class Codex:
    name = program = "codex"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        command = [self.program, "exec", "--json", "--skip-git-repo-check"]
        if job.read_only:
            command += ["--ephemeral", "--sandbox", "read-only", "--disable", "hooks"]
            # An allow rule or an automatic approval would let a command out of the sandbox.
            command += ["--ignore-rules", "--config", 'approval_policy="never"']
        elif job.yolo:
            command += ["--dangerously-bypass-approvals-and-sandbox"]
        elif not {"-s", "--sandbox"} & {argument.partition("=")[0] for argument in job.arguments}:
            command += ["--sandbox", "workspace-write"]
        command += [*job.option("--model", job.model), *job.arguments]
        return Invocation([*command, *job.option("resume", job.conversation), "-"], job.prompt)

    def reader(self, job: Job) -> "Reader":
        return Reader(job)


class Reader(JsonReader):
    calls = 1

    def take(self, event: Json) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(conversation)}:
                self.conversation = conversation
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self.reply = reported.text(text)
            case {"type": kind, "item": item} if item["type"] not in _NOT_TOOLS:
                self.use(item["type"].replace("_", " "), item.get("command"))
                if kind == "item.completed":
                    self.calls += 1
                if item.get("status") == "declined":
                    self.deny(self.activity)
            case {"type": "turn.completed"}:
                self.finished, self.error = True, None
                used = event["usage"]
                total = Usage(reported.count(used["input_tokens"], used["output_tokens"]))
                self.usage = total.beyond(self.job.counted)
                self.context_tokens = self.usage.tokens // self.calls
            case {"type": "turn.failed"}:
                self.finished, self.error = True, self.noise
                self.error = str(event["error"]["message"])
            case {"type": "error", "message": str(message)}:
                self.noise = self.activity = message  # It may still recover.
