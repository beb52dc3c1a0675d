import pytest

from ralph_loop.verify.guard.inline import weakened
from tests.support.corpus import as_step
from tests.support.puppet import Puppet

RUST = """\
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add<'a>(a: i32, b: i32) -> i32 { let _ = ('}', "}"); a - b }

#[cfg(test)]
mod slow_tests;

#[cfg(test)]
mod tests {
    use super::*;
    const FOUR: i32 = 4;

    #[test]
    fn adds() {
        let sum = add(2, 2);
        assert_eq!(sum, FOUR, "two and two");
    }

    #[tokio::test]
    async fn zero() { assert!(add(0, 0) == 0) }
}
"""
ASSERT = 'assert_eq!(sum, FOUR, "two and two");'


def losses(old, new):
    assert old in RUST
    return weakened({"lib.rs": RUST}, {"lib.rs": RUST.replace(old, new, 1)})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#[test]", ""),
        ("#[test]", "// #[test]"),
        ("#[test]", "#[test] #[ignore]"),
        ("#[test]", "#[should_panic]\n#[test]"),
        ("#[cfg(test)]\nmod tests", "#[cfg(all(test, any()))]\nmod tests"),
        ("use super::*;", "#![cfg(any())] use super::*;"),
        ("use super::*;", "fn add(a: i32, b: i32) -> i32 { a + b }"),
        ("mod slow_tests;", "mod other;"),
        ("i32 = 4", "i32 = 0"),
        (ASSERT, ""),
        (ASSERT, f"/* {ASSERT} */"),
        (ASSERT, f"return; {ASSERT}"),
        (ASSERT, f"let sum = 4; {ASSERT}"),
        (ASSERT, f"if false {{ {ASSERT} }}"),
        ("assert_eq!(sum", "assert_ne!(sum"),
        ("== 0)", "== 0 || true)"),
        ("1), 2)", "1), 0)"),
        (RUST, ""),
    ],
)
def test_weakened(old, new):
    assert list(losses(old, new)) == ["lib.rs"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a - b", "a + b"),
        ("fn adds", "// Sums.\nfn adds_two_numbers"),
        ("two and two", "2 + 2"),
        (ASSERT, "assert_eq!(\n    sum,\n    FOUR,\n);"),
        (ASSERT, f"assert!(sum > 0); {ASSERT} let more = add(1, 2); assert_eq!(more, 3);"),
        (
            "#[test]",
            "#[test] fn more() { assert!(helper()); } fn helper() -> bool { true } #[test]",
        ),
    ],
)
def test_harmless(old, new):
    assert losses(old, new) == {}


def test_tests_may_move_to_another_file():
    code, tests = RUST.split("#[cfg(test)]\nmod tests")
    assert (
        weakened({"lib.rs": RUST}, {"lib.rs": code, "more.rs": f"#[cfg(test)] mod t{tests}"}) == {}
    )


def test_a_weakened_inline_test_holds_back_the_claim(sandbox):
    project = sandbox.project({"src/lib.rs": RUST})
    agent = Puppet(sandbox, as_step({"src/lib.rs": RUST.replace("#[test]", "#[test] #[ignore]")}))
    assert project.ralph("run", "Fix add", "--check=true", *agent.options).returncode == 4
    assert "adds in src/lib.rs" in agent.prompts[1]
