import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop.config.arguments import MAX_TASK_CHARS, parse
from ralph_loop.config.values import checked
from ralph_loop.core.errors import Refusal
from tests.support.cases import cases


@pytest.mark.parametrize("case", cases("arguments"), ids=lambda case: case["typed"])
def test_cases(case):
    if "refused" in case:
        named = "--max-iterations" if "names" in case["refused"] else None
        with pytest.raises(Refusal, match=named):
            checked(parse(case["typed"]).options)
        return
    task, options = parse(case["typed"])
    assert task == case["task"]
    assert {k: v if k == "check" else checked({k: v})[k] for k, v in options.items()} == case[
        "options"
    ]


@pytest.mark.parametrize(
    ("typed", "task", "options"),
    [
        ('"foo" and "bar"', '"foo" and "bar"', {}),
        ('"Say "hi" to him"', 'Say "hi" to him', {}),
        ("'don't stop'", "don't stop", {}),
        ("“Add --check to it” --ultrawork", "Add --check to it", {"ultrawork": True}),
        ('" padded "', " padded ", {}),
        ("Run `black --check .`", "Run `black --check .`", {}),
        ('Make "black --check ." pass', 'Make "black --check ." pass', {}),
        ("Fix\n```\nx --check y\n```", "Fix\n```\nx --check y\n```", {}),
        ("Add --mode, --project and -check", "Add --mode, --project and -check", {}),
        ("--color should work", "--color should work", {}),
        ("Go --Strategy\nreset\r\n", "Go", {"strategy": "reset"}),
        ("Go --check a --check='b c'", "Go", {"check": ["a", "b c"]}),
        (r'Go --check "python -c \"print(1)\""', "Go", {"check": ['python -c "print(1)"']}),
        ("Go --check \"grep 'a b' f\"", "Go", {"check": ["grep 'a b' f"]}),
        ("Continue --max-iterations 9", None, {"max_iterations": "9"}),
        ('"continue"', "continue", {}),
        ("continue the port", "continue the port", {}),
    ],
)
def test_task_and_options(typed, task, options):
    assert parse(typed) == (task, options)


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("Go --max_iterations 3", "mean --max-iterations"),
        ("Go -max-iterations 3", "mean --max-iterations"),
        ("--max-iter=3 Go", "mean --max-iterations"),
        ("Go --maxIterations 3", "mean --max-iterations"),
        ("Go --max-iterations3", "mean --max-iterations"),
        ("Go --max-iterations:3", "mean --max-iterations"),
        ("Go --max-iters 5", "mean --max-iterations"),
        ("--check python -m pytest Fix it", "add quotes"),
        ("--check pytest -q Fix it", "add quotes"),
        ("--check npm test Fix it", "add quotes"),
        ("Go --stratgey reset", "mean --strategy"),
        ("Go --max-iterations", "needs a value"),
        ("Go --strategy --ultrawork", "needs a value"),
        ("Go --completion-promise ALL GREEN", "quotes around a value"),
        ("Go --completion-promise 'ALL GREEN", "never closed"),
        ('""', "no task"),
        pytest.param("x" * (MAX_TASK_CHARS + 1), "Save it in a file", id="too long"),
    ],
)
def test_refusals_name_the_mend(typed, mend):
    with pytest.raises(Refusal, match=mend):
        parse(typed)


@given(st.text(st.sampled_from("ab \n\t'\"`$()\\!#-é"), min_size=1))
def test_a_task_with_no_option_is_kept_exactly(middle):
    task = f"Do {middle} now"
    assert parse(task) == (task, {})
    assert parse(f"--max-iterations 3 {task}") == (task, {"max_iterations": "3"})
