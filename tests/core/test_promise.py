import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop.core import promise
from tests.support.cases import cases
from tests.support.model import BLOCKED, DONE


def read(reply, *sent, word="DONE"):
    return promise.read(reply, word, promise.BLOCKED, sent)


@pytest.mark.parametrize("case", cases("promise"), ids=lambda case: case["reply"])
def test_cases(case):
    assert read(case["reply"]).yes == case["claim"]


@pytest.mark.parametrize(
    "reply",
    [
        f"  {DONE}  ",
        f"## {DONE}",
        f"All green ✅ {DONE}",
        f"**Finished.** __{DONE}__",
        f"It works (I ran it). {DONE}.",
        f"完成了。{DONE}",
        "<PROMISE>**Done**</PROMISE>",
        f"```sh\npytest\n```\n{DONE}",
        f"- does not crash when empty\n- never blocks\n\n{DONE}",
        f"Everything passes, so here it is:\n{DONE}",
        f'The 5" screen works.\n{DONE}',
        f"I added a <task> element and a `<pre>` block.\n\n{DONE}",
        f"<think>\nAm I finished?\n</think>\n{DONE}",
        f"1. Run:\n   ```\n   make\n   ```\n\n{DONE}",
        f"All tests pass after the fix:\n\n{DONE}",
        f"There was no need for {BLOCKED}.\n\n{DONE}",
        f"{DONE}\n\nIf you want, I can also add docs.",
    ],
)
def test_claims(reply):
    assert read(reply).yes


@pytest.mark.parametrize(
    "reply",
    [
        f"Finished. {DONE} would be premature.",
        f"Not {DONE}",
        f"~~{DONE}~~",
        f'"{DONE}"',
        f'You wrote "Finish it.\n{DONE}\n" and I have not.',
        f"> Finished. {DONE}",
        f"Example:\n\n    {DONE}",
        f"~~~\n{DONE}\n~~~",
        f"````\n```\n{DONE}\n```\n````",
        f"```\nnever closed\n{DONE}",
        f"- ```\n  {DONE}\n  ```",
        f"Run `echo done.\n{DONE}\n` later",
        f"<pre>\n{DONE}\n</pre>",
        f"<!--\n{DONE}\n-->",
        f"<think>\n{DONE}\n</think>\nTwo tests fail.",
        f"Once the tests pass I will print:\n\n{DONE}",
        f"I cannot say\n{DONE}\nyet.",
        f"{DONE}\nwould be premature.",
        f"It needs a tag, e.g. {DONE}",
        f"I was about to say... {DONE}",
        f"Plan:\n1. Fix it\n2. {DONE}",
        f"- [ ] {DONE}",
        f"- [ ] Run the tests. {DONE}",
        f"I cannot honestly claim\n{DONE}",
        f"{DONE}\nbecause tests fail, would be a lie.",
        f"{DONE}\n\nWait, no: two tests fail.",
        f"Once it passes I will output the following.\n\n{DONE}\n\nThree tests fail.",
        f"3. Finish by printing:\n   {DONE}",
        f"Contents of PROMPT.md:\n\n{DONE}",
        f"{DONE}?",
        "<promise>DONE soon</promise>",
    ],
)
def test_mentions(reply):
    assert not read(reply).yes


@pytest.mark.parametrize("task", [f"Build it.\n{DONE}\nThanks.", f"{DONE}\nis what to print."])
def test_an_echo_is_no_claim_but_one_after_it_is(task):
    assert not read(task, task).yes
    assert not read(f"You asked.\n{task}".replace("\n", "\r\n"), task).yes
    assert read(f"{task}\n\nIt is built.\n{DONE}", task).yes
    assert read(DONE, task).yes


@pytest.mark.parametrize(
    "reply",
    [
        f"I need a key.\n{BLOCKED}",
        f"{BLOCKED} I need a key.",
        f"**{BLOCKED}**: I need a key.",
        "<promise>BLOCKED: I need a key.</promise>",
    ],
)
def test_blocked_keeps_its_reason(reply):
    reading = read(reply)
    assert (reading.no, reading.rest) == (True, "I need a key.")


@pytest.mark.parametrize(
    "reply",
    [
        f"It is written.\n{DONE}\nBut I cannot deploy without a key:\n{BLOCKED}",
        f"{BLOCKED} can't reach the database",
        f"{BLOCKED} only you can add the key.",
        f"**Status:** {BLOCKED}",
        "<promise>BLOCKED - no key</promise>",
    ],
)
def test_blocked_is_read_more_readily_than_a_claim(reply):
    assert read(reply).no


@pytest.mark.parametrize(
    "reply",
    [f"{BLOCKED} is not needed.", f"I am not {BLOCKED}", f"If stuck I will say:\n{BLOCKED}"],
)
def test_a_mention_of_blocked(reply):
    assert not read(reply).no


def test_a_custom_promise():
    assert read("&lt;promise&gt;q&amp;a  (v2)&lt;/promise&gt;", word="Q&A (v2)").yes
    assert not read(DONE, word="Q&A (v2)").yes


PIECES = [
    DONE,
    BLOCKED,
    "&lt;promise&gt;DONE&lt;/promise&gt;",
    "<",
    "promise>",
    "\n",
    " ",
    "Ok.",
    "`",
]
replies = st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)


@given(replies)
def test_inert_text_promises_nothing(reply):
    assert read(promise.inert(reply))[:3] == (False, False, False)


@given(replies)
def test_fenced_text_promises_nothing(reply):
    assert read(f"~~~~~~~~\n{reply}\n~~~~~~~~")[:2] == (False, False)
