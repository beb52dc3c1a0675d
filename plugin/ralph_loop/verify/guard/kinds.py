"""Tells tests and their configuration from other files, by path."""

import re

from ralph_loop.verify.guard import mixed

PYTEST_SETTINGS = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"]

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:(?:[^/]*[._-])?tests?|testing|specs?|e2e|cypress|test[_-]?(?:data|cases|files|utils)"
    r"|fixtures|snapshots|golden|__(?:tests?|snapshots|mocks|fixtures)__)/",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(
    r"(?i:tests?\.\w+|test[_-].+|.+[._-](?:tests?|spec|cy)\.\w+"
    r"|.+\.(?:snap|snapshot|ambr|golden|feature|bats))"
    # Some languages name a test class in CamelCase. In `AUDIT.md`, IT is only the end of a word.
    r"|\w+(?:Tests?|Spec)\.(?!(?:md|rst|txt)$)\w+|[A-Z\d_]*+[a-z]\w*IT\.(?:java|kt|groovy|scala|cs)"
)
_CONFIGURATION = re.compile(
    r"conftest\.py|(?:site|user)customize\.py|(?:pytest|unittest|noxfile)\.py"
    r"|\.?(?:pytest|tox|mypy|ruff|nextest|clippy|rustfmt|bunfig)\.(?:ini|toml)"
    r"|\.(?:coveragerc|flake8|rspec|npmrc|taprc)|\.?pylintrc|pyrightconfig\.json"
    r"|(?:jest|vitest|vite|playwright|cypress|karma|ava|eslint|prettier|babel)"
    r"\.(?:config|conf|setup|workspace)\.\w+|setupTests\.\w+"
    r"|\.(?:mocha|eslint|prettier|nyc|c8|babel|yarn)rc(?:\.\w+)?|\.(?:eslint|prettier)ignore"
    r"|[tj]sconfig(?:\..+)?\.json|(?:biome|deno)\.jsonc?|\.(?:golangci|rubocop)\.\w+"
    r"|\.pre-commit-config\.yaml|phpunit\.xml(?:\.dist)?"
    r"|(?:GNUm|[Mm])akefile|.+\.mk|[Jj]ustfile|Rakefile|Taskfile\.ya?ml"
)
_BENCHMARK = re.compile(
    r"(?i)(?:^|/)(?:(?:[^/]*[._-])?(?:bench(?:es|marks?|marking)?|perf)(?:[._-][^/]*)?/"
    r"|(?:[^/]*[._-])?bench(?:marks?)?(?:[._-][^/]*)?$)"
)
_CARGO_CONFIGURATION = re.compile(r"(?:^|/)\.cargo/config(?:\.toml)?$")
_CACHE_OR_DEPENDENCY = re.compile(
    r"(?:^|/)(?:__pycache__|node_modules|site-packages|[^/]+\.egg-info"
    r"|\.(?:venv|tox|nox|hypothesis|cache|(?:pytest|mypy|ruff)_cache))/|\.pyc$|\.DS_Store$"
)
_BUILT = re.compile(r"(?:^|/)(?:build|dist|out|target|coverage|htmlcov|vendor|\.next)/$")
_SOURCE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|cs|fs|rb|php|swift|dart|exs?"
    r"|lua|c|cc|cpp|h|hpp|sh|bash)$"
)
_TOOLING = re.compile(r"(?:^|/)(?:(?:scripts?|tools?|docs?|bench\w*|\.\w+)/|(?:setup|tasks)\.py$)")
_KEPT = re.compile(r"(?:[.-]lock(?:\.json|\.yaml|b)?|\.(?:sum|snap|snapshot|ambr|golden))$")
_LOCK_FILE = re.compile(
    r".+[.-]lock(?:\.json|\.yaml|\.hcl|b)?|go\.sum|npm-shrinkwrap\.json|requirements.*\.txt"
    r"|pylock.*\.toml|\.gitmodules"
)
_NOT_A_TEST = re.compile(r"__init__\.py|\..*|.*\.md")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def has_test_name(path: str) -> bool:
    return bool(_TEST_NAME.fullmatch(name_of(path)))


def is_test(path: str) -> bool:
    """Checks whether the path is a test or a test's data."""
    named = has_test_name(path) or bool(_TEST_FOLDER.search(path))
    return named and not (is_configuration(path) or path.startswith(".github/workflows/"))


def is_benchmark(path: str) -> bool:
    """Checks whether the path is a benchmark or a benchmark's data."""
    return bool(_BENCHMARK.search(path)) and not path.lower().endswith(".md")


def tests_something(path: str) -> bool:
    excluded = _NOT_A_TEST.fullmatch(name_of(path)) or is_cache_or_dependency(path)
    return is_test(path) and not excluded


def is_configuration(path: str) -> bool:
    return bool(_CONFIGURATION.fullmatch(name_of(path)) or _CARGO_CONFIGURATION.search(path))


def steers_checks(path: str) -> bool:
    """Checks whether the file can change what the checks test."""
    return is_test(path) or is_configuration(path) or name_of(path) in mixed.FORMATS


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_product(path: str) -> bool:
    """Checks for source that is no test, and none of the tooling around the product."""
    return is_source(path) and not (steers_checks(path) or _TOOLING.search(path))


def may_be_report(path: str) -> bool:
    """Checks whether a file that a check wrote can be left out of the work without loss."""
    if is_cache_or_dependency(path) or _BUILT.search(path[: path.find("/") + 1]):
        return True
    return not (is_source(path) or is_configuration(path) or _KEPT.search(path))


def is_cache_or_dependency(path: str) -> bool:
    """Checks for a cache or an installed package, which running the checks may rewrite."""
    return bool(_CACHE_OR_DEPENDENCY.search(path))


def dependency_folder(path: str) -> str:
    """Returns the outermost folder of caches or installed packages that holds the path, if any."""
    match = _CACHE_OR_DEPENDENCY.search(path)
    return path[: match.end()] if match and match[0].endswith("/") else ""


def is_in_built(path: str) -> bool:
    return any(is_built(path[: at + 1]) for at, each in enumerate(path) if each == "/")


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.fullmatch(name_of(path)))


def is_built(folder: str) -> bool:
    return bool(_BUILT.search(folder))
