import json
import shutil
import socket
import sys

import pytest

from ralph_loop.config import manifest
from ralph_loop.core.errors import RalphError
from ralph_loop.prompts import tokens
from tests.support.packages import Environment, copy_of_checkout

BRIDGE = ".config/opencode/plugins/ralph-loop.js"


@pytest.fixture
def installed(sandbox, project):
    sandbox.add_host("opencode")
    assert project.ralph("install").returncode == 0
    return sandbox.home / BRIDGE


def test_installing_twice_changes_nothing_and_uninstall_leaves_the_users_files(sandbox, project):
    own = {"opencode.jsonc": '// mine\n{"theme": "x"}', "plugins/mine.js": "export {}"}
    paths = [sandbox.write(f".config/opencode/{name}", text) for name, text in own.items()]
    project.ralph("install", "opencode")
    written = (sandbox.home / BRIDGE).stat().st_mtime_ns
    assert "already" in project.ralph("install", "opencode").stdout
    assert (sandbox.home / BRIDGE).stat().st_mtime_ns == written
    assert project.ralph("uninstall").returncode == project.ralph("uninstall").returncode == 0
    assert list((sandbox.home / BRIDGE).parent.iterdir()) == [paths[1]]
    assert [path.read_text() for path in paths] == list(own.values())


def test_a_project_install_comes_out_without_a_trace(sandbox, project):
    project.ralph("install", "opencode", "--project")
    assert (project / ".opencode/plugins/ralph-loop.js").exists()
    assert not (sandbox.home / BRIDGE).exists()
    project.ralph("uninstall", "--project")
    assert not (project / ".opencode").exists()


def test_another_plugin_of_the_same_name_is_left_alone(sandbox, project):
    theirs = sandbox.write(BRIDGE, "// someone else's")
    assert project.ralph("install", "opencode").returncode == 2
    project.ralph("uninstall", "opencode")
    assert theirs.read_text() == "// someone else's"


@pytest.mark.parametrize("hosts", [[], ["vim"]])
def test_install_needs_a_host(project, hosts):
    result = project.ralph("install", *hosts)
    assert (result.returncode, "opencode" in result.stderr) == (2, True)


def problem(project):
    result = project.ralph("doctor")
    assert result.returncode == 1
    return result.stdout


def test_doctor_finds_a_moved_interpreter_and_install_mends_it(installed, project):
    installed.write_text(installed.read_text().replace(json.dumps(sys.executable), '"/old/python"'))
    assert all(
        x in problem(project) for x in ["/old/python", "moved", "ralph-loop install opencode"]
    )
    project.ralph("install")
    assert project.ralph("doctor").returncode == 0


def test_doctor_finds_a_missing_host(installed, sandbox, project):
    (sandbox.bin / "opencode").unlink()
    assert "not on PATH" in problem(project)


def test_doctor_finds_a_clash_of_keywords(installed, sandbox, project):
    sandbox.write(".config/opencode/opencode.jsonc", '{\n// "plugin": ["oh-my-opencode"]\n}')
    assert project.ralph("doctor").returncode == 0
    project.write("opencode.json", {"plugin": ["oh-my-opencode@3.17.15"]})
    assert "keywords = []" in problem(project)
    sandbox.write(".config/ralph-loop/config.toml", "keywords = []")
    assert project.ralph("doctor").returncode == 0


def test_doctor_finds_a_bad_config_file_and_notes_a_missing_vocabulary(installed, sandbox, project):
    sandbox.vocabulary.unlink()
    project.write(".ralph-loop.toml", "stall_limits = 3")
    assert all(x in problem(project) for x in ["Did you mean stall_limit", "no vocabulary"])


def test_a_silent_download_is_given_up(sandbox, monkeypatch):
    sandbox.vocabulary.unlink()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert not tokens.fetch_vocabulary(seconds=1)


def test_the_manifest_is_checked_against_its_schema(monkeypatch):
    manifest.validate()
    monkeypatch.setitem(manifest.load(), "keywords", "ulw")
    with pytest.raises(RalphError, match="not of type 'array'"):
        manifest.validate()


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_package_installs_and_runs_outside_the_checkout(sandbox, project, source):
    theirs = Environment(copy := copy_of_checkout(sandbox))
    target = f"git+{copy.path.as_uri()}"
    if source == "wheel":
        theirs.pip("wheel", "--no-deps", ".")
        target = next(copy.path.glob("*.whl"))
    theirs.pip("install", "--no-compile", target)
    shutil.rmtree(copy.path)
    sandbox.add_host("opencode")
    for command in (["install"], ["doctor"], ["demo", "--report=demo.html"]):
        result = project.run(theirs.program, *command)
        assert result.returncode == 0, result.stdout + result.stderr
    assert "their env" in (sandbox.home / BRIDGE).read_text()
