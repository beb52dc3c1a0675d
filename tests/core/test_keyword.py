import pytest

from ralph_loop.core.keyword import find_task
from tests.support.cases import cases

KEYWORDS = ["ultrawork", "ulw"]


@pytest.mark.parametrize("case", cases("keyword"), ids=lambda case: case["prompt"])
def test_cases(case):
    assert (find_task(case["prompt"], KEYWORDS) is not None) == case["starts"]


@pytest.mark.parametrize(
    ("prompt", "task"),
    [
        ("Ultrawork, fix it", "fix it"),
        ("ulw - fix it", "fix it"),
        ("ulw:fix it", "fix it"),
        ("ulw embed the fonts", "embed the fonts"),
        ("ulw speed up the build", "speed up the build"),
        ("ulw stop the memory leak", "stop the memory leak"),
        ("ulw --max-iterations 3 fix it", "--max-iterations 3 fix it"),
        ("ulw fix it. Why did it break?", "fix it. Why did it break?"),
        ("ulw: keep the API as it is", "keep the API as it is"),
        ("fix the login, ultrawork!", "fix the login"),
        ("fix the login using ultrawork", "fix the login"),
        ("fix this:\n```\nx = 1\n```\nulw", "fix this:\n```\nx = 1\n```"),
    ],
)
def test_the_task_is_the_rest_of_the_prompt(prompt, task):
    assert find_task(prompt, KEYWORDS) == task


@pytest.mark.parametrize(
    "prompt",
    [
        "ultrawork?",
        "ulw ulw",
        "ulw stop",
        "kill ultrawork",
        "ultrawork deleted my files",
        "ultrawork just crashed",
        "fix it without using ultrawork",
        "please don't ultrawork",
        "I disabled ultrawork",
        "ultrawork or plain mode?",
        "ultrawork doesn't stop",
        "ultrawork keeps looping",
        "ultrawork's oracle hangs",
        "ultrawork.md needs a title",
        "ulw = load()",
        "how do I start ultrawork",
        "can you run ultrawork",
        "don't use ultrawork",
        "please do not start ultrawork",
        "I have a problem with ultrawork",
        "tell me about ulw.",
        "the ultrawork docs are wrong",
        "mode = ulw",
        "see this:\n```\nrun ulw",
        "see this:\n\n    run ulw",
        "> fix it ulw",
        "/review ulw",
    ],
)
def test_talk_starts_nothing(prompt):
    assert find_task(prompt, KEYWORDS) is None


def test_the_keywords_can_be_changed_or_turned_off():
    assert find_task("ulw fix it", []) is None
    assert find_task("turbo fix it", ["Turbo"]) == "fix it"


def test_our_options_may_follow_a_last_keyword():
    flags = ["--max-iterations"]
    assert (
        find_task("fix it ulw --max-iterations 20", KEYWORDS, flags) == "fix it --max-iterations 20"
    )
    assert find_task("try grep -r ulw --color", KEYWORDS, flags) is None
