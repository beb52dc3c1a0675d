"""Takes prose to a draft that the user accepts: the agent drafts, and the user steers."""

import json

from ralph_loop import prompts
from ralph_loop.backlog.scaffold import draft as drafts
from ralph_loop.backlog.scaffold import editor, interview, reply, show
from ralph_loop.backlog.scaffold.draft import Draft, Json, Proposal
from ralph_loop.backlog.scaffold.drafter import Drafter
from ralph_loop.core.errors import RalphError, Refusal
from ralph_loop.core.text import clip, headline

CORRECTIONS = 2
REPLY_CHARS = 100_000
LISTED_STORIES = 300

_ANSWERS = {
    **dict.fromkeys(["y", "yes", "a", "accept", "ok"], "accept"),
    **dict.fromkeys(["e", "edit"], "edit"),
    **dict.fromkeys(["n", "no", "q", "quit", "exit", "cancel"], "cancel"),
}
_QUESTION = "Write this? [y]es, [n]o, [e]dit, or say what to change"


class Planning:
    def __init__(self, drafter: Drafter, work: str, base: Draft, existing: list[Json]) -> None:
        """`base` has what is settled already. With `existing` stories, only stories are drafted."""
        self.drafter, self.base, self.existing = drafter, base, existing
        first, checks = next(drafts.new_ids(existing)), json.dumps(base.checks)
        self._brief = [prompts.render("draft", work=work, checks=checks, first=first)]
        if latest := existing[-LISTED_STORIES:]:
            lines = (f"{x['id']} ({x['status']}) {headline(x['title'], 200)}" for x in latest)
            listed = prompts.quoted("\n".join(lines))
            self._brief.append(prompts.render("draft_amend", first=first, stories=listed))
        self._changes: list[str] = []

    def settle(self, ask: bool) -> Proposal | None:
        """Returns the draft that was accepted, if any."""
        try:
            nothing = Proposal([], self.base.description, self.base.branch, [])
            proposal = self._drafted("Drafting", self._brief, nothing)
            while True:
                self._show(proposal)
                if not isinstance(outcome := not ask or self._reviewed(proposal), Proposal):
                    return proposal if outcome else None
                proposal = outcome
        finally:
            if self.drafter.spending:
                show.say(f"Drafting spent {self.drafter.spending}.")

    def _show(self, proposal: Proposal) -> None:
        show.say(f"\n{show.stories(drafts.stories(proposal.tasks, self.existing), self.existing)}")
        if not self.existing:
            show.say(show.wrapped(proposal.description, "Goal: "))
            show.say(f"Branch: {proposal.branch}\n{show.checks(self.base.checks)}")
        print()

    def _reviewed(self, proposal: Proposal) -> Proposal | bool:
        """Asks until there is a new draft, or a yes or a no to this one."""
        while True:
            question = f"Spent so far: {self.drafter.spending}.\n{_QUESTION}"
            # A slip of a key or two must not cost a model call.
            answer = interview.ask(question, accept=lambda x: x.lower() in _ANSWERS or len(x) > 2)
            if (choice := _ANSWERS.get(answer.lower().rstrip(".!"))) in ("accept", "cancel"):
                return choice == "accept"
            try:
                return self._edited(proposal) if choice else self._changed(proposal, answer)
            except RalphError as error:
                show.say(f"{error}\nThe draft stays as it was.")

    def _edited(self, proposal: Proposal) -> Proposal:
        def parse(text: str) -> Proposal:
            edited = reply.read_json(text, self.existing)
            branch = edited.branch or proposal.branch
            if not interview.BRANCH.fullmatch(branch):
                raise Refusal("branchName may hold only letters, digits, - _ and /.")
            about = edited.description or proposal.description
            return edited._replace(description=about, branch=branch)

        return editor.edited(self._text(proposal), parse)

    def _changed(self, proposal: Proposal, change: str) -> Proposal:
        changes = "\n".join(f"- {each}" for each in [*self._changes, change])
        draft = prompts.quoted(self._text(proposal))
        request = prompts.render("draft_change", draft=draft, changes=changes)
        changed = self._drafted("Revising", [*self._brief, request], proposal)
        self._changes.append(change)
        return changed

    def _drafted(self, doing: str, sections: list[str], earlier: Proposal) -> Proposal:
        correction: list[str] = []
        for left in range(CORRECTIONS, -1, -1):
            text = self.drafter.ask("\n\n".join([*sections, *correction]), doing)
            try:
                return _completed(reply.read(text, self.existing), earlier)
            except Refusal as refusal:
                problem = clip(str(refusal), 500)
            if left:
                show.say(show.wrapped(f"The draft goes back: {problem}", ""))
            said = prompts.quoted(clip(text, REPLY_CHARS))
            correction = [
                prompts.render("draft_again", problem=prompts.quoted(problem), reply=said)
            ]
            doing = "Correcting"
        raise RalphError(
            f"The agent gave no usable draft in {CORRECTIONS + 1} tries. Its last reply: "
            f"{headline(text, 400) or '(empty)'}\nWhat is wrong: {problem}\n"
            "Say more about the work, or try another --model."
        )

    def _text(self, proposal: Proposal) -> str:
        """Writes a draft in the form that the agent is asked for. Its order is its priority."""
        stories = [
            {key: story[key] for key in story if key not in ("priority", "status")}
            | {"dependsOn": story.get("dependsOn", [])}
            for story in drafts.stories(proposal.tasks, self.existing)
        ]
        top = {"description": proposal.description, "branchName": proposal.branch}
        document = ({} if self.existing else top | {"checks": proposal.checks}) | {
            "userStories": stories
        }
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _completed(new: Proposal, earlier: Proposal) -> Proposal:
    """Fills in what the agent left out. A branch that it names is never one of the user's."""
    branch = earlier.branch
    if new.branch not in ("", branch):
        branch = drafts.branch_for(new.branch.removeprefix("ralph/"))
    return new._replace(description=new.description.strip() or earlier.description, branch=branch)
