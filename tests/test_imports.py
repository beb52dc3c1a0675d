import ast
import sys

from tests.support.sandbox import ROOT

PURE = {"collections", "difflib", "enum", "graphlib", "re", "typing"}


def test_the_core_imports_nothing_that_does_input_or_output():
    for path in (ROOT / "plugin/ralph_loop/core").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", node.names[0].name)
                assert name.startswith("ralph_loop.core") or name.split(".")[0] in PURE, path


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
