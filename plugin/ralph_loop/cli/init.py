import json
import os
import re
import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace

from ralph_loop.agents import choice
from ralph_loop.backlog import runner_field
from ralph_loop.backlog.scaffold import draft as drafts
from ralph_loop.backlog.scaffold import drafter, interview, show, spec, write
from ralph_loop.backlog.scaffold.draft import Draft, Json
from ralph_loop.backlog.scaffold.planning import Planning
from ralph_loop.backlog.sources import Backlog
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.cli import driving, shared
from ralph_loop.config import trust, values
from ralph_loop.config.options import OPTIONS, flag
from ralph_loop.core import fallback
from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import NO_CHECK, Settings
from ralph_loop.core.text import headline, printable
from ralph_loop.git import project as projects
from ralph_loop.git.repository import Repository
from ralph_loop.store.journal import Journal
from ralph_loop.system import signals
from ralph_loop.verify import detect

_HELP = {
    "agent": "drafts the stories, and then works on them (the first found)",
    "model": "the agent's model",
    "oracle": "another agent to draft the stories",
    "oracle_model": "another model to draft the stories",
    "oracle_command": "any program that only reads, to draft the stories",
    "oracle_timeout": "most time for one call (10m)",
    "max_cost": "most cost of drafting",
    "max_tokens": "most tokens for drafting",
}


def configure(parser: ArgumentParser) -> None:
    parser.usage = '%(prog)s ["IDEA"] [--from FILE] [options]'
    add = parser.add_argument
    add("idea", nargs="*", metavar="IDEA", help="what to build; an agent drafts the stories")
    add("--from", dest="source", metavar="FILE", help="a spec in prose, or a task file")
    add("--amend", action="store_true", help="only append stories to prd.json")
    add("--yes", action="store_true", help="write the draft without asking")
    help = "must pass for each story (the tests found)"
    add("--check", action="append", metavar="CMD", help=help)
    add("--runtime", choices=write.RUNTIMES, help="also write a launcher, .ralph/ralph.EXT")
    for name in drafter.OPTIONS:
        option, help = OPTIONS[name], _HELP.get(name, SUPPRESS)
        action = "append" if option.repeats else "store"
        add(flag(name), action=action, metavar=option.kind.placeholder, help=help)


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("init")
    root = Repository.of(projects.find_for_loop(os.getcwd())).root
    arguments.idea = " ".join(arguments.idea) if arguments.idea else None
    if arguments.source is None and spec.names_a_file(arguments.idea or ""):
        arguments.idea, arguments.source = None, arguments.idea
    if arguments.yes and arguments.idea is None and arguments.source is None:
        raise Refusal('--yes asks nothing, so it needs the work. Add "IDEA" or --from FILE.')
    values.checked(driving.typed_options(arguments))
    journal = Journal(root)
    try:
        with signals.raised(), journal.exclusive():
            status = 0 if _write(journal, arguments) else 5
    except signals.Signalled as signalled:
        print(f"\nStopped by {signalled}.", end=" ")
        status = 128 + signalled.number
    if status:
        print("Nothing was written.")
    return status


def _write(journal: Journal, arguments: Namespace) -> bool:
    action = "amend" if arguments.amend else _on_existing_files(journal.project)
    if action == "amend":
        return _amend(journal.project, arguments)
    if journal.entries.attempts:
        raise Refusal(
            "A task is unfinished. Go on with `ralph-loop resume`, or `ralph-loop cancel` it."
        )
    return action != "cancel" and _create(journal, arguments)


def _on_existing_files(root: str) -> str:
    existing = [name for name in write.SCAFFOLD if os.path.lexists(os.path.join(root, name))]
    if not existing:
        return "create"
    there = f"These files exist already: {', '.join(existing)}."
    if not sys.stdin.isatty():
        raise Refusal(
            f"{there} Add stories with --amend, or run `init` at a terminal to overwrite."
        )
    choices = {"a": "amend", "o": "overwrite", "c": "cancel"}
    question = f"{there}\n[a]mend, [o]verwrite or [c]ancel"
    answer = interview.ask(question, "c", lambda answer: answer[:1].lower() in choices)
    return choices[answer[0].lower()]


