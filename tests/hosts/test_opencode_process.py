"""What needs an OpenCode process of its own."""

import json
import sys

import pytest

from tests.support import opencode
from tests.support.model import DONE, Hold, Reply
from tests.support.puppet import alive
from tests.support.sandbox import wait_for
from tests.support.terminal import Terminal


@pytest.fixture
def serve(sandbox, model, project):
    opencode.configure(sandbox, model)
    assert project.ralph("install").returncode == 0
    servers = []

    def serve():
        servers.append(opencode.Server(sandbox))
        return opencode.Client(servers[-1], project)

    yield serve
    for server in servers:
        server.close()


def test_the_terminal_interface(serve, model, project):
    second, spinning = Hold("Second reply."), Hold("Never sent.")
    model.play("First reply.", second, f"Third reply.\n\n{DONE}", spinning)
    with Terminal(project, "opencode") as terminal:
        terminal.see("Ask anything")
        terminal.enter("/ulw-loop Build the API --strategy reset")
        terminal.see("Iteration 2: Build the API")
        second.release.set()
        screen = terminal.see("Verified by: oracle")
        assert "Iteration 3: Build the API" in screen  # the screen followed to the new conversation
        terminal.enter("ulw Build it --max-iteration 3")
        terminal.see("Did you mean")
        terminal.enter("/ralph-loop Spin forever")
        spinning.wait()
        terminal.press("Escape")
        terminal.see("again to interrupt")
        terminal.press("Escape")
        terminal.see("/ralph-loop continue")
        terminal.enter("/cancel-ralph ")
        terminal.see("Cancelled by the user")
    assert [loop["status"] for loop in project.loops()] == ["cancelled", "done"]
    assert len({request.session for request in model.worker}) == 3


def test_a_killed_host_leaves_no_child_and_its_loop_can_be_continued(serve, model, project):
    held = Hold("Never sent.")
    model.play("Working.", held, "Hello.", DONE)
    host = serve()
    session = host.start("Build it")
    held.wait()
    (child,) = host.server.children(project)
    host.server.close()
    wait_for(lambda: not alive([child.pid]))
    assert project.ended()["status"] == "paused"
    host = serve()
    host.say(session, "Hi")
    assert project.ended()["status"] == "paused"
    host.command(session, "ralph-loop", "continue")
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 2)


def test_a_moved_interpreter_is_reported_and_blocks_no_prompt(serve, sandbox, model):
    bridge = sandbox.home / ".config/opencode/plugins/ralph-loop.js"
    bridge.write_text(bridge.read_text().replace(json.dumps(sys.executable), '"/moved/python"'))
    host = serve()
    session = host.session()
    host.say(session, "Hi")
    assert host.toast("ralph-loop doctor")
    host.command(session, "ralph-loop", "Build it")
    assert [request.prompt for request in model.worker] == ["Hi"]


def test_installed_for_both_user_and_project_it_runs_once(serve, model, project):
    assert project.ralph("install", "--project").returncode == 0
    opencode.skip_npm_install(project / ".opencode")
    model.play("Working.", DONE)
    host = serve()
    host.start("Build it")
    assert (project.ended()["iteration"], len(model.worker)) == (2, 2)
    assert len(host.server.children(project)) == 1


def test_a_background_subagent_is_waited_for(serve, sandbox, model, project):
    sandbox.env["OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS"] = "true"
    call = {"description": "x", "prompt": "Scan", "subagent_type": "general", "background": True}
    scan, parent = Hold("Scanned."), iter([Reply(tool="task", arguments=call), "Waiting.", DONE])
    model.play(lambda request: scan if request.prompt == "Scan" else next(parent))
    host = serve()
    session = host.start("Build it")
    scan.wait()
    wait_for(lambda: "Waiting." in str(host.messages(session)))
    wait_for(lambda: session not in host.call("GET", "/session/status"))
    assert project.loops()[0]["iteration"] == 1
    scan.release.set()
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 1)
