"""A loop's event log, read back as what happened."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ralph_loop.core.state import Ending, Loop, Stage, Usage, Verdict
from ralph_loop.runtime import notices
from ralph_loop.store.record import Record

REPLY, FINDING, ENDING = "reply", "finding", "ending"
CLAIMED, REPLIED = "The agent claims to be done", "The agent replied"

_VERDICTS = {
    Verdict.PASSED: ("passed", "success"),
    Verdict.FAILED: ("sent it back", "error"),
    Verdict.DOUBTFUL: ("has a doubt", "warning"),
    Verdict.UNPROVEN: ("proves nothing", "warning"),
    Verdict.UNCLEAR: ("gave no verdict", "warning"),
}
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


class Moment(NamedTuple):
    """One line of the log."""

    time: float
    iteration: int  # that it belongs to
    stage: str  # from then on; empty once the loop has stopped
    spent: Usage
    entries: list[LogEntry]


class Reader:
    """Each call of `read_new` gives what is new. A torn line is passed over."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._offset = 0
        self._before: dict[str, Any] = {"iteration": 1, "ending": None}

    def read_new(self, loop: Loop) -> Iterator[Moment]:
        with suppress(FileNotFoundError), open(self.record.events_file, "rb") as log:
            log.seek(self._offset)
            while (line := log.readline()).endswith(b"\n"):
                self._offset += len(line)
                with suppress(ValueError, LookupError, TypeError):
                    entry = json.loads(line)
                    yield self._moment(entry, loop)
                    self._before = entry

    def _moment(self, entry: dict[str, Any], loop: Loop) -> Moment:
        entries = list(_entries(entry, loop))
        if entry["ending"] and entry["ending"] != self._before["ending"]:
            ended = loop._replace(ending=Ending(entry["ending"]), ending_detail=entry["detail"])
            title = notices.HEADLINES[ended.status].capitalize()
            entries.append(
                LogEntry(title, notices.reason(ended), notices.tone(ended.status), ENDING)
            )
        spent = Usage(**entry["data"]["usage"]) if entry["event"] == "Spent" else Usage()
        verifying = entry["phase"] == "verifying"
        stage = entry["stage"] or (Stage.VERIFY if verifying else Stage.IMPLEMENT)
        stage = "" if entry["ending"] else "waiting" if entry["waiting"] else stage
        iteration = (
            entry["iteration"]
            if entry["event"] in ("Resumed", "Waited")
            else self._before["iteration"]
        )
        return Moment(entry["time"], iteration, stage, spent, entries)


def _of_finding(verifier: str, verdict: str, detail: str) -> LogEntry:
    words, tone = _VERDICTS[Verdict(verdict)]
    if verifier == Stage.AUDIT.step and verdict == Verdict.FAILED:
        words, tone = "asks for a turn", "info"
    name = notices.name_of(verifier).replace("ci stage", "CI stage")
    return LogEntry(f"The {name} {words}", detail, tone, FINDING)


def _entries(entry: dict[str, Any], loop: Loop) -> Iterator[LogEntry]:
    event, data = entry["event"], entry["data"]
    if finding := data.get("finding"):
        yield _of_finding(finding["verifier"], finding["verdict"], finding["detail"])
    elif event == "Landed":
        yield _of_finding(Stage.MERGE.step, Verdict.PASSED, data["detail"])
    elif note := data.get("note"):
        yield LogEntry("You said", note["text"])
    elif failure := data.get("failure"):
        yield LogEntry("The attempt failed", failure["detail"], "warning")
    elif event == "TurnEnded":
        claimed = (
            entry["phase"] == "verifying" or entry["sent_back"] or entry["ending"] == Ending.DONE
        )
        title = CLAIMED if claimed and not loop.interval else REPLIED
        yield LogEntry(title, data["reply"].strip(), kind=REPLY)
    elif event == "PauseAsked":
        yield LogEntry("A pause was asked for" if data["why"] else "The pause was taken back")
    elif event in _PLAIN:
        yield LogEntry(_PLAIN[event], loop.task if event == "Started" else data.get("plan", ""))
    answered = data.get("finding", {}).get("verifier")
    if event in ("TurnEnded", "Judged") and entry["sent_back"] not in (None, answered):
        yield _of_finding(
            entry["sent_back"], Verdict.FAILED, "It has rejected these same files before."
        )
