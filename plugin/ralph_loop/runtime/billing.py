"""Puts what one call of an agent spends into its loop's record, as it is spent."""

import os

from ralph_loop.agents import choice, prices
from ralph_loop.agents.call import AgentCall
from ralph_loop.core.events import Spent
from ralph_loop.core.loop import Loop
from ralph_loop.core.state import ToolCalls, Usage
from ralph_loop.runtime import costs
from ralph_loop.store import records
from ralph_loop.system import cancel


class Meter:
    def __init__(self, loop: Loop, call: AgentCall) -> None:
        self.loop, self.call = loop, call
        self._id = os.urandom(6).hex() if call.agent.reports_cost else ""
        self._billed = Usage(), ToolCalls()

    @property
    def model(self) -> str:
        return self.call.reader.model or choice.model_of(self.call.agent, self.call.job.model)

    def poll(self) -> None:
        needs_rates = self.loop.settings.max_cost or not self.call.agent.reports_cost
        if needs_rates and self.model:
            prices.load_in_background()  # The agent is working, so nobody waits for this.
        if self.call.reader.more_to_come and self.call.reader.usage:
            self.bill()

    def bill(self) -> None:
        reader, (billed, noted) = self.call.reader, self._billed
        self._billed = usage, tools = reader.usage or Usage(), reader.tools
        if (usage, tools) == (billed, noted):
            return
        due = usage.beyond(billed)._replace(model=usage.model or self.model)
        bill = Spent(
            os.urandom(6).hex(), due, reader.more_to_come, self.call.agent.name, self._id,
            tools.beyond(noted),
        )  # fmt: skip
        bill = costs.with_rates(self.loop, bill, at_hand=prices.loaded.is_set())
        if not records.of_loop(self.loop).apply(bill)[0].running:
            cancel.current().cancel()  # The next poll would be too late for the budget.
