"""Which changes make an agent's process out of date."""

import pytest

from ralph_loop.agents.startup_files import stamp
from tests.support.sandbox import write


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        ("AGENTS.md", True),
        ("docs/style.md", True),
        ("docs/deep.txt", True),
        ("sub/CLAUDE.local.md", True),
        (".claude/skills/new/SKILL.md", True),
        (".opencode/plugins/new.js", True),
        (".git/HEAD", True),
        ("sub/given.json", True),
        ("~/.codex/config.toml", True),
        ("~/.config/opencode/opencode.jsonc", True),
        ("my prompt.txt", True),
        ("tools/server.js", True),
        ("README.md", False),
        (".github/workflows/ci.yml", False),
        ("~/.claude/projects/a/b.jsonl", False),
        ("~/.claude/plugins/store/a.json", False),
    ],
)
def test_a_change(sandbox, name, matters):
    files = {"AGENTS.md": "See @docs/style.md.", "docs/style.md": "@deep.txt @../AGENTS.md"}
    files["opencode.jsonc"] = '{"agent": {"build": {"prompt": "Do: {file:./my prompt.txt}"}}}'
    files[".mcp.json"] = '{"mcpServers": {"a": {"command": "node", "args": ["tools/server.js"]}}}'
    files |= {"my prompt.txt": "", "tools/server.js": ""}
    project = sandbox.project(files | {"docs/deep.txt": "", "sub/file": ""})
    before = stamp(str(project / "sub"), ["given.json", "\0"])
    write(sandbox.home / name[2:] if name.startswith("~") else project / name, "Changed.")
    assert (stamp(str(project / "sub"), ["given.json", "\0"]) != before) == matters
