"""Decides whether a collaborator stands behind an issue's text. Anyone can write an issue."""

from functools import cache
from urllib.parse import quote

from ralph_loop.backlog.github.api import CallFailed, Json, Network

_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_HISTORY = """query($id: ID!) { node(id: $id) { ... on Issue {
  userContentEdits(first: 100) {
    pageInfo { hasNextPage } nodes { editedAt editor { __typename login } } }
  timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes { __typename
    ... on LabeledEvent { createdAt actor { __typename login } label { name } }
    ... on RenamedTitleEvent { createdAt actor { __typename login } } } } } } }"""


def is_by_collaborator(issue: Json) -> bool:
    return issue["author_association"] in _INSIDERS


class Trust:
    def __init__(self, network: Network, labels: tuple[str, ...]) -> None:
        self.network, self.labels = network, labels
        self._may_triage = cache(self._ask_role)

    def objection(self, issue: Json) -> str:
        """Says why that labelled issue must not be a task, or nothing.

        A label alone shows nothing, because an issue form or a bot attaches it for anyone.
        """
        if is_by_collaborator(issue):
            return ""
        history = self.network.graphql(_HISTORY, id=issue["node_id"])["node"]
        events, edits = history["timelineItems"]["nodes"], history["userContentEdits"]
        latest = {each["label"]["name"].casefold(): each for each in events if "label" in each}
        times = []
        for label in self.labels:
            added = latest.get(label.casefold())
            if not (added and self._is_collaborator(added["actor"])):
                return f"no collaborator is known to have added the label {label}"
            times.append(added["createdAt"])
        changes = [(each["createdAt"], each["actor"]) for each in events if "label" not in each]
        changes += [(each["editedAt"], each["editor"]) for each in edits["nodes"]]
        editors = (who for at, who in changes if at >= min(times))
        if edits["pageInfo"]["hasNextPage"] or not all(map(self._is_collaborator, editors)):
            return "a stranger has edited it since it was labelled"
        return ""

    def _is_collaborator(self, actor: Json | None) -> bool:
        """A deleted account is None, and a bot may have the same name as a user."""
        return bool(actor and actor["__typename"] == "User" and self._may_triage(actor["login"]))

    def _ask_role(self, login: str) -> bool:
        try:
            access = self.network.get(f"collaborators/{quote(login)}/permission")
        except CallFailed as error:
            if error.code not in (403, 404):
                raise
            return False
        # Everyone may read a public repository.
        return access["permission"] in ("admin", "write") or access["role_name"] == "triage"
