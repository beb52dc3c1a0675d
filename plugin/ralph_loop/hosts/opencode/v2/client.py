"""Calls OpenCode 2's plugin context."""

from ralph_loop.agents.opencode.oracle import Rule
from ralph_loop.hosts.opencode.client import OURS, Client, Sender
from ralph_loop.hosts.opencode.link import Json
from ralph_loop.runtime.notices import Notice

_RULE_FIELDS = ("action", "resource", "effect")

# A reply may be followed by a few records, such as a note or a change of model.
_TAIL = 8


class Client2(Client):
    def session(self, session: str) -> Json:
        return dict(self.link.call("session.get", sessionID=session))

    def create(self, title: str, sender: Sender, rules: list[Rule], parent: str = "") -> str:
        provider, _, name = sender["model"].partition("/")
        model = {"providerID": provider, "id": name}
        body = {
            "title": title,
            "agent": sender["agent"],
            "model": model | ({"variant": sender["variant"]} if sender["variant"] else {}),
            "permissions": [dict(zip(_RULE_FIELDS, rule, strict=True)) for rule in rules],
        } | ({"parentID": parent} if parent else {})
        return str(self.link.call("session.create", **body)["id"])

    def sender_of(self, message: Json) -> Sender:
        """The agent and the model belong to the session, where they are unset until chosen."""
        session, agents = self.session(message["sessionID"]), self._agents()
        agent = session.get("agent") or next(iter(agents))
        model = session.get("model") or agents.get(agent, {}).get("model")
        model = model or self.link.call("model.default").get("data")
        name = f"{model['providerID']}/{model['id']}" if model else ""
        return {"agent": agent, "model": name, "variant": (model or {}).get("variant") or ""}

    def tail(self, session: str) -> list[Json]:
        return list(self.link.call("session.tail", sessionID=session, count=_TAIL))

    def newest_id(self, session: str) -> str:
        replies = [
            message["id"] for message in self.tail(session) if message["type"] == "assistant"
        ]
        return "".join(replies[-1:])

    def children(self, session: str) -> list[str]:
        return [each["id"] for each in self.link.call("session.list", parentID=session)["data"]]

    def session_rules(self, session: str) -> list[Rule]:
        return _rules(self.session(session))

    def agent_rules(self, agent: str) -> list[Rule]:
        return _rules(self._agents()[agent])

    def prices(self) -> dict[str, float]:
        return {
            f"{model['providerID']}/{model['id']}": sum(
                tier["output"] for tier in model["cost"][:1]
            )
            for model in self.link.call("model.list")["data"]
        }

    def prompt(self, session: str, sender: Sender, text: str) -> None:
        self.link.call("session.prompt", sessionID=session, text=text, metadata=OURS)

    def leave_note(self, session: str, sender: Sender, text: str) -> None:
        self.link.call("session.note", sessionID=session, description=text)

    def abort(self, session: str) -> None:
        self.link.call("session.interrupt", sessionID=session)

    def bring_to_front(self, session: str, instead_of: str) -> None:
        self.link.notify("screen.show", **{"from": instead_of, "to": session})

    def show_toast(self, body: Json) -> None:
        self.link.notify("screen.show", toast=body)

    def keep_showing(self, step: Notice) -> None:
        """Does nothing, because the terminal asks for its status line."""

    def _agents(self) -> dict[str, Json]:
        """Lists the agents, with the default first."""
        return {agent["id"]: agent for agent in self.link.call("agent.list")["data"]}


def _rules(holder: Json) -> list[Rule]:
    return [Rule(*(rule[name] for name in _RULE_FIELDS)) for rule in holder.get("permissions", [])]
