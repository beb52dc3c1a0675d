"""Turns a loop's event log into entries for people to read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ralph_loop.core.loop import Loop
from ralph_loop.core.scores import Try
from ralph_loop.core.spending import Share, Spending
from ralph_loop.core.state import Ending, Phase, Stage, ToolCalls, Usage, Verdict, verifier_title
from ralph_loop.core.text import counted
from ralph_loop.runtime import costs, evidence, notices, scoreboard, switching
from ralph_loop.store.codec import decode
from ralph_loop.store.formats import Damaged
from ralph_loop.store.record import EVENT, LoggedEvent, Record
from ralph_loop.ui import money

REPLY, FINDING, ENDING, USAGE, SCORE = "reply", "finding", "ending", "usage", "score"
CLAIMED, REPLIED = "The agent claims to be done", "The agent replied"

_VERDICTS = {
    Verdict.PASSED: ("passed", "success"),
    Verdict.FAILED: ("sent it back", "error"),
    Verdict.DOUBTFUL: ("has a doubt", "warning"),
    Verdict.UNPROVEN: ("found nothing shown", "warning"),
    Verdict.UNCLEAR: ("gave no verdict", "warning"),
    Verdict.HOPELESS: ("cannot pass", "error"),
    Verdict.TIMED_OUT: ("timed out", "error"),
}
_WITHIN_A_STEP = {"Said", "UserSpoke", "Denied", "PermissionAsked", "PauseAsked"}
_PLAIN = {
    "Started": "Started",
    "Resumed": "Resumed",
    "Planned": "The planner replied",
    "Inherited": "An earlier run's work was taken over",
    "Overflowed": "The context overflowed",
    "StepLost": "A step was cut short, and is done again",
}


class LogEntry(NamedTuple):
    title: str
    text: str = ""
    tone: str = "info"
    kind: str = ""
    attempt: Try | None = None


class LogLine(NamedTuple):
    time: float
    iteration: int  # The line belongs to this iteration.
    stage: str  # This stage follows. It is empty once the loop has stopped.
    spent: Usage  # This is what the step that ends here has spent.
    entries: list[LogEntry]


class Reader:
    """Reads the event log incrementally, so that a caller can follow it."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._offset, self._iteration = 0, 1
        self._ending: Ending | None = None
        self._spent, self._tools = Spending(), ToolCalls()  # These are of the step in flight.

    def read_new(self, loop: Loop) -> Iterator[LogLine]:
        if not os.path.exists(path := self.record.events_file):
            return
        with open(path, "rb") as log:
            log.seek(self._offset)
            while (line := log.readline()).endswith(b"\n"):
                self._offset += len(line)
                with suppress(Damaged, LookupError, ValueError):  # A kill can tear a line.
                    yield self._describe(logged := EVENT.loads(line, path), loop)
                    self._iteration, self._ending = logged.iteration, logged.ending

    def unfinished(self, loop: Loop) -> tuple[Usage, list[LogEntry]]:
        """Takes what has been spent and used since the last entry."""
        spent, tools = self._spent.with_rates(loop.spent.rates), self._tools
        self._spent, self._tools = Spending(), ToolCalls()
        spent = costs.priced(loop._replace(spent=spent), in_flight_too=True).spent
        entries = [LogEntry(money.line(share), kind=USAGE) for share in spent.by_payer]
        if tools.total:
            title = counted(tools.total, "tool call")
            entries.insert(0, LogEntry(title, money.tool_lines(tools), kind=USAGE))
        return spent.total, entries

    def _count(self, logged: LoggedEvent) -> None:
        data, oracle = logged.data, logged.phase is Phase.VERIFYING
        usage = decode(Usage, data["usage"], "usage")
        share = Share(usage, oracle, data.get("agent", ""), data.get("call", ""))
        self._spent = self._spent.plus(share)
        self._tools = self._tools.joined(decode(ToolCalls, data.get("tools", {}), "tools"))

    def _describe(self, logged: LoggedEvent, loop: Loop) -> LogLine:
        if logged.event == "Spent":
            self._count(logged)
        entries = list(_entries(logged, loop))
        if logged.switch:
            text = switching.switched(loop._replace(fallback=logged.switch))
            entries.append(LogEntry("Switched", text, "warning"))
        if logged.ending and logged.ending != self._ending:
            ended = loop._replace(ending=logged.ending, ending_detail=logged.detail)
            title = notices.HEADLINES[ended.status].capitalize()
            tone = notices.tone(ended.status)
            text = f"{notices.reason(ended)}\n{notices.lost(loop)}".strip()
            entries.append(LogEntry(title, text, tone, ENDING))
        step_ends = logged.ending or (entries and logged.event not in _WITHIN_A_STEP)
        spent, used = self.unfinished(loop) if step_ends else (Usage(), [])
        default = Stage.VERIFY if logged.phase is Phase.VERIFYING else Stage.IMPLEMENT
        doing = "" if logged.ending else "waiting" if logged.waiting else logged.stage or default
        iteration = logged.iteration if logged.event in ("Resumed", "Waited") else self._iteration
        return LogLine(logged.time, iteration, doing, spent, used + entries)


