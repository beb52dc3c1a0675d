"""Whatever the text, a parser gives a result or a refusal."""

import json
import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_loop.agents import failures
from ralph_loop.config import config_file
from ralph_loop.config.options import OPTIONS
from ralph_loop.core.errors import Refusal
from ralph_loop.core.settings import Settings
from ralph_loop.store.codec import decode, encode
from ralph_loop.verify.guard import mixed, scripts
from tests.fuzz.events import spoilt
from tests.fuzz.parsers import HUGE, NOW, PARSERS, read_config


def texts(name):
    pieces = st.sampled_from(PARSERS[name].fragments) | st.characters() | st.just(HUGE)
    return st.lists(st.sampled_from(PARSERS[name].fragments) | pieces, max_size=12).map("".join)


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=150)
@given(data=st.data())
def test_a_result_or_a_refusal(sandbox, name, data):
    try:
        result = PARSERS[name].run(data.draw(texts(name)))
    except Refusal as refusal:
        result = str(refusal)
    assert result is not None


RESETS = [
    "try again in 5ſ", "try again in 5 mıllis", "try again in ...s", "resets ſep 3 at 5pm",
    *(
        f"resets {day}{time}{zone}"
        for day in ("", "Feb 30 ", "Jan 1, 0000, ", "Jan 1, 0001, ", "Dec 31, 9999, ")
        for time in ("12am", "11:59pm", "99:99")
        for zone in ("", " (Asia/Tokyo)", " (America)", " (/etc)", " (tzdata)")
    ),
]  # fmt: skip


def test_a_usage_limit_with_an_impossible_time_is_still_one():
    for reset in RESETS:
        failure = failures.classify(f"Usage limit reached, {reset}", NOW)
        assert failure.kind == "usage_limit", reset
        assert math.isfinite(failure.until), reset
        assert failure.until <= NOW + failures.LONGEST_WAIT, reset


VALUES = [
    "true", "0", "-1", "2.5", "nan", "inf", "1e400", '""', '" "', '"1e400"', '"\\u0000"', "[]",
    "[1]", "[[1]]", "[{a = 1}]", "1979-05-27", "9" * 4300, f'"{"9" * 4300}"', f"0x{HUGE}",
    f"[0x{HUGE}]",
]  # fmt: skip


@pytest.mark.parametrize("name", sorted(OPTIONS.keys() & Settings._fields))
def test_a_value_that_is_accepted_can_be_stored_and_doubled(name):
    accepted = []
    for value in [*VALUES, '"reset"', '"auto"', "1"]:
        with suppress(Refusal):
            accepted.append(Settings()._replace(**read_config(f"{name} = {value}")))
    assert accepted
    for each in accepted:
        assert decode(Settings, json.loads(json.dumps(encode(each), allow_nan=False)), "") == each
        assert all(math.isfinite(2.0 * n) for n in each if isinstance(n, int))


def test_keywords_are_words_whatever_the_file_holds(project):
    for value in VALUES:
        project.write(".ralph-loop.toml", f"keywords = {value}")
        assert all(type(word) is str for word in config_file.keywords(str(project.path)))


def test_a_key_of_very_many_parts_is_not_parsed():
    deep = "a . 'b'.\"c\"." * 100 + "d = 1"
    with pytest.raises(Refusal, match="too many parts"):
        read_config(deep)
    assert mixed.with_original_steering("Cargo.toml", "a = 1", deep, keep_added=False) == "a = 1"
    assert len(read_config(f"protect = {json.dumps(['a.b.c'] * 500)}")["protect"]) == 500


PACKAGE = {"scripts": {"test": "sh test.sh", "pretest": "ls"}, "jest": {"bail": 1}}


def test_any_one_odd_value_in_package_json():
    usual = json.dumps(PACKAGE)
    for odd in [*map(json.dumps, spoilt(PACKAGE)), "[" * 100_000]:
        assert scripts.run_by(["npm test"], "/p", {"package.json": odd}.__getitem__) <= {"test.sh"}
        restored = mixed.with_original_steering("package.json", usual, odd, keep_added=False)
        assert json.loads(restored or odd)["scripts"]["test"] == "sh test.sh"


@pytest.mark.parametrize("today", ["tool = 1", "tool = 'a'", "tool = [1]", "[[tool]]\na = 1"])
def test_a_table_that_became_a_value_is_put_back(today):
    usual = "[tool.pytest]\na = 1\n"
    assert mixed.with_original_steering("pyproject.toml", usual, today, keep_added=False) == usual
