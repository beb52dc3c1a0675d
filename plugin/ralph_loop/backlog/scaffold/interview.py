"""Asks the questions of `init`."""

import re
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress

from ralph_loop.backlog.scaffold.draft import RUNNER_ARGUMENTS, Draft, branch_for
from ralph_loop.core.backlog import Task, TaskStatus
from ralph_loop.core.errors import Refusal
from ralph_loop.core.text import printable

BRANCH = re.compile(r"[\w-]+(?:/[\w-]+)*", re.ASCII)


def ask(question: str, default: str = "", accept: Callable[[str], object] = lambda _: True) -> str:
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    if sys.stdin.isatty():
        with suppress(ImportError):  # Where it exists, it lets the arrow keys edit an answer.
            import readline  # noqa: F401
    while True:
        try:
            answer = input(printable(prompt)).strip()
        except EOFError:
            raise Refusal(
                "There was no answer, so nothing was written. "
                'Without a terminal, use: ralph-loop init "IDEA" --yes, or --from FILE --yes'
            ) from None
        if accept(answer or default):
            return answer or default
        print("That is not a valid answer. Try again.")


def hold(draft: Draft) -> Draft:
    print("Press Enter to accept the default in brackets.")
    agents = ", ".join(RUNNER_ARGUMENTS)
    agent = ask(f"Agent ({agents})", draft.agent, lambda answer: answer.lower() in RUNNER_ARGUMENTS)
    if not shutil.which(agent := agent.lower()):
        print(f"{agent} is not on PATH yet.")
    goal = ask("1. The goal, in one line", draft.description, bool)
    why = ask("2. Who is it for, and what is their problem (optional)")
    print("3. The stories, each small enough for one sitting.")
    tasks = stories()
    print("4. Commands that must pass, such as tests, lint and type checks.")
    checks = [check for check in draft.checks if confirm(f"   Use `{check}`", default="y")]
    checks += iter(lambda: ask("   Another command (Enter to go on)"), "")
    branch = ask("5. The branch (letters, digits, - _ /)", branch_for(goal), BRANCH.fullmatch)
    project = ask("6. The project's name", draft.project, bool)
    about = "\n\n".join(filter(None, [goal, why]))
    return Draft(agent, project, about, branch, checks, tasks, draft.model)


def stories() -> list[Task]:
    """Returns none if the user, at a terminal, leaves them to an agent."""
    tasks: list[Task] = []
    optional = sys.stdin.isatty()
    question = "   Story 1 (Enter to have an agent draft them)" if optional else "   Story 1"
    while title := ask(question, accept=lambda answer: answer or tasks or optional):
        criteria = tuple(iter(lambda: ask("      It is done when (Enter to go on)"), ""))
        id = str(len(tasks))
        tasks.append(Task(id, id, title, TaskStatus.OPEN, {}, criteria=criteria))
        question = f"   Story {len(tasks) + 1} (Enter to go on)"
    return tasks


def confirm(question: str, default: str = "n") -> bool:
    answer = ask(f"{question}? y/n", default, lambda text: text.lower() in ("y", "yes", "n", "no"))
    return answer[0] in "yY"
