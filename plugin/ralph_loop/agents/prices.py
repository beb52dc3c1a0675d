"""Looks up a model's prices in the table that genai-prices ships. Nothing is downloaded."""

import re
import threading
from contextlib import suppress
from functools import cache, lru_cache

from ralph_loop.core.errors import Refusal
from ralph_loop.core.spending import Rates

loaded = threading.Event()  # Loading takes a quarter of a second, and a lookup next to nothing.

_SAMPLE = 1000  # This many tokens are within each model's first tier of prices.


@lru_cache(maxsize=100)
def rates(model: str) -> Rates:
    """Prices `provider/model` at that provider's rates, or else at those of the model's maker."""
    provider, _, rest = model.partition("/")
    # Resellers put a path, or a region and a maker, before the name.
    bare = re.sub(r"^(?:[a-z-]+\.)+", "", model.rpartition("/")[2])
    for name, seller in [(rest, provider), (model, None), (bare, None)]:
        with suppress(LookupError):  # The table may have it under the next name.
            # A model that is listed with no price may not be free.
            if name and any(found := _per_token(name, seller)):
                return Rates(model, True, *found)
    return Rates(model)


def require(model: str) -> None:
    if not rates(model).known:
        raise Refusal(
            f"No price is known for the model {model}, so --max-cost could not be kept. "
            "Give a model by its full name, or use --max-tokens or --max-time."
        )


@cache
def load_in_background() -> None:
    threading.Thread(target=rates, args=["gpt-5"]).start()


def _per_token(model: str, provider: str | None) -> list[float]:
    from genai_prices import Usage, calc_price

    samples = [
        Usage(input_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_read_tokens=_SAMPLE),
        Usage(input_tokens=_SAMPLE, cache_write_tokens=_SAMPLE),
        Usage(output_tokens=_SAMPLE),
    ]
    try:
        found = [calc_price(sample, model, provider_id=provider) for sample in samples]
    finally:
        loaded.set()
    return [float(each.input_price + each.output_price) / _SAMPLE for each in found]
