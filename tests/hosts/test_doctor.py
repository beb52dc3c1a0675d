"""`doctor` starts each real host, to see whether it loads the loop."""

import json
import re
import subprocess

import pytest

from ralph_loop.config import manifest
from tests.support.agents import AGENTS
from tests.support.sandbox import ROOT

LOADS = "it loads the loop"


def install(name, project, model):
    AGENTS[name].configure(project, model)
    assert project.ralph("install").returncode == 0


@pytest.mark.parametrize("name", sorted(AGENTS.keys() - {"codex"}))
def test_a_host_is_seen_to_load_the_loop_with_no_model_call(project, model, name):
    install(name, project, model)
    result = project.ralph("doctor", env={"RALPH_LOOP_ID": "an agent runs this"})
    assert result.returncode == 0
    assert LOADS in result.stdout
    assert "which is tested" in result.stdout
    assert model.worker + model.aside == []


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("opencode", "OPENCODE_PURE"),
        ("opencode2", "OPENCODE_CONFIG_DIR"),
        ("claude", "CLAUDE_CODE_SIMPLE"),
    ],
)
def test_a_host_that_skips_the_loop_fails(sandbox, project, model, name, variable):
    install(name, project, model)
    value = str(sandbox.folder / "other") if variable.endswith("DIR") else "1"
    result = project.ralph("doctor", env={variable: value})
    assert result.returncode == 1
    assert "does not load the loop" in result.stdout


def test_a_project_that_turns_the_loop_off_fails(project, model):
    install("opencode2", project, model)
    project.write("opencode.json", {"plugins": ["-ralph-loop"]})
    assert "turns the loop off" in project.ralph("doctor").stdout


def codex_hooks(project):
    server = project.start("codex", "app-server", stdin=subprocess.PIPE)
    client = {"clientInfo": {"name": "test", "version": "1"}}
    for number, (method, params) in enumerate([("initialize", client), ("hooks/list", {})]):
        request = {"id": number, "method": method, "params": params}
        print(json.dumps(request), file=server.stdin, flush=True)
    answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == 1)
    return answer["result"]["data"][0]["hooks"]


def test_a_stale_codex_hash_fails(sandbox, project, model):
    install("codex", project, model)
    config = sandbox.home / ".codex/config.toml"
    with config.open("a") as file:
        for hook in codex_hooks(project):
            file.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')
    assert LOADS in project.ralph("doctor").stdout
    config.write_text(re.sub("sha256:....", "sha256:0000", config.read_text(), count=1))
    result = project.ralph("doctor")
    assert result.returncode == 1
    assert "changed since you trusted them" in result.stdout


def test_an_untested_version_is_noted(sandbox, project):
    program = sandbox.bin / "opencode"
    program.write_text("#!/bin/sh\necho opencode v9.0.1\n")
    program.chmod(0o755)
    project.ralph("install")
    assert "note  opencode: version 9.0.1 is not tested" in project.ralph("doctor").stdout


def test_a_host_that_is_not_installed_into_is_no_failure(sandbox, project):
    sandbox.add_host("opencode")
    result = project.ralph("doctor")
    assert result.returncode == 0
    assert "not installed" in result.stdout


def test_the_tested_versions_are_the_pinned_ones():
    pins = [json.loads(path.read_text()) for path in (ROOT / "tests/pins").glob("*.json")]
    for host, wiring in manifest.load()["hosts"].items():
        pinned = {v for pin in pins for name, v in pin["dependencies"].items() if host in name}
        assert set(wiring["tested"]) == pinned
