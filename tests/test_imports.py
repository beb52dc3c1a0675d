import ast
import sys

from tests.support.sandbox import ROOT

PACKAGE = ROOT / "plugin" / "ralph_loop"
PURE = {"collections", "difflib", "enum", "graphlib", "math", "re", "typing"}

# Each part may import only those before it. `plugins` finds parts by name, wherever they are.
LAYERS = """
    core
    clock files places schemas tokens failures processes tree records
    manifest settings notices views history prompts
    agents verify observers plugins
    owners endings engine launch headless
    hosts backlog report demo
    hookspecs builtin api cli hook __init__ __main__
""".split()  # noqa: SIM905


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_imports_point_towards_the_core():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = LAYERS if part == "plugins" else LAYERS[: LAYERS.index(part) + 1]
        assert {name[1] for name in imports(path) if name[0] == "ralph_loop"} <= set(allowed), path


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
