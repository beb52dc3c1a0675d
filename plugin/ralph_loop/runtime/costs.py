"""Gives a loop the rates of its models, but only once a limit or a screen needs them."""

from ralph_loop.core.events import Spent
from ralph_loop.core.loop import Loop
from ralph_loop.core.spending import Rates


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


def _new_rates(loop: Loop, models: set[str]) -> tuple[Rates, ...]:
    if not (new := models - {"", *(each.model for each in loop.spent.rates)}):
        return ()
    from ralph_loop.agents import prices

    return tuple(map(prices.rates, sorted(new)))
