"""GitHub Copilot CLI."""

import json
import os
from contextlib import suppress

from ralph_loop.agents import (
    FORMAT_ERRORS,
    Invocation,
    Job,
    Json,
    JsonReader,
    apart,
    copilot_checks,
    settings,
)
from ralph_loop.agents.failures import facts
from ralph_loop.core import reported
from ralph_loop.system import files
from ralph_loop.system.sandbox import GITHUB_TOKENS


class Copilot:
    name = program = "copilot"
    reports_cost = False

    def invoke(self, job: Job) -> Invocation:
        command = [self.program, "--output-format", "json", "--no-ask-user"]
        command += ["--usage-output-file", _usage_file(job)]
        if job.read_only:
            command += ["--available-tools=view,grep,glob", "--no-custom-instructions"]
            command += [
                "--disable-builtin-mcps",
                *job.option("--add-dir", job.start and job.start.root),
            ]
        elif job.yolo:
            command += ["--allow-all"]
        else:
            command += ["--allow-tool=write", *copilot_checks.options(job)]
        if job.confinement:  # It may log in with one of these, but its commands need none.
            command.append(f"--secret-env-vars={','.join(GITHUB_TOKENS)}")
        command += job.option("--model", job.model or _projects_model(job))
        if job.conversation:
            command.append(f"--resume={job.conversation}")
        # Its protocols for several turns would leave its commands with the first turn's variables.
        return apart(job, [*command, *job.arguments])._replace(ahead=not job.continues)

    def reader(self, job: Job) -> "Reader":
        return Reader(job)


def _usage_file(job: Job) -> str:
    """The next turn's process may be running already, and writes its own when it is ended."""
    return os.path.join(
        job.scratch, f"usage-{'oracle' if job.read_only else job.iteration % 2}.json"
    )


def _projects_model(job: Job) -> str:
    names = (".github/copilot/settings.json", ".github/copilot/settings.local.json")
    chosen = os.environ.get("COPILOT_MODEL")
    return "" if chosen else settings.last(settings.at_start(job.start, *names), "model")


def describe_error(error: Json) -> str:
    codes = [*filter(None, map(error.get, ("errorType", "errorCode")))]
    return f"{facts(error.get('statusCode'), codes)}\n{error.get('message')}"


class Reader(JsonReader):
    calls = 0

    def begin(self, folder: str) -> None:
        files.remove_if_exists(_usage_file(self.job))

    def take(self, event: Json) -> None:
        match event:
            case {"agentId": str()}:  # A subagent's events are ignored.
                pass
            case {"type": "assistant.message", "data": message}:
                self.reply = reported.text(message.get("content"))
                self.error, self.calls = None, self.calls + 1
                self.model = reported.text(message.get("model"))[:200] or self.model
            case {"type": "tool.execution_start", "data": call}:
                self.use(call["toolName"], call.get("arguments"))
            case {"type": "tool.execution_complete", "data": {"error": {"code": "denied"}}}:
                self.deny(self.activity)
            case {"type": "session.error"}:
                self.error = self.noise
                self.error = describe_error(event["data"])
            case {"type": "result"}:
                self.finished, self.conversation = True, reported.text(event.get("sessionId"))
                if event.get("exitCode"):
                    self.error = self.error or self.noise

    def close(self, status: int | None) -> None:
        super().close(status)
        with suppress(OSError, *FORMAT_ERRORS):  # It may have exited before writing its usage.
            report = json.loads(files.read_text(_usage_file(self.job)))
            kinds = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
            used = [model["usage"] for model in report["modelMetrics"].values()]
            sums = (reported.count(*(each.get(kind) for each in used)) for kind in kinds)
            self.usage = reported.usage(*sums).beyond(self.job.counted)
            self.context_tokens = self.usage.tokens // max(1, self.calls)
