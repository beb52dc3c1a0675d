"""What a loop has spent, and what that cost where no agent said."""

from functools import reduce
from typing import NamedTuple

from ralph_loop.core.state import Usage

MAX_SHARES = 50


class Rates(NamedTuple):
    """A model's dollars for one token of each kind."""

    model: str
    known: bool = False
    input: float = 0
    cached: float = 0
    cache_write: float = 0
    output: float = 0

    def cost_of(self, usage: Usage) -> float:
        plain = max(0, usage.tokens - usage.cached - usage.cache_writes - usage.output)
        cache = usage.cached * self.cached + usage.cache_writes * self.cache_write
        return plain * self.input + cache + usage.output * self.output


class Share(NamedTuple):
    """What one model spent in one role. Its cost is 0 unless the agent reported one."""

    usage: Usage
    oracle: bool = False
    agent: str = ""
    call: str = ""  # This call of the agent may yet report what these tokens cost.
    excused: bool = False  # The user resumed the loop, knowing that these have no price.

    @property
    def payer(self) -> tuple[bool, str, str]:
        return self.oracle, self.agent, self.usage.model

    @property
    def has_cost(self) -> bool:
        return bool(self.usage.cost or self.usage.cost_estimated or not self.usage.tokens)


class Spending(NamedTuple):
    usage: Usage = Usage()  # This has only the reported cost. `total` adds the estimates.
    in_conversation: Usage = Usage()  # Some agents report only running totals.
    bills: tuple[str, ...] = ()  # Only the latest few are kept.
    seconds: float = 0
    as_of: float = 0  # This is when `seconds` was last updated, by the awake clock.
    oracle: Usage = Usage()  # This is the oracle's part of `usage`.
    shares: tuple[Share, ...] = ()
    rates: tuple[Rates, ...] = ()

    def plus(self, new: Share) -> "Spending":
        spent = self._replace(usage=self.usage.plus(new.usage))
        if new.oracle:
            spent = spent._replace(oracle=self.oracle.plus(new.usage))
        shares = [each if each.call == new.call else each._replace(call="") for each in self.shares]
        if len(shares) >= MAX_SHARES and new.payer not in {each.payer for each in shares}:
            new = new._replace(usage=new.usage._replace(model=""))
        if new.call and new.usage.cost:  # The cost covers what the call has spent so far.
            earlier = [each.usage for each in shares if each.call]
            new = new._replace(usage=reduce(Usage.plus, [*earlier, new.usage]), call="")
            shares = [each for each in shares if not each.call]
        return spent._replace(shares=_merged([*shares, new]))

    def with_rates(self, rates: tuple[Rates, ...]) -> "Spending":
        by_model = {each.model: each for each in (*rates, *self.rates)}
        return self._replace(rates=tuple(by_model.values())[-MAX_SHARES:]) if rates else self

    def excused(self) -> "Spending":
        """Lets the loop go on under --max-cost, whatever has had no price so far."""
        return self._replace(shares=_merged([x._replace(excused=True) for x in self.shares]))

    @property
    def priced(self) -> list[Share]:
        """All that was spent, with an estimate where no cost was reported and we can make one."""
        shares = [each._replace(usage=self._estimate(each)) for each in self.shares]
        # Earlier versions kept only the sums.
        for oracle, rest in ((False, self.usage.beyond(self.oracle)), (True, self.oracle)):
            own = (each.usage for each in self.shares if each.oracle == oracle)
            if (rest := reduce(Usage.beyond, own, rest)).tokens or rest.cost > 1e-9:
                shares.append(Share(rest._replace(model=""), oracle, excused=True))
        return shares

    @property
    def by_payer(self) -> list[Share]:
        return by_payer(self.priced)

    @property
    def total(self) -> Usage:
        return sum_of(self.priced)

    @property
    def lacks_a_cost(self) -> bool:
        return not all(each.has_cost for each in self.priced)

    @property
    def cost_is_partial(self) -> bool:
        """Whether the cost of only some calls is known."""
        return bool(self.total.cost) and self.lacks_a_cost

    @property
    def whole_cost(self) -> float:
        """The cost, or 0 if it is not known in full."""
        return 0 if self.cost_is_partial else self.total.cost

    @property
    def uncounted(self) -> Share | None:
        """Something that --max-cost cannot count, if there is any."""
        return next((each for each in self.priced if not (each.has_cost or each.excused)), None)

    def _estimate(self, share: Share) -> Usage:
        """Goes by the model's rates, or else by what the agent has reported for that model."""
        usage = share.usage
        if share.has_cost:
            return usage
        for rates in self.rates:
            if rates.known and rates.model == usage.model:
                return usage._replace(cost=rates.cost_of(usage), cost_estimated=True)
        paid = sum_of([x for x in self.shares if x.usage.cost and x.payer[1:] == share.payer[1:]])
        if paid.tokens:
            return usage._replace(cost=usage.tokens * paid.cost / paid.tokens, cost_estimated=True)
        return usage


def sum_of(shares: list[Share]) -> Usage:
    return reduce(Usage.plus, (each.usage for each in shares), Usage())


def by_payer(shares: list[Share]) -> list[Share]:
    """Sums up what each model spent in each role. The worker comes first."""
    used = (each for each in shares if each.usage.tokens or each.usage.cost)
    payers = sorted(dict.fromkeys(each.payer for each in used), key=lambda payer: payer[0])
    return [Share(sum_of([x for x in shares if x.payer == each]), *each[:2]) for each in payers]


def _merged(shares: list[Share]) -> tuple[Share, ...]:
    merged: dict[object, Share] = {}
    for each in shares:
        key = each.payer, each.call, each.excused, bool(each.usage.cost)
        earlier = merged[key].usage if key in merged else Usage()
        merged[key] = each._replace(usage=earlier.plus(each.usage))
    return tuple(merged.values())
