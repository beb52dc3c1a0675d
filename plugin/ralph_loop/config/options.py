"""Every option: one name for slash commands, the command line and config files."""

from enum import Enum, auto
from typing import NamedTuple

ULTRAWORK_ITERATIONS = 500
MAX_PARALLEL = 64


class Kind(Enum):
    """What an option's value is: its placeholder in help, and its description in errors."""

    SWITCH = "", "true or false"
    COUNT = "N", "a whole number from 1"
    COUNT_OR_OFF = "N", "a whole number, or 0 for off"
    NUMBER = "X", "a number"
    DOLLARS = "USD", "an amount in dollars above 0, such as 2.50"
    DURATION = "D", "a duration such as 90s, 5m or 2h"
    NAME = "NAME", "a name that begins with no dash"
    FALLBACK = "AGENT[:MODEL]", "an agent, such as codex or claude:sonnet"
    GLOB = "GLOB", "a path or a pattern, such as tests/** or *.lock"
    ARGUMENT = "ARG", "an argument"
    PROMISE = "TEXT", "up to 100 characters without < or >, and not BLOCKED"
    STRATEGY = "continue|reset|auto", "continue, reset or auto"
    SANDBOX = "auto|full|off", "auto, full or off"
    COMMAND = "CMD", "a command"
    SLOTS = "N", f"a number from 1 to {MAX_PARALLEL}"
    STAGES = "LIST", "all, or some of plan,audit,review"
    TEXT = "TEXT", "some text"

    def __init__(self, placeholder: str, description: str) -> None:
        self.placeholder = placeholder
        self.description = description


class Scope(Enum):
    ANYWHERE = auto()
    TERMINAL = auto()
    BACKLOG = auto()  # It is an option of a whole run of `tasks`.


class Option(NamedTuple):
    kind: Kind
    help: str
    scope: Scope = Scope.ANYWHERE
    repeats: bool = False
    user_only: bool = False  # It is never read from a project's file.
    uses_login: bool = False  # It acts in the user's name, outside this computer.
    implies_ultrawork: bool = False

    @property
    def needs_approval(self) -> bool:
        """Whether a project's file may set it only with the user's approval."""
        return self.kind is Kind.COMMAND or self.uses_login


def _oracle(kind: Kind, help: str) -> Option:
    return Option(kind, help, implies_ultrawork=True)


def _headless(kind: Kind, help: str, **traits: bool) -> Option:
    return Option(kind, help, Scope.TERMINAL, **traits)


def _backlog(kind: Kind, help: str, **traits: bool) -> Option:
    return Option(kind, help, Scope.BACKLOG, **traits)


OPTIONS = {
    "max_iterations": Option(Kind.COUNT, "most turns (100; in ultrawork 500)"),
    "completion_promise": Option(Kind.PROMISE, "the text inside <promise> (DONE)"),
    "strategy": Option(Kind.STRATEGY, "keep the conversation, start each turn fresh, or by size"),
    "context_limit": Option(Kind.COUNT, "tokens of context past which auto resets (100000)"),
    "stall_limit": Option(Kind.COUNT_OR_OFF, "most turns in a row with no new change (5)"),
    "max_time": Option(Kind.DURATION, "most time for the whole loop"),
    "max_tokens": Option(Kind.COUNT, "most tokens, the oracle's included"),
    "max_cost": Option(Kind.DOLLARS, "most cost, the oracle's included"),
    "retries": Option(Kind.COUNT, "attempts at one turn, in all (3)"),
    "retry_delay": Option(Kind.DURATION, "the first wait between attempts; it doubles (5s)"),
    "notify": Option(Kind.COMMAND, "runs at each ending, with the event as JSON on stdin"),
    "check": Option(
        Kind.COMMAND, "must pass on each claim; auto finds the tests, none runs none", repeats=True
    ),
    "check_timeout": Option(Kind.DURATION, "most time for one check (10m)"),
    "protect": Option(Kind.GLOB, "files that must end as they began", repeats=True),
    "allow_test_changes": Option(Kind.SWITCH, "raise no doubt about changed tests", user_only=True),
    "allow_old_failures": Option(
        Kind.SWITCH, "accept tests that already failed at the start", user_only=True
    ),
    "minimize": Option(Kind.COMMAND, "keep only turns that lower the last number that it prints"),
    "maximize": Option(Kind.COMMAND, "keep only turns that raise the last number that it prints"),
    "target": Option(Kind.NUMBER, "the score at which the loop is done"),
    "sandbox": Option(
        Kind.SANDBOX, "confine the checks (auto), the agent too (full), or nothing", user_only=True
    ),
    "ultrawork": Option(Kind.SWITCH, "an independent oracle must approve the claim"),
    "oracle": _oracle(Kind.NAME, "the oracle's agent (the worker's), or none"),
    "oracle_model": _oracle(Kind.NAME, "the oracle's model (the worker's)"),
    "oracle_command": _oracle(Kind.COMMAND, "any program as the oracle"),
    "oracle_timeout": Option(Kind.DURATION, "most time for one oracle call (10m)"),
    "max_rejections": Option(Kind.COUNT, "most oracle rejections in a row (5)"),
    "agent": _headless(Kind.NAME, "opencode, claude, codex, gemini, copilot, amp or acp:COMMAND"),
    "agent_command": _headless(Kind.COMMAND, "any program: prompt on stdin or as {PROMPT}"),
    "model": _headless(Kind.NAME, "the agent's model"),
    "fallback": _headless(
        Kind.FALLBACK, "takes over at a usage limit or a bad login", repeats=True
    ),
    "yolo": _headless(Kind.SWITCH, "skip the agent's permission checks", user_only=True),
    "agent_arg": _headless(Kind.ARGUMENT, "passed to the agent", repeats=True, user_only=True),
    "hang_timeout": _headless(Kind.DURATION, "most time an agent may linger after its result (5s)"),
    "idle_timeout": _headless(Kind.DURATION, "most silence from the agent (20m)"),
    "turn_timeout": _headless(Kind.DURATION, "most time for one turn"),
    "json": _headless(Kind.SWITCH, "JSON Lines on stdout; text for people on stderr"),
    "detach": _headless(Kind.SWITCH, "go on in the background, and print the id", user_only=True),
    "label": _backlog(Kind.TEXT, "with github: the issues with this label", repeats=True),
    "only": _backlog(Kind.TEXT, "work on the task with this id alone"),
    "max_turns": _backlog(Kind.COUNT_OR_OFF, "most turns in the whole run"),
    "parallel": _backlog(Kind.SLOTS, "tasks at a time, each in its own git worktree"),
    "setup": _backlog(Kind.COMMAND, "prepares the worktree for each task, as `npm ci` would"),
    "in_place": _backlog(Kind.SWITCH, "work in your own checkout, not in a worktree"),
    "stages": _backlog(Kind.STAGES, "stages to add: all, or some of plan,audit,review"),
    "pr": _backlog(Kind.SWITCH, "land each task through a reviewed pull request", uses_login=True),
    "no_merge": _backlog(Kind.SWITCH, "with --pr: leave the pull requests open"),
}

# Each pair is two ways to say one thing, so setting either overrides the other.
EXCLUSIVE = (("agent", "agent_command"), ("oracle", "oracle_command"), ("minimize", "maximize"))
FOR_METRIC = frozenset({"minimize", "maximize", "target"})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def names_in(*scopes: Scope) -> frozenset[str]:
    return frozenset(name for name, option in OPTIONS.items() if option.scope in scopes)


FLAGS = {flag(name): name for name in OPTIONS} | {"--tool": "agent"}
