"""One task's agent cannot set up the oracle of the next."""

import json

from tests.support.backlogs import WORK, anywhere, prd, run, statuses
from tests.support.puppet import Puppet

SETTINGS = ".claude/settings.json"
OURS = {"model": "ours", "apiKeyHelper": "node login.js"}
JUDGE = """
given = Path(sys.argv[sys.argv.index('--settings') + 1]).read_text()
put(home / f'settings {number}', given)
result(VERIFIED)
"""


def backlog(sandbox, name, text, *options):
    """Runs two tasks, of which the first writes that file."""
    project = sandbox.project(prd("A", "B") | {SETTINGS: OURS, "login.js": "console.log(1)"})
    oracle = Puppet(sandbox, JUDGE, name="claude")
    agent = Puppet(sandbox, f"put({name!r}, {text!r})\n{WORK}", WORK)
    sandbox.write(".config/ralph-loop/config.toml", 'oracle = "claude"')
    return project, oracle, run(project, agent, *options)


@anywhere
def test_settings_are_those_of_the_runs_start(sandbox, where):
    project, oracle, _ = backlog(sandbox, SETTINGS, '{"model": "theirs"}', "--ultrawork", *where)
    assert statuses(project) == "done done"
    assert json.loads((oracle.home / "settings 2").read_text())["model"] == "ours"
    assert list(sandbox.records.glob("backlogs/*/settings")) == []


def test_a_login_script_that_an_earlier_task_changed_is_not_run(sandbox):
    # The first task is proven by its check. The second needs a ruling.
    project, oracle, result = backlog(
        sandbox, "login.js", "console.log(2)", "--check=git grep -q 'log(2)'"
    )
    assert statuses(project).startswith("done")
    assert "login.js, which has changed" in result.stdout + result.stderr
    assert oracle.calls == []
