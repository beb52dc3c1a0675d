"""Finds out how a turn ended in OpenCode 2.

A turn that ends well calls the idle hook. Any other end is an event.
"""

from collections.abc import Iterator

from ralph_loop.agents.opencode.output import is_denial, usage_of
from ralph_loop.core import events, reported
from ralph_loop.core.state import ToolCalls
from ralph_loop.hosts.opencode import turns
from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.hosts.opencode.turns import Dialog, News, Outcome, Replied, Stopped
from ralph_loop.hosts.opencode.v2.client import Client2

_SPOKEN = ("user", "assistant")

# Nobody asks for the outcomes of plain conversations, so the oldest are dropped.
KEPT_OUTCOMES = 100


class Turns2(turns.Turns):
    client: Client2

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.client = Client2(link)
        self._outcomes: dict[str, Outcome] = {}
        self._busy: set[str] = set()
        self._hooked: set[str] = set()  # The idle hook has already reported on these.
        self._rejected: set[str] = set()

    def session_of(self, event: Json) -> str:
        return str(event["data"].get("form", event["data"])["sessionID"])

    def read(self, event: Json) -> Iterator[News]:
        session, facts = self.session_of(event), event["data"]
        match event["type"].split("."):
            case ["idle"]:
                yield from self._read_idle(session, facts["background"])
            case ["session", "execution", "started"]:
                self._busy.add(session)
            case ["session", "execution", ending]:
                yield from self._read_ending(session, ending, facts)
            case ["session", "step" | "compaction", _] if facts.get("tokens"):
                more = facts.get("finish", "tool-calls") == "tool-calls"
                bill = facts.get("assistantMessageID", event["id"])
                tail = self.client.tail(session) if more else []
                message = next((each for each in tail if each["id"] == bill), {})
                yield _spent(bill, facts, message).replace(more_to_come=more)
            case ["session", "tool", "failed"] if is_denial(facts["error"]["message"]):
                yield from self._read_denial(session, facts["id"])
            case ["session", "deleted"]:
                yield Stopped(turns.DELETED)
            case ["permission", "asked"]:
                yield Dialog(facts["id"], " ".join([facts["action"], *facts["resources"]]))
            case ["form", "created"]:
                yield Dialog(facts["form"]["id"], turns.QUESTION)
            case ["permission" | "form", answer]:
                if answer == "cancelled" or facts.get("reply") == "reject":
                    self._rejected.add(session)
                yield Dialog(facts.get("requestID") or facts["id"], "")

    def expect(self, session: str) -> None:
        self.forget(session)
        self._busy.add(session)
        self._notes.pop(session, None)

    def forget(self, session: str) -> None:
        self._outcomes.pop(session, None)
        self._rejected.discard(session)

    def outcome(self, session: str, after: str) -> Outcome | None:
        outcome = self._outcomes.pop(session, None)
        return None if isinstance(outcome, Replied) and outcome.id == after else outcome

    def find_turn(self, session: str, after: str) -> bool:
        tail = self.client.tail(session)
        if _last_spoken(tail).get("id", after) == after:
            return False
        self._busy.add(session)
        if tail[-1]["type"] == "idle":
            list(self._read_ending(session, tail[-1]["outcome"], tail[-1]))
        return True

    def abort_children(self, session: str) -> None:
        for child in self.client.children(session):
            self.abort(child)

    def abort(self, session: str) -> None:
        self.client.abort(session)
        self.abort_children(session)  # An interruption leaves them running.

    def in_progress(self, session: str) -> bool:
        return session in self._busy

    def _read_idle(self, session: str, background: list[Json]) -> Iterator[News]:
        self._busy.add(session)
        self._hooked.add(session)
        # A shell is not waited for, since it may be a server that never ends.
        if not any(job["kind"] == "subagent" for job in background):
            yield from self._read_reply(session)

    def _read_reply(self, session: str) -> Iterator[News]:
        tail = self.client.tail(session)
        reply = _last_spoken(tail, ("assistant",) if session in self.sent_ahead else _SPOKEN)
        if not reply.get("finish"):
            return
        text = "\n".join(part["text"] for part in reply["content"] if part["type"] == "text")
        replied = Replied(reply["id"], text, usage_of(reply).tokens)
        bill = _spent(reply["id"], reply, reply)  # Its own event may come after the hook.
        yield turns.Preview(replied, bill)
        yield bill
        yield self._ended(session, replied)

    def _read_ending(self, session: str, ending: str, facts: Json) -> Iterator[News]:
        hooked = session in self._hooked
        self._hooked.discard(session)
        self._busy.discard(session)
        self._deliver_note(session)
        if ending == "failed":
            yield self._ended(
                session, turns.errored(self.client.newest_id(session), facts["error"])
            )
        elif ending == "interrupted":
            # A rejected permission is reported as a shutdown too.
            why = turns.CLOSED if facts.get("reason") == "shutdown" else turns.INTERRUPTED
            stopped = Stopped(turns.REJECTED if session in self._rejected else why)
            self._ended(session, stopped)
            yield stopped
        elif not hooked:
            yield from self._read_reply(session)

    def _read_denial(self, session: str, call: str) -> Iterator[News]:
        for message in self.client.tail(session):
            for part in message["content"] if message["type"] == "assistant" else ():
                if part.get("id") == call:
                    yield events.Denied(
                        (reported.tool_call(part["name"], part["state"].get("input")),)
                    )

    def _ended(self, session: str, outcome: Outcome) -> News:
        self._outcomes[session] = outcome
        for oldest in list(self._outcomes)[:-KEPT_OUTCOMES]:
            self._outcomes.pop(oldest, None)
        self.signal_idle()
        return turns.MayHaveEnded()


def _spent(bill: str, step: Json, message: Json) -> events.Spent:
    used = (part for part in message.get("content", ()) if part["type"] == "tool")
    calls = (reported.tool_call(part["name"], part["state"].get("input")) for part in used)
    model = "{providerID}/{id}".format(**message["model"]) if "model" in message else ""
    return events.Spent(bill, usage_of(step)._replace(model=model), tools=ToolCalls().plus(*calls))


def _last_spoken(messages: list[Json], roles: tuple[str, ...] = _SPOKEN) -> Json:
    return next((each for each in reversed(messages) if each["type"] in roles), {})
