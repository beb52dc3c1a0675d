"""The settings of one loop."""

from enum import StrEnum, auto
from typing import NamedTuple

NO_ORACLE = NO_CHECK = "none"


class Strategy(StrEnum):
    CONTINUE = auto()
    RESET = auto()
    AUTO = auto()


class Sandbox(StrEnum):
    AUTO = auto()
    FULL = auto()
    OFF = auto()


class Bubblewrap(NamedTuple):
    program: str
    overlays: bool


class Settings(NamedTuple):
    """The options of one loop, frozen when it starts. Times are in seconds; a limit of 0 is off."""

    max_iterations: int = 100
    completion_promise: str = "DONE"
    strategy: Strategy = Strategy.CONTINUE
    context_limit: int = 100_000
    stall_limit: int = 5
    max_time: float = 0
    max_tokens: int = 0
    max_cost: float = 0
    retries: int = 3
    retry_delay: float = 5
    notify: str | None = None

    check: tuple[str, ...] = ()
    check_timeout: float = 600
    protect: tuple[str, ...] = ()
    allow_test_changes: bool = False

    ultrawork: bool = False
    oracle: str | None = None
    oracle_model: str | None = None
    oracle_command: str | None = None
    oracle_timeout: float = 600
    max_rejections: int = 5

    agent: str | None = None
    agent_command: str | None = None
    model: str | None = None
    yolo: bool = False
    agent_arg: tuple[str, ...] = ()
    hang_timeout: float | None = None
    idle_timeout: float = 1200
    turn_timeout: float = 0
    json: bool = False

    allow_old_failures: bool = False
    fallback: tuple[str, ...] = ()
    detach: bool = False
    sandbox: Sandbox | None = None
    minimize: str | None = None
    maximize: str | None = None
    target: float | None = None

    # The rest is no option, but found out at the start.
    bubblewrap: Bubblewrap | None = None  # If set, the project's code runs only through it.
    found_tests: tuple[str, ...] = ()  # With no check, these may not get worse.
    metric_subfolder: str = ""

    @property
    def metric(self) -> str:
        return self.minimize or self.maximize or ""

    @property
    def may_ask_oracle(self) -> bool:
        """With a metric no oracle rules on a doubt, so only ultrawork asks one."""
        return self.ultrawork or bool(self.check and not self.metric)

    @property
    def sign(self) -> int:
        return 1 if self.maximize else -1

    @property
    def sandbox_mode(self) -> Sandbox:
        return self.sandbox or (Sandbox.OFF if self.yolo else Sandbox.AUTO)
