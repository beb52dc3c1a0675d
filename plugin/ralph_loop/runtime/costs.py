"""What a loop has cost, in figures and words. Rates load only for a limit or a screen."""

from ralph_loop.core.events import Spent
from ralph_loop.core.loop import Loop
from ralph_loop.core.spending import Rates
from ralph_loop.core.state import Usage
from ralph_loop.core.text import duration


def priced(loop: Loop, in_flight_too: bool = False) -> Loop:
    """Returns the loop with all the rates that its cost needs. Writes nothing."""
    unreported = (each for each in loop.spent.shares if not each.usage.cost)
    all_calls = in_flight_too or not loop.running
    models = {each.usage.model for each in unreported if all_calls or not each.call}
    return loop._replace(spent=loop.spent.with_rates(_new_rates(loop, models)))


def with_rates(loop: Loop, bill: Spent, at_hand: bool = False) -> Spent:
    """Adds its model's rates to a bill, if --max-cost needs them or they are `at_hand`."""
    if bill.usage.cost or not (loop.settings.max_cost or at_hand):
        return bill
    return bill.replace(rates=_new_rates(loop, {bill.usage.model}))


def spending(loop: Loop) -> str:
    spent = priced(loop).spent
    payers = {each.oracle for each in spent.priced if each.usage.cost}
    unpriced = {each.oracle for each in spent.priced if not each.has_cost}
    who = "some calls" if payers & unpriced else "the oracle" if True in payers else "the agent"
    share = f" for {who} alone" if spent.cost_is_partial else ""
    return f"{duration(spent.seconds)}, {usage(spent.total)}{share}"


def usage(spent: Usage) -> str:
    tokens = f"{spent.tokens:,} tokens" + (" (estimated)" if spent.estimated else "")
    return f"{tokens}, {cost(spent)}" if spent.cost else tokens


def cost(spent: Usage, short: bool = False) -> str:
    if not spent.cost_estimated:
        return dollars(spent.cost)
    return f"~{dollars(spent.cost)}" if short else f"{dollars(spent.cost)} (estimated)"


def dollars(cost: float) -> str:
    return f"${cost:.2f}" if cost >= 0.1 else f"${cost:.4f}"


def _new_rates(loop: Loop, models: set[str]) -> tuple[Rates, ...]:
    if not (new := models - {"", *(each.model for each in loop.spent.rates)}):
        return ()
    from ralph_loop.agents import prices

    return tuple(map(prices.rates, sorted(new)))
