"""Asks the oracle, in a child conversation that can only read."""

from ralph_loop.agents.failures import AgentFailed
from ralph_loop.agents.opencode import oracle
from ralph_loop.core.errors import RalphError
from ralph_loop.core.loop import Loop
from ralph_loop.core.text import duration
from ralph_loop.hosts.opencode.client import Sender
from ralph_loop.hosts.opencode.turns import Errored, Replied, Stopped, Turns
from ralph_loop.system import cancel, clock


def ask(turns: Turns, loop: Loop, text: str, worker: Sender, rules: list[oracle.Rule]) -> str:
    token, limit = cancel.current(), loop.settings.oracle_timeout
    token.check()
    title = f"Oracle for iteration {loop.iteration}"
    sender = worker | {"agent": oracle.AGENT}
    session = turns.client.create(
        title, sender, oracle.read_only(rules), parent=loop.owner.conversation
    )
    turns.begin(session, sender, text)
    watch = clock.Stopwatch()
    while not 0 < limit < watch.read() and not token.cancelled:
        with turns.idle_signal:
            turns.idle_signal.wait(0.2)
        match turns.outcome(session, after=""):
            case Replied(text=reply):
                return reply
            case Errored(failure=failure):
                raise AgentFailed(failure)
            case Stopped(why):
                raise RalphError(why)
    turns.abort(session)
    raise RalphError(f"It did not answer within {duration(limit)} (--oracle-timeout).")
