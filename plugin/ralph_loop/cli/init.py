import json
import os
import sys
from argparse import ArgumentParser, Namespace

from ralph_loop.backlog.scaffold import draft as drafts
from ralph_loop.backlog.scaffold import interview, write
from ralph_loop.backlog.task_file import TaskFile
from ralph_loop.cli import shared
from ralph_loop.config import trust, values
from ralph_loop.core.backlog import TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable
from ralph_loop.git.project import find_for_loop
from ralph_loop.git.repository import Repository
from ralph_loop.store.journal import Journal
from ralph_loop.verify import detect


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--amend", action="store_true", help="only append stories to prd.json")
    add("--from", dest="source", metavar="FILE", help="take the stories from this task file")
    add("--runtime", choices=write.RUNTIMES, help="also write a launcher, .ralph/ralph.EXT")
    add("--agent", choices=drafts.RUNNER_ARGUMENTS, help="the agent (the first found)")
    help = "must pass for each story (the tests found)"
    add("--check", action="append", metavar="CMD", help=help)
    add("--yes", action="store_true", help="write the draft without asking")


def run(arguments: Namespace) -> int:
    shared.refuse_inside_loop("init")
    root = Repository.of(find_for_loop(os.getcwd())).root
    if arguments.yes and not arguments.source:
        raise Refusal("--yes asks nothing, so the stories must come from a file. Add --from FILE.")
    journal = Journal(root)
    with journal.exclusive():
        choice = "amend" if arguments.amend else _on_existing_files(root)
        if journal.entries.attempts and choice != "amend":
            raise Refusal(
                "A task is unfinished. Go on with `ralph-loop resume`, or `ralph-loop cancel` it."
            )
        if choice == "amend":
            written = _amend(root, arguments)
        else:
            written = choice != "cancel" and _create(journal, arguments)
    if not written:
        print("Nothing was written.")
    return 0 if written else 5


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
    values.checked({"check": typed})
    draft = drafts.guess(root)
    chosen = typed or configured or detect.commands_for(root)
    draft = draft._replace(agent=arguments.agent or draft.agent, checks=chosen)
    if arguments.source:
        found = TaskFile(arguments.source).read()
        branch = found.branch if interview.BRANCH.fullmatch(found.branch) else draft.branch
        about = found.description or draft.description or draft.project
        tasks = drafts.held_back(found.tasks)
        draft = draft._replace(tasks=tasks, branch=branch, description=about)
    else:
        draft = interview.hold(draft)
    planned = write.contents(root, draft, arguments.runtime)
    commands = trust.commands_in({"check": draft.checks})
    checks = trust.show(commands) or "  none, so the oracle will judge every story"
    if not _confirm(f"{planned['prd.json']}\nChecks:\n{checks}", arguments):
        return False
    write.write_all(root, planned)
    written = [name for name, text in planned.items() if text is not None]
    journal.update(lambda entries: entries._replace(scaffold=tuple(planned)))
    if typed or not (configured and arguments.yes):  # Nobody has read a cloned file's commands.
        trust.approve(root, commands)
    print(f"Wrote {', '.join(written)}.\nStart with: {write.command_for(arguments.runtime)}")
    return True


def _amend(root: str, arguments: Namespace) -> bool:
    if arguments.runtime or arguments.agent or arguments.check:
        raise Refusal("Amending only appends stories. Leave out --runtime, --agent and --check.")
    task_file = TaskFile(os.path.join(root, "prd.json"))
    old = write.amendable(task_file)
    tasks = TaskFile(arguments.source).read().tasks if arguments.source else interview.stories()
    open_tasks = [task for task in drafts.held_back(tasks) if task.status is TaskStatus.OPEN]
    new = drafts.stories(open_tasks, old["userStories"])
    if not new:
        raise Refusal(f"{arguments.source} has no open task to add.")
    if not _confirm(json.dumps(new, indent=2, ensure_ascii=False), arguments):
        return False
    write.append(task_file, old, new)
    print(f"Added {', '.join(story['id'] for story in new)}.\nGo on with: ralph-loop tasks")
    return True


def _confirm(draft: str, arguments: Namespace) -> bool:
    print(printable(f"\n{draft}\n"))
    return bool(arguments.yes or interview.confirm("Write this"))
