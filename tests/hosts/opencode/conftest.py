"""One server of each version for many tests. Each test has its own project, and so its bridge."""

import pytest

from tests.support import opencode
from tests.support.model import Model
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="session", params=opencode.VERSIONS, ids="opencode{}".format)
def shared(request, tmp_path_factory):
    sandbox, model = Sandbox(tmp_path_factory.mktemp("opencode")), Model()
    agents = {"careful": {"mode": "primary", "prompt": "You are the careful agent."}}
    permission = {
        "bash": {"*": "allow", "rm *": "ask", "git push *": "deny"},
        "read": {"*secrets/*": "deny"},
    }
    opencode.configure(sandbox, model, request.param, agent=agents, permission=permission)
    assert sandbox.project().ralph("install").returncode == 0
    server = opencode.Server(sandbox, request.param)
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
    client = shared[2].open(project)
    yield client
    print(*client.toasts, sep="\n")
    client.close()
