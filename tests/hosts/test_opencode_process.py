"""What needs an OpenCode process of its own."""

import json
import socket
import sys
import time

import pytest

from tests.support import opencode
from tests.support.model import DONE, Hold
from tests.support.opencode import bash
from tests.support.puppet import Puppet, alive
from tests.support.sandbox import wait_for
from tests.support.terminal import Terminal


@pytest.fixture(params=opencode.VERSIONS, ids="opencode{}".format)
def version(request):
    return request.param


def only(version):
    return pytest.mark.parametrize("version", [version], ids="opencode{}".format)


@pytest.fixture
def serve(sandbox, model, project, version):
    opencode.configure(sandbox, model, version)
    assert project.ralph("install").returncode == 0
    servers = []

    def serve():
        servers.append(opencode.Server(sandbox, version))
        return servers[-1].open(project)

    yield serve
    for server in servers:
        server.close()


@pytest.fixture
def service(serve, project, version):
    """Controls version 2's shared service, which gets a port of its own."""

    def service(*words):
        if version == 2:
            assert project.run("opencode", "service", *words).returncode == 0

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    service("set", "port", str(port))
    yield service
    service("stop")


def wait_until_ready(terminal):
    """Version 2 ignores Enter until it has listed its commands."""
    terminal.see("Ask anything")
    terminal.press("-l", "/ralph-stat")
    terminal.see("Show the state")
    terminal.press("C-u")
    terminal.see("Ask anything")


def test_the_terminal_interface(service, model, project, version):
    second, spinning = Hold("Second reply."), Hold("Never sent.")
    model.play("First reply.", second, f"Third reply.\n\n{DONE}", spinning)
    with Terminal(project, "opencode") as terminal:
        wait_until_ready(terminal)
        terminal.enter("/ulw-loop Build the API --strategy reset")
        terminal.see("Iteration 2: Build the API")
        second.release.set()
        terminal.see("Verified by: oracle")
        terminal.see("Third reply.")  # the screen followed to the new conversation
        terminal.enter("ulw Build it --max-iteration 3")
        # A full stop follows the title only in a note. Version 1 may cover its toasts.
        terminal.see("Loop not started. --max-iteration" if version == 1 else "Did you mean")
        terminal.press("C-u")  # Version 2 puts a refused message back.
        terminal.enter("/ralph-loop Spin forever")
        spinning.wait()
        terminal.interrupt()
        terminal.see("/ralph-loop continue")
        terminal.enter("/cancel-ralph ")
        terminal.see("cancelled. Cancelled by the user")
    assert [loop["status"] for loop in project.loops()] == ["cancelled", "done"]
    assert len(model.worker) == 4


@only(2)
def test_a_loop_in_the_shared_service_belongs_to_its_terminal(service, sandbox, model, project):
    check = Puppet(sandbox, "time.sleep(300)", name="slow")
    spinning = Hold("Never sent.")
    model.play("Working.", bash("echo $WHO > 'agent saw'"), DONE, spinning)
    sandbox.env["WHO"] = "the service"
    service("start")
    with Terminal(project, "opencode", env={"WHO": "the user"}) as terminal:
        wait_until_ready(terminal)
        terminal.enter("/ralph-loop Build it --strategy reset --check slow")
        terminal.see("ralph-loop · Iteration 2 of 100 · The agent claims to be done.")
        wait_for(lambda: check.calls)
        terminal.interrupt()
        assert project.ended()["status"] == "paused"
        terminal.see("Iteration 2 of 100 · Paused.")
        terminal.enter("/ralph-loop Spin forever")
        spinning.wait()
        terminal.see("ralph-loop · Iteration 1 of 100 · The agent is working.")
    assert (project / "agent saw").read_text() == "the user\n"
    assert check.calls[0]["env"]["WHO"] == "the user"
    assert "terminal interface was closed" in project.ended(2)["reason"]


@only(2)
def test_so_does_one_from_an_interface_that_loads_no_plugin(service, model, project):
    spinning = Hold("Never sent.")
    model.play("Working.", DONE, spinning)
    service("start")
    typed = '/ralph-loop Build it --check "echo $WHO > saw"'
    assert "Did you mean" in project.run("opencode", "run", f"{typed} --max-iteration 3").stderr
    project.run("opencode", "run", typed, env={"WHO": "the user"})
    assert (project.ended()["status"], (project / "saw").read_text()) == ("done", "the user\n")
    with Terminal(project, "opencode", "mini") as terminal:
        terminal.see("ctrl+p")
        terminal.enter("/ralph-loop Build it --max-iteration 3")
        wait_for(lambda: terminal.press("Enter") or "Did you mean" in terminal.screen())
        terminal.enter("/ralph-loop Spin forever")
        spinning.wait()
    assert "terminal interface was closed" in project.ended(2)["reason"]


@only(2)
@pytest.mark.parametrize("where", ["in the host", "headless"])
def test_the_shared_service_does_not_pick_up_a_turn(service, model, project, where):
    held = Hold("Never sent.")
    model.play(held, bash("touch unseen"), "Working.")
    if where == "headless":
        project.ralph("uninstall")
        driver = project.spawn("run", "Build it")
        held.wait()
        project.ralph("cancel")
        driver.wait(60)
    else:
        project.start("opencode", "run", "ulw", "Build", "it")
        held.wait()
        service("stop")
    assert project.ended()["status"] == ("cancelled" if where == "headless" else "paused")
    held.release.set()
    service("start")
    time.sleep(3)
    assert len(model.worker) == 1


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
    call = opencode.subagent("general", "Scan", background=True)
    scan, parent = Hold("Scanned."), iter([call, "Waiting.", DONE])
    model.play(lambda request: scan if request.prompt.endswith("Scan") else next(parent))
    host = serve()
    session = host.start("Build it")
    scan.wait()
    wait_for(lambda: "Waiting." in str(host.messages(session)))
    wait_for(lambda: session not in host.busy())
    assert project.loops()[0]["iteration"] == 1
    scan.release.set()
    loop = project.ended()
    assert (loop["status"], loop["iteration"]) == ("done", 1)
