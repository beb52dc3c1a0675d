"""Installing into hosts that keep hooks in a settings file, and the hook's own failures."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ralph_loop import hook
from ralph_loop.config import manifest
from ralph_loop.hosts import codex
from ralph_loop.hosts.hooked.dialect import HOOK_CODE
from ralph_loop.system import jsonc, shells

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".copilot/hooks/ralph-loop.json",
}
THEIRS = {"hooks": [{"type": "command", "command": "say é"}]}
SAVED = '\ufeff{\r\n\t"theme" : "dark",\r\n\t"hooks": {"Stop": [%s]}\r\n}' % json.dumps(THEIRS)  # noqa: UP031


def everything(folder):
    paths = (
        path for path in folder.rglob("*") if not {".local", ".cache", ".git"} & set(path.parts)
    )
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("host", FILES)
@pytest.mark.parametrize("saved", [None, "", SAVED])
def test_install_then_uninstall_leaves_the_settings_as_they_were(sandbox, project, host, saved):
    if saved is not None:
        sandbox.write(FILES[host], saved)
    before = everything(sandbox.home)
    assert project.ralph("install", host).returncode == 0
    installed = everything(sandbox.home)
    settings = json.loads(installed[sandbox.home / FILES[host]])
    assert not saved or (settings["theme"], settings["hooks"]["Stop"][0]) == ("dark", THEIRS)
    assert "already" in project.ralph("install", host).stdout
    assert everything(sandbox.home) == installed
    assert project.ralph("uninstall").returncode == 0
    assert everything(sandbox.home) == before


def test_in_a_project_too(project):
    before = everything(project.path)
    assert project.ralph("install", *FILES, "--project").returncode == 0
    assert project.ralph("uninstall", "--project").returncode == 0
    assert everything(project.path) == before


def test_what_the_user_changed_meanwhile_is_kept_and_so_are_links_and_modes(sandbox, project):
    real = sandbox.write("dotfiles/claude.json", {"env": {"KEY": "secret"}})
    real.chmod(0o600)
    (sandbox.home / ".claude").mkdir()
    (sandbox.home / FILES["claude"]).symlink_to(real)
    project.ralph("install", "claude")
    settings = json.loads(real.read_text())
    settings["hooks"]["Stop"][0]["hooks"] += THEIRS["hooks"]
    real.write_text(json.dumps(settings | {"model": "new"}))
    project.ralph("uninstall")
    expected = {"env": {"KEY": "secret"}, "hooks": {"Stop": [THEIRS]}, "model": "new"}
    assert (json.loads(real.read_text()), real.stat().st_mode & 0o777) == (expected, 0o600)


@pytest.mark.parametrize(
    "saved", ["{", '{"a": 1} // why', "[]", '{"hooks": 1}', '{"hooks": {"Stop": {}}}', b"\xff\xfe{"]
)
def test_settings_that_cannot_be_parsed_are_left_alone(sandbox, project, saved):
    path = sandbox.write(FILES["claude"], saved)
    before = everything(path.parent)
    result = project.ralph("install", "claude", "codex")
    assert (result.returncode, str(path) in result.stderr) == (2, True)
    assert everything(path.parent) == before
    assert "reviewed" in result.stdout


def test_a_command_of_the_users_is_left_alone(sandbox, project):
    theirs = sandbox.write(".claude/commands/ralph-loop.md", "Mine")
    assert project.ralph("install", "claude").returncode == 2
    project.ralph("uninstall", "claude")
    assert theirs.read_text() == "Mine"


def test_the_official_plugin_is_noticed(sandbox, project):
    sandbox.write(FILES["claude"], {"enabledPlugins": {"ralph-loop@claude-plugins-official": True}})
    for command in (["install", "claude"], ["doctor"]):
        assert "claude plugin disable ralph-loop@" in project.ralph(*command).stdout


@pytest.mark.parametrize("host", FILES)
def test_doctor_finds_a_moved_interpreter_and_install_mends_it(sandbox, project, host):
    sandbox.add_host(host)
    project.ralph("install")
    path = sandbox.home / FILES[host]
    installed = path.read_text()
    path.write_text(installed.replace(sys.executable, "/old/python"))
    assert "/old/python, which has moved" in project.ralph("doctor").stdout
    project.ralph("install")
    assert (project.ralph("doctor").returncode, path.read_text()) == (0, installed)


def call(project, event, *options, **fields):
    payload = json.dumps({"session_id": "one", "cwd": str(project.path)} | fields)
    result = project.run(sys.executable, *options, "-c", HOOK_CODE, "claude", event, input=payload)
    assert result.returncode == 0
    return json.loads(result.stdout or "{}"), result.stderr


def test_a_hook_that_fails_says_so_and_blocks_nothing(project):
    call(project, "UserPromptSubmit", prompt="/ralph-loop Build it")
    (project.record(project.loops()[0]) / "state.json").write_text("{")
    for event, fields in {"UserPromptSubmit": {"prompt": "Hello"}, "Stop": {}}.items():
        answer, _ = call(project, event, **fields)
        assert list(answer) == ["systemMessage"]
        assert "damaged" in answer["systemMessage"]


def test_each_call_imports_only_what_it_needs(project):
    def imported(event, **fields):
        lines = call(project, event, "-X", "importtime", **fields)[1].splitlines()
        names = [line.rpartition("|")[2].strip() for line in lines]
        # Newer Pythons load linecache for any `-c`.
        return {name.split(".")[0] for name in names[names.index("site") + 1 :]} - {"linecache"}

    assert imported("UserPromptSubmit", prompt="Hello") == imported("Stop") == {"ralph_loop"}
    call(project, "UserPromptSubmit", prompt="/ralph-loop Build it")
    continuing = imported("Stop", last_assistant_message="Working.")
    assert project.loops()[0]["iteration"] == 2
    assert continuing - sys.stdlib_module_names == {"ralph_loop"}
    assert not continuing & {"dataclasses", "pathlib"}
    call(project, "Stop", last_assistant_message="<promise>DONE</promise>")
    assert imported("Stop") == {"ralph_loop"}


def test_the_quick_look_lets_through_all_that_can_start_a_loop(project, monkeypatch):
    monkeypatch.chdir(project.path)
    for word in [*manifest.load()["commands"], *manifest.load()["keywords"]]:
        assert hook._may_start_loop(json.dumps({"prompt": word.upper()}).encode())
    project.write(".ralph-loop.toml", 'keywords = ["turbo"]')
    typed = "turbo fix it --oracle-command cat"
    assert "started" in call(project, "UserPromptSubmit", prompt=typed)[0]["systemMessage"]


COMMENTED = """// Mine.
{
  "url": "http://example.invalid/*", /* No comment there. */
  "hooks": {
    "AfterAgent": [
      {"hooks": []} // Keep this.
    ]
  } // The last.
}
"""


def test_comments_that_the_host_accepts_are_kept(sandbox, project):
    path = sandbox.write(FILES["gemini"], COMMENTED)
    assert project.ralph("install", "gemini").returncode == 0
    assert jsonc.comments(path.read_text()) == jsonc.comments(COMMENTED)
    assert HOOK_CODE in json.dumps(jsonc.loads(path.read_text())["hooks"]["AfterAgent"][1])
    project.ralph("uninstall")
    assert path.read_text() == COMMENTED


def test_a_comment_added_after_the_install_survives_the_uninstall(sandbox, project):
    path = sandbox.write(FILES["gemini"], COMMENTED)
    project.ralph("install", "gemini")
    path.write_text(path.read_text().replace('"BeforeAgent": [', '"BeforeAgent": [ // New.'))
    project.ralph("uninstall")
    assert jsonc.loads(path.read_text()) == jsonc.loads(COMMENTED)
    assert set(jsonc.comments(path.read_text())) == {*jsonc.comments(COMMENTED), "// New."}


VALUES = st.recursive(
    st.sampled_from([None, 2, "a, // b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES)


@given(OBJECTS, OBJECTS)
def test_any_change_to_json_keeps_its_comments(old, new):
    text = json.dumps(old, indent=1).replace("\n", " // A note.\n")
    changed = jsonc.rewritten(text, new)
    assert jsonc.loads(changed) == new
    assert jsonc.comments(changed) == jsonc.comments(text)


def test_codex_gets_a_powershell_command_on_windows(monkeypatch):
    monkeypatch.setattr(shells, "IS_POSIX", False)
    (entry,) = codex.DIALECT.hook_entry({}, ["C:\\My Python\\python.exe", "-c"], None)["hooks"]
    assert entry["commandWindows"] == "& 'C:\\My Python\\python.exe' '-c'"