def _of_finding(verifier: str, verdict: str, detail: str) -> LogEntry:
    words, tone = _VERDICTS[Verdict(verdict)]
    return LogEntry(f"The {verifier_title(verifier)} {words}", detail, tone, FINDING)


def _of_stage(stage: str, passed: bool, detail: str) -> LogEntry:
    if stage == Stage.AUDIT and not passed:
        return LogEntry("The audit stage asks for a turn", detail, kind=FINDING)
    verdict = Verdict.PASSED if passed else Verdict.FAILED
    return _of_finding(f"{evidence.stage_title(stage)} stage", verdict, detail)


def _of_event(event: str, data: dict[str, Any]) -> LogEntry | None:
    match event:
        case "BaselineTaken":
            return LogEntry("The baseline was taken", data["failures"])
        case "OracleUnavailable":
            return LogEntry("The oracle cannot log in", data["detail"], "warning")
        case "Denied":
            return LogEntry("Permission denied", "\n".join(data["tools"]), "warning")
        case "PermissionAsked" if data["tool"]:
            return LogEntry("The host asked for your permission", data["tool"], "warning")
        case "PauseAsked":
            return LogEntry("A pause was asked for" if data["why"] else "The pause was taken back")
    return None


def _entries(logged: LoggedEvent, loop: Loop) -> Iterator[LogEntry]:
    event, data = logged.event, logged.data
    if event == "Settled":
        attempt = decode(Try, data["attempt"], "attempt")
        title = "Kept" if attempt.kept else "Undone" if attempt.changed else "It changed no file"
        text = scoreboard.describe(loop, attempt).partition(". ")[2]
        tone = "success" if attempt.kept else "warning"
        yield LogEntry(title, text, tone, SCORE, attempt)
    elif finding := data.get("finding"):
        yield _of_finding(finding["verifier"], finding["verdict"], finding["detail"])
    elif result := data.get("result"):
        yield _of_stage(result["stage"], event == "StagePassed", result["detail"])
    elif event == "Landed":
        yield _of_stage(Stage.MERGE, True, data["detail"])
    elif note := data.get("note"):
        yield LogEntry("You said", note["text"])
    elif failure := data.get("failure"):
        yield LogEntry("The attempt failed", failure["detail"], "warning")
    elif event == "TurnEnded":
        verifying = logged.phase is Phase.VERIFYING
        claimed = verifying or logged.sent_back or logged.ending is Ending.DONE
        title = CLAIMED if claimed and not (loop.interval or loop.settings.metric) else REPLIED
        yield LogEntry(title, data["reply"].strip(), kind=REPLY)
    elif entry := _of_event(event, data):
        yield entry
    elif event in _PLAIN:
        yield LogEntry(_PLAIN[event], loop.task if event == "Started" else data.get("plan", ""))
    answered = data.get("finding", {}).get("verifier")
    if event in ("TurnEnded", "Judged", "StagePassed") and logged.sent_back not in (None, answered):
        detail = "It has rejected these same files before."
        yield _of_finding(str(logged.sent_back), Verdict.FAILED, detail)
