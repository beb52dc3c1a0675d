import ast
import re
import sys
from graphlib import TopologicalSorter
from itertools import pairwise

import pytest

from tests.support.sandbox import ROOT

PACKAGE = ROOT / "plugin" / "ralph_loop"
PURE = {
    "collections",
    "difflib",
    "enum",
    "functools",
    "graphlib",
    "itertools",
    "math",
    "re",
    "typing",
}

# Each part may import only those before it.
LAYERS = """
    core system plugins schemas git store config prompts agents verify runtime hosts backlog ui
    api cli hook __init__ __main__
""".split()  # noqa: SIM905
SOURCES = sorted(PACKAGE.rglob("*.py"))


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_imports_point_towards_the_core():
    for path in SOURCES:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = set(LAYERS[: LAYERS.index(part) + 1])
        assert {name[1] for name in imports(path) if name[0] == "ralph_loop"} <= allowed, path


def test_no_modules_import_each_other():
    modules = {path.relative_to(PACKAGE.parent).with_suffix("").parts: path for path in SOURCES}
    modules = {name[:-1] if name[-1] == "__init__" else name: p for name, p in modules.items()}
    graph = {
        module: {tuple(name if tuple(name) in modules else name[:-1]) for name in imports(path)}
        for module, path in modules.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= modules.keys()


def test_few_modules_stand_at_the_root():
    assert len(list(PACKAGE.glob("*.py"))) <= 5


@pytest.mark.parametrize(
    "pattern",
    [
        r"os\.name|sys\.platform|psutil\.(LINUX|MACOS|WINDOWS)|fcntl",
        r"import subprocess|posix_spawn",
    ],
)
def test_only_system_knows_the_platform_or_starts_a_process(pattern):
    folders = {
        path.relative_to(PACKAGE).parts[0]
        for path in SOURCES
        if re.search(pattern, path.read_text())
    }
    assert folders == {"system"}


def test_each_suppressed_error_has_its_reason():
    unexplained = [
        f"{path}:{number + 2}"
        for path in SOURCES
        for number, (above, line) in enumerate(pairwise(path.read_text().splitlines()))
        if "suppress(" in line and "#" not in line and not above.lstrip().startswith("#")
    ]
    assert unexplained == []


def test_the_core_imports_nothing_that_does_input_or_output():
    for path in (PACKAGE / "core").glob("*.py"):
        assert {name[0] for name in imports(path)} <= PURE | {"ralph_loop"}, path


def test_with_no_loop_only_the_standard_library_is_loaded(project):
    script = """
import sys
before = set(sys.modules)
from ralph_loop.hosts import commands
from ralph_loop.hosts.opencode import dispatcher
from ralph_loop.core.state import Note
class Plain: host, id, folder = "opencode", "one", "."
commands.hear(Plain(), Note("1", "Hello"), None)
print(*set(sys.modules) - before)
"""
    loaded = project.run(sys.executable, "-c", script, check=True).stdout.split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names == {"ralph_loop"}
