"""Every option: one name for slash commands, the command line and config files."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

ULTRAWORK_ITERATIONS = 500


class Strategy(StrEnum):
    CONTINUE = auto()
    RESET = auto()


class Settings(NamedTuple):
    """The options of one loop, frozen when it starts. Durations are in seconds."""

    max_iterations: int = 100
    completion_promise: str = "DONE"
    strategy: Strategy = Strategy.CONTINUE
    stall_limit: int = 5
    ultrawork: bool = False
    oracle_model: str | None = None
    oracle_timeout: float = 600
    max_rejections: int = 5


class Kind(Enum):
    """What an option's value is. The text stands for it in help and in error messages."""

    SWITCH = "true or false"
    COUNT = "a whole number from 1"
    COUNT_OR_OFF = "a whole number, or 0 for off"
    DURATION = "a duration such as 90s, 5m or 2h"
    NAME = "a name"
    PROMISE = "up to 100 characters without < or >, and not BLOCKED"
    STRATEGY = "continue or reset"
    COMMAND = "a command"


class Option(NamedTuple):
    kind: Kind
    help: str
    repeats: bool = False
    user_only: bool = False  # never read from a project's file
    implies_ultrawork: bool = False
    headless_only: bool = False


OPTIONS = {
    "max_iterations": Option(Kind.COUNT, "most turns (default 100; ultrawork 500)"),
    "completion_promise": Option(Kind.PROMISE, "the text inside <promise> (default DONE)"),
    "strategy": Option(Kind.STRATEGY, "keep the conversation, or start each turn fresh"),
    "stall_limit": Option(Kind.COUNT_OR_OFF, "most turns in a row with no new work (default 5)"),
    "ultrawork": Option(Kind.SWITCH, "the oracle must approve the claim"),
    "oracle_model": Option(Kind.NAME, "the oracle's model", implies_ultrawork=True),
    "oracle_timeout": Option(Kind.DURATION, "time for one oracle call (default 10m)"),
    "max_rejections": Option(Kind.COUNT, "most oracle rejections in a row (default 5)"),
    "context_limit": Option(Kind.COUNT, ""),
    "oracle": Option(Kind.NAME, "", implies_ultrawork=True),
    "oracle_command": Option(Kind.COMMAND, "", implies_ultrawork=True),
    "agent": Option(Kind.NAME, "", headless_only=True),
    "agent_command": Option(Kind.COMMAND, "", headless_only=True),
    "model": Option(Kind.NAME, "", headless_only=True),
    "yolo": Option(Kind.SWITCH, "", user_only=True, headless_only=True),
    "agent_arg": Option(Kind.NAME, "", repeats=True, user_only=True, headless_only=True),
    "retries": Option(Kind.COUNT, ""),
    "retry_delay": Option(Kind.DURATION, ""),
    "hang_timeout": Option(Kind.DURATION, "", headless_only=True),
    "idle_timeout": Option(Kind.DURATION, "", headless_only=True),
    "turn_timeout": Option(Kind.DURATION, "", headless_only=True),
    "json": Option(Kind.SWITCH, "", headless_only=True),
    "check": Option(Kind.COMMAND, "", repeats=True),
    "check_timeout": Option(Kind.DURATION, ""),
    "protect": Option(Kind.NAME, "", repeats=True),
    "allow_test_changes": Option(Kind.SWITCH, "", user_only=True),
    "max_time": Option(Kind.DURATION, ""),
    "max_tokens": Option(Kind.COUNT, ""),
    "max_cost": Option(Kind.NAME, ""),
    "notify": Option(Kind.COMMAND, ""),
}

# Known by name so that they are refused, and never mistaken for part of a task.
RESERVED = OPTIONS.keys() - set(Settings._fields)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
