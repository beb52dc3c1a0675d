"""The comparison of two runs of a check."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop.core import results
from ralph_loop.core.results import CheckRun, Result

MARKS = {".": Result.PASSED, "s": Result.SKIPPED, "F": Result.FAILED, "E": Result.BROKEN}


def run(tests="", **more):
    """`tests` is such as "a. bF": the test a passed, and b failed."""
    found = {each[:-1]: MARKS[each[-1]] for each in tests.split()}
    problem = "failed" if any(result.failed for result in found.values()) else ""
    return CheckRun("check", tests=found, **({"problem": problem} | more))


RUNS = st.dictionaries(st.sampled_from("abcde"), st.sampled_from(list(MARKS))).map(
    lambda marks: run(" ".join(name + mark for name, mark in marks.items()))
)


@pytest.mark.parametrize(
    ("before", "now", "fixed"),
    [
        (run("aF b."), run("a. b."), ["a"]),
        (run("a."), run("a. b."), []),
        (run("aF"), run("as"), []),
        (run("aF"), run(), []),
        (run("fileE"), run("file::a. other::b."), ["file::a"]),
        (run("fileE"), run(), []),
        (run(problem="failed"), run(), ["`check`"]),
        (run("aF", timed_out=True), run("a."), []),
    ],
)
def test_what_went_from_failing_to_passing(before, now, fixed):
    assert results.fixed(before, now) == fixed


@pytest.mark.parametrize(
    ("before", "now", "lost"),
    [
        (run("a. bF"), run("a."), ["b"]),
        (run("a. b."), run("a. bs c."), ["b"]),
        (run("a[1]. b."), run("a[2]. b."), []),
        (run("as b."), run("b."), []),
        (run("fileE"), run(), ["file"]),
        (run("fileE"), run("file::a."), []),
    ],
)
def test_what_no_longer_runs(before, now, lost):
    assert results.lost(before, now) == lost


@pytest.mark.parametrize(
    ("reruns", "problem", "flaky"),
    [
        (["a.", "a. b."], "", ("a",)),
        (["aF"], "failed", ()),
        (["a.", "aF b."], "failed", ()),
        (["as", "as b."], "failed", ()),
        (["a.", "a. bF"], "failed", ("a",)),
    ],
)
def test_only_two_passing_reruns_make_a_test_flaky(reruns, problem, flaky):
    waiting = list(map(run, reruns))
    result = results.without_flakes(run("aF b."), lambda only: waiting.pop(0))
    assert (result.problem, result.flaky, waiting) == (problem, flaky, [])


@given(RUNS)
def test_a_run_shows_and_loses_nothing_against_itself(same):
    assert results.fixed(same, same) == results.lost(same, same) == []


@given(RUNS, RUNS)
def test_only_failures_that_the_baseline_names_are_old(before, now):
    if results.only_old_failures(before, now):
        assert set() < set(now.failures) <= set(before.failures)
    assert not results.only_old_failures(before, now._replace(stopped_early=True))
