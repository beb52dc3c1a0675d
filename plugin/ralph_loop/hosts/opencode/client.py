"""Wraps the calls that the loop makes to OpenCode."""

import threading
from functools import lru_cache

from ralph_loop.hosts.opencode.link import Json, Link
from ralph_loop.runtime.notices import Notice

# This tells the bridge that a message is the loop's own, and not a prompt of the user's.
_OURS = {"ralph_loop": "loop"}


class Client:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._latest: Notice | None = None
        self.parent = lru_cache(maxsize=1000)(lambda id: self.session(id).get("parentID"))

    def session(self, session: str) -> Json:
        return dict(self.link.call("session.get", path={"id": session}))

    def create(self, **body: object) -> str:
        return str(self.link.call("session.create", body=body)["id"])

    def latest_messages(self, session: str, count: int) -> list[Json]:
        query = {"limit": count}
        return list(self.link.call("session.messages", path={"id": session}, query=query))

    def newest_id(self, session: str) -> str:
        return "".join(message["info"]["id"] for message in self.latest_messages(session, 1))

    def busy(self) -> list[str]:
        statuses = self.link.call("session.status")
        return [session for session, status in statuses.items() if status["type"] != "idle"]

    def lineage(self, session: str) -> list[str]:
        """Lists the session, and each one that it is a subagent of."""
        parent = self.parent(session)
        return [session, *self.lineage(parent)] if parent else [session]

    def permissions(self, agent: str) -> list[Json]:
        agents = self.link.call("app.agents")
        return [rule for each in agents if each["name"] == agent for rule in each["permission"]]

    def prices(self) -> dict[str, float]:
        """Maps each model to its price for output, or to 0 where none is known."""
        return {
            f"{provider['id']}/{name}": model.get("cost", {}).get("output", 0)
            for provider in self.link.call("config.providers")["providers"]
            for name, model in provider["models"].items()
        }

    def prompt(self, session: str, sender: dict[str, str], text: str) -> None:
        body = _message(sender, {"text": text})
        self.link.call("session.promptAsync", path={"id": session}, body=body)

    def leave_note(self, session: str, sender: dict[str, str], text: str) -> None:
        """Shows `text` in an idle conversation for good. The model never sees it."""
        body = _message(sender, {"text": text, "ignored": True}) | {"noReply": True}
        self.link.call("session.prompt", path={"id": session}, body=body)

    def abort(self, session: str) -> None:
        self.link.call("session.abort", path={"id": session})

    def select_session(self, session: str) -> None:
        body = {"type": "tui.session.select", "properties": {"sessionID": session}}
        self.link.notify("tui.publish", body=body)

    def toast(self, notice: Notice) -> None:
        self._latest = notice
        milliseconds = min(20_000, 3000 + 50 * len(notice.text))
        body = {"title": notice.title, "message": notice.text, "variant": notice.tone}
        self.link.notify("tui.showToast", body=body | {"duration": milliseconds})

    def repeat_toast(self) -> None:
        """Repeats the latest toast, which OpenCode covers with its own about a failed message."""
        notice = self._latest

        def again() -> None:
            if notice and notice is self._latest:
                self.toast(notice)

        for seconds in (0.4, 1.5, 4):
            timer = threading.Timer(seconds, again)
            timer.daemon = True
            timer.start()


def sender_of(message: Json) -> dict[str, str]:
    """Returns a message's agent, model and variant. OpenCode needs them again with each prompt."""
    model = message["model"]
    return {
        "agent": message["agent"],
        "model": f"{model['providerID']}/{model['modelID']}",
        "variant": model.get("variant") or "",
    }


def _message(sender: dict[str, str], part: Json) -> Json:
    provider, _, model = sender["model"].partition("/")
    return {
        "agent": sender["agent"],
        "model": {"providerID": provider, "modelID": model},
        "parts": [{"type": "text", "metadata": _OURS, **part}],
    } | ({"variant": sender["variant"]} if sender["variant"] else {})
