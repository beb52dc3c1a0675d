"""One OpenCode server for many tests. Each test has a project, and so a bridge, of its own."""

import pytest

from tests.support import opencode
from tests.support.model import Model
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    sandbox, model = Sandbox(tmp_path_factory.mktemp("opencode")), Model()
    agents = {"careful": {"mode": "primary", "prompt": "You are the careful agent."}}
    permission = {"bash": {"*": "allow", "rm *": "ask"}, "read": {"*secrets/*": "deny"}}
    opencode.configure(sandbox, model, agent=agents, permission=permission)
    assert sandbox.project().ralph("install").returncode == 0
    server = opencode.Server(sandbox)
    yield sandbox, model, server
    server.close()
    model.close()


@pytest.fixture
def sandbox(shared):
    return shared[0]


@pytest.fixture
def model(shared):
    return shared[1]


@pytest.fixture
def host(shared, project):
    client = opencode.Client(shared[2], project)
    yield client
    print(*client.toasts, sep="\n")
    client.close()
