"""Calls OpenCode 1's client."""

import time

from ralph_loop.agents.opencode.oracle import Rule
from ralph_loop.hosts.opencode.client import OURS, Client, Sender
from ralph_loop.hosts.opencode.link import Json
from ralph_loop.runtime.notices import Notice

_RULE_FIELDS = ("permission", "pattern", "action")


class Client1(Client):
    may_hide_toasts = True  # At times it draws the conversation over them.
    _toast_fades = 0.0

    def session(self, session: str) -> Json:
        return dict(self.link.call("session.get", path={"id": session}))

    def create(self, title: str, sender: Sender, rules: list[Rule], parent: str = "") -> str:
        permission = [dict(zip(_RULE_FIELDS, rule, strict=True)) for rule in rules]
        body = {"title": title, "permission": permission} | ({"parentID": parent} if parent else {})
        return str(self.link.call("session.create", body=body)["id"])

    def sender_of(self, message: Json) -> Sender:
        model = message["model"]
        return {
            "agent": message["agent"],
            "model": f"{model['providerID']}/{model['modelID']}",
            "variant": model.get("variant") or "",
        }

    def message(self, session: str, id: str) -> Json:
        return dict(self.link.call("session.message", path={"id": session, "messageID": id}))

    def latest_messages(self, session: str, count: int) -> list[Json]:
        query = {"limit": count}
        return list(self.link.call("session.messages", path={"id": session}, query=query))

    def newest_id(self, session: str) -> str:
        return "".join(message["info"]["id"] for message in self.latest_messages(session, 1))

    def busy(self) -> list[str]:
        statuses = self.link.call("session.status")
        return [session for session, status in statuses.items() if status["type"] != "idle"]

    def session_rules(self, session: str) -> list[Rule]:
        return _rules(self.session(session))

    def agent_rules(self, agent: str) -> list[Rule]:
        agents = self.link.call("app.agents")
        return [rule for each in agents if each["name"] == agent for rule in _rules(each)]

    def prices(self) -> dict[str, float]:
        return {
            f"{provider['id']}/{name}": model.get("cost", {}).get("output", 0)
            for provider in self.link.call("config.providers")["providers"]
            for name, model in provider["models"].items()
        }

    def prompt(self, session: str, sender: Sender, text: str) -> None:
        body = _message(sender, {"text": text})
        self.link.call("session.promptAsync", path={"id": session}, body=body)

    def leave_note(self, session: str, sender: Sender, text: str) -> None:
        body = _message(sender, {"text": text, "ignored": True}) | {"noReply": True}
        self.link.call("session.prompt", path={"id": session}, body=body)

    def abort(self, session: str) -> None:
        self.link.call("session.abort", path={"id": session})

    def bring_to_front(self, session: str, instead_of: str) -> None:
        body = {"type": "tui.session.select", "properties": {"sessionID": session}}
        self.link.notify("tui.publish", body=body)

    def show_toast(self, body: Json) -> None:
        self._toast_fades = time.monotonic() + body["duration"] / 1000
        self.link.notify("tui.showToast", body=body)

    def keep_showing(self, step: Notice) -> None:
        """Renews a toast, because this version gives the bridge no status line."""
        if time.monotonic() > self._toast_fades - 1:
            self.toast(step)


def _rules(holder: Json) -> list[Rule]:
    return [Rule(*(rule[name] for name in _RULE_FIELDS)) for rule in holder.get("permission", [])]


def _message(sender: Sender, part: Json) -> Json:
    """OpenCode needs the agent and the variant again with each prompt."""
    provider, _, model = sender["model"].partition("/")
    return {
        "agent": sender["agent"],
        "model": {"providerID": provider, "modelID": model},
        "parts": [{"type": "text", "metadata": OURS, **part}],
    } | ({"variant": sender["variant"]} if sender["variant"] else {})
