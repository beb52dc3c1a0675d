import pytest

from ralph_loop.verify.guard import kinds


@pytest.mark.parametrize(
    "path",
    ["docs/AUDIT.md", "src/EDIT.py", "src/COMMIT.java", "LICENSE_MIT.txt", "docs/ApiSpec.md"],
)
def test_a_word_that_only_ends_like_a_test_class_is_no_test(path):
    assert not kinds.is_test(path)


@pytest.mark.parametrize("path", ["OrderIT.java", "UserDAOIT.kt", "CartTest.php", "CartSpec.scala"])
def test_a_test_class_is_one_in_any_folder(path):
    assert kinds.is_test(f"src/{path}")
