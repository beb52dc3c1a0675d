import pytest

from tests.support.agents import AGENTS
from tests.support.model import Reply
from tests.support.puppet import Puppet


@pytest.mark.parametrize("name", ["codex", "opencode"])
def test_an_agent_that_would_sit_out_a_limit_gives_way_to_the_fallback(project, model, name):
    AGENTS[name].configure(project, model)
    Puppet(project.sandbox, "result(DONE)", name="amp")
    model.play(
        Reply("You have hit your usage limit.", status=429, headers={"retry-after": 400_000})
    )
    result = project.ralph("run", "Go", "--agent", name, "--fallback=amp", "--max-time=90s")
    assert (result.returncode, len(model.worker)) == (0, 1), result.stdout