def _create(journal: Journal, arguments: Namespace) -> bool:
    root = journal.project
    typed, configured = arguments.check or [], write.checks_in(root)
    chosen = typed or configured or detect.commands_for(root)
    draft = drafts.guess(root)._replace(checks=chosen, model=arguments.model)
    if arguments.agent or arguments.agent_command:
        draft = draft._replace(agent=_runner(arguments.agent))
    if isinstance(given := _given(arguments, []), Backlog):
        branch = given.branch if interview.BRANCH.fullmatch(given.branch) else draft.branch
        about = given.description or draft.description or draft.project
        draft = draft._replace(
            tasks=drafts.held_back(given.tasks), branch=branch, description=about
        )
    elif given:
        goal = headline(first[0], 300) if (first := re.search(r"\w.*", given)) else draft.project
        draft = draft._replace(description=printable(goal), branch=drafts.branch_for(goal))
    else:
        draft = interview.hold(draft)
        arguments.agent, arguments.agent_command = draft.agent, None
    if drafted := not draft.tasks:
        agent = _drafter(root, arguments, {})
        planning = Planning(agent, str(given or draft.description), draft, [])
        if not (proposal := planning.settle(ask=not arguments.yes)):
            return False
        accepted = [] if typed else _accepted_checks(proposal.checks, draft.checks, arguments.yes)
        draft = draft._replace(
            agent=_runner(agent.settings.agent),
            tasks=proposal.tasks,
            checks=draft.checks + accepted,
        )
        if given:  # In the interview, the user has chosen these.
            draft = draft._replace(description=proposal.description, branch=proposal.branch)
    planned = write.contents(root, draft, arguments.runtime)
    if not (drafted or _confirm(f"{planned['prd.json']}\n{show.checks(draft.checks)}", arguments)):
        return False
    write.write_all(root, planned)
    written = [name for name, text in planned.items() if text is not None]
    journal.update(lambda entries: entries._replace(scaffold=tuple(planned)))
    if typed or not (configured and arguments.yes):  # Nobody has read a cloned file's commands.
        trust.approve(root, trust.commands_in({"check": draft.checks}))
    show.say(f"Wrote {', '.join(written)}.\nStart with: {_next_command(draft, arguments)}")
    return True


def _amend(root: str, arguments: Namespace) -> bool:
    if arguments.runtime or arguments.check:
        raise Refusal("Amending only appends stories. Leave out --runtime and --check.")
    task_file = TaskFile(os.path.join(root, "prd.json"))
    old = write.amendable(task_file)["userStories"]
    given = _given(arguments, old) or Backlog(interview.stories())
    if isinstance(given, Backlog) and not given.tasks:
        given = interview.ask("What should the stories achieve", accept=bool)
    if isinstance(given, str):
        agent = _drafter(root, arguments, runner_field.options(task_file.read().runner))
        base = drafts.guess(root)._replace(checks=write.checks_in(root))
        if not (proposal := Planning(agent, given, base, old).settle(ask=not arguments.yes)):
            return False
        tasks = proposal.tasks
    else:
        if arguments.agent:
            raise Refusal("These stories need no drafting, so leave out --agent.")
        if not (tasks := drafts.to_add(given.tasks)):
            raise Refusal(f"{arguments.source} has no open task to add.")
        shown = json.dumps(drafts.stories(tasks, old), indent=2, ensure_ascii=False)
        if not _confirm(shown, arguments):
            return False
    document = write.amendable(task_file)  # The user may have edited it in the meantime.
    new = drafts.stories(tasks, document["userStories"])
    write.append(task_file, document, new)
    print(f"Added {', '.join(story['id'] for story in new)}.\nGo on with: ralph-loop tasks")
    return True


def _given(arguments: Namespace, existing: list[Json]) -> Backlog | str | None:
    """Returns the tasks or the prose that the user named, or None for an interview."""
    if arguments.idea is None and arguments.source is None:
        return None
    return spec.read(arguments.idea, arguments.source, [story["id"] for story in existing])


def _drafter(root: str, arguments: Namespace, runner: dict[str, object]) -> drafter.Drafter:
    typed = driving.typed_options(arguments)
    typed.pop("check", None)
    subfolder = projects.subfolder(root, os.getcwd())
    agent = driving.with_approval(lambda: drafter.Drafter(root, subfolder, typed, runner))
    if not (arguments.yes or sys.stdin.isatty()):
        raise Refusal("There is no terminal to show the draft at. Add --yes to accept it unseen.")
    return agent


def _runner(agent: str | None) -> str:
    """Returns the name for prd.json's runner, or none for an agent that is a command."""
    if not agent or fallback.is_acp(agent):
        return ""
    return choice.worker(Settings(agent=agent)).name


def _accepted_checks(proposed: list[str], chosen: list[str], yes: bool) -> list[str]:
    """Asks about each command that the agent proposed. Only the user's own answer adds one."""
    new = [command for command in proposed if command not in chosen]
    if chosen == [NO_CHECK] or not new:
        return []
    if not yes:
        question = "The agent proposes the check {}. Run it for each story"
        return [each for each in new if interview.confirm(question.format(json.dumps(each)))]
    listed = trust.show(trust.commands_in({"check": new}))
    print(f"The agent proposed these checks, which --yes does not add:\n{listed}")
    print("To use one, put it in .ralph-loop.toml and run `ralph-loop trust`.")
    return []


def _next_command(draft: Draft, arguments: Namespace) -> str:
    """Adds the typed options that prd.json has no place for."""
    names = () if draft.agent else ("agent", "agent_command", "model", *drafter.ORACLE_OPTIONS)
    typed = driving.typed_options(arguments)
    if draft.checks:  # An oracle that is typed would judge every story on top of them.
        typed = {name: typed[name] for name in typed if name not in drafter.ORACLE_OPTIONS}
    options = [word for name in names if name in typed for word in (flag(name), str(typed[name]))]
    return f"{write.command_for(arguments.runtime)} {shlex.join(options)}".strip()


def _confirm(draft: str, arguments: Namespace) -> bool:
    show.say(f"\n{draft}\n")
    return bool(arguments.yes or interview.confirm("Write this"))
