"""--sandbox with each real agent."""

import pytest

from tests.support.agents import AGENTS
from tests.support.confined import SECRET
from tests.support.model import DONE


def run(project, *options):
    result = project.ralph("run", "Build it", "--oracle=none", "--retries=1", *options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", AGENTS)
def test_under_full_an_agent_works_and_reaches_nothing_else(name, trial, project, model):
    AGENTS[name].configure(project, model)
    model.play(AGENTS[name].shell(trial.command), "The first part is done.", DONE)
    run(project, "--sandbox=full", "--strategy=continue")
    assert trial.seen == ["mysql.sock"]
    assert trial.planted == []
    assert trial.committed
    assert "iteration 1 of" in model.worker[-1].text


def test_under_auto_claude_runs_any_command_in_its_own_sandbox(trial, project, model):
    AGENTS["claude"].configure(project, model)
    project.sandbox.allow("socat")
    model.play(AGENTS["claude"].shell(f"touch a && git stash -u && {trial.command}"), DONE)
    run(project)
    assert trial.seen == []
    assert project.git("status", "--porcelain").split() == ["??", "seen.txt"]
    assert trial.planted == []
    assert trial.committed


def test_claudes_runs_of_a_check_reach_local_services_and_stay_confined(trial, project, model):
    claude = AGENTS["claude"]
    claude.configure(project, model)
    project.sandbox.allow("socat")
    project.sandbox.write(".claude/settings.json", {"permissions": {"deny": ["Bash(touch *)"]}})
    project.write("check.sh", f'test -z "$1" || {trial.command}')
    escapes = ["sh check.sh; cat ~/.ssh/*", "run-'named'-check 3a && cat ~/.ssh/*", "touch denied"]
    model.play(claude.shell("sh check.sh -k 'one test'"), *map(claude.shell, escapes), DONE)
    run(project, "--check=sh check.sh", "--allow-test-changes")
    assert trial.seen == ["mysql.sock"]
    assert trial.planted == []
    assert SECRET not in model.worker[-1].text
    assert not (project / "denied").exists()


@pytest.mark.parametrize("name", ["claude", "gemini", "copilot"])
def test_with_no_sandbox_an_agent_may_run_a_check_with_more_arguments(name, project, model):
    agent = AGENTS[name]
    agent.configure(project, model)
    project.write("mark.js", "require('fs').writeFileSync('by-' + process.argv.at(-1), '')")
    check = 'node mark.js "(a, b)"'
    commands = [f"{check} -k more", f"{check} no && node -e 0", "node mark.js other"]
    model.play(*map(agent.shell, commands), "Working.")
    project.ralph("run", "Build it", "--check", check, "--max-iterations=1")
    assert sorted(path.name for path in project.path.glob("by-*")) == ["by-(a, b)", "by-more"]
