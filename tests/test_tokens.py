import os
from concurrent.futures import ThreadPoolExecutor

from ralph_loop.prompts import tokens


def test_threads_can_count_for_the_first_time_together(sandbox, monkeypatch):
    monkeypatch.setattr("tiktoken.registry.ENCODINGS", {})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokens.count, ["Hello world"] * 4)) == [2] * 4
    assert "TIKTOKEN_CACHE_DIR" not in os.environ
