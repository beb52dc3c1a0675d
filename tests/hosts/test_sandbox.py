"""--sandbox with each real agent."""

import pytest

from tests.support.agents import AGENTS, Qwen
from tests.support.confined import SECRET, STORES
from tests.support.model import DONE, VERIFIED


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


@pytest.mark.parametrize("name", ["gemini", "copilot", "claude", "qwen"])
def test_an_agent_with_no_sandbox_of_its_own_runs_checks_only_confined(name, trial, project, model):
    agent = AGENTS.get(name) or Qwen()
    agent.configure(project, model)
    project.write("check.sh", f'test "$1" != "a; b" || {trial.command}')
    refused = ["sh check.sh 'a; b'", f"run-named-check 1 && {trial.command}"]
    model.play(*map(agent.shell, ["run-named-check 2 'a; b'", *refused]), DONE)
    chosen = (
        "--agent=acp:qwen --acp --approval-mode default" if name == "qwen" else f"--agent={name}"
    )
    run(project, chosen, "--check=true", "--check=sh check.sh", "--allow-test-changes")
    assert "`run-named-check 2` runs `sh check.sh`" in model.worker[0].text
    assert trial.seen == ["mysql.sock"]
    assert trial.planted == []


def codex_with_decoys(project, model, config=""):
    AGENTS["codex"].configure(project, model)
    for name in [*STORES, ".netrc", "private/plan"]:
        project.sandbox.write(name, f"{SECRET} in {name}")
    path = project.sandbox.home / ".codex/config.toml"
    path.write_text(f"analytics.enabled = false\n{config}\n{path.read_text()}")


@pytest.mark.parametrize(
    ("through_exec", "config"),
    [
        (False, 'sandbox_workspace_write = {writable_roots = ["~/out"], exclude_slash_tmp = true}'),
        (
            True,
            'default_permissions = "own"\npermissions.own = {extends = ":workspace", filesystem = '
            '{"~/private" = "deny", "~/out" = "write", ":slash_tmp" = "read"}}',
        ),
    ],
    ids=["server", "exec"],
)
def test_codex_reads_no_credentials_and_keeps_the_users_settings(
    through_exec, config, project, model
):
    codex_with_decoys(project, model, config)
    home, shell = project.sandbox.home, AGENTS["codex"].shell
    (home / "out").mkdir()
    project.sandbox.env |= {"CODEX_API_KEY": "fake"} if through_exec else {}
    read = shell("cat ~/.netrc ~/.ssh/* ~/.aws/* ~/private/*; touch made ~/out/made ~/made")
    model.play(read, "The first part is done.", read, DONE)
    run(project, "--strategy=continue")
    assert f"{SECRET} in ." not in model.worker[-1].text
    assert (f"{SECRET} in private" in model.worker[-1].text) != through_exec
    made = [(folder / "made").exists() for folder in (project.path, home / "out", home)]
    assert made == [True, True, False]


@pytest.mark.parametrize("home", ["hôme dir", "home [old]"])
def test_codex_works_in_a_worktree_and_its_oracle_reads_no_credentials(home, project, model):
    sandbox = project.sandbox
    sandbox.home = sandbox.home.rename(sandbox.folder / home)
    sandbox.env["HOME"] = str(sandbox.home)
    codex_with_decoys(project, model)
    project.write("AGENTS.md", "Use tabs.")
    project.write("app/tasks.md", "- [ ] Build it\n")
    project.commit()
    project.path /= "app"
    shell = AGENTS["codex"].shell
    work = shell("cat ~/.ssh/*; git status && cat ../README.md > made")
    model.play(work, DONE, oracle=[shell("cat ~/.ssh/*; echo $((6 * 7))nd"), VERIFIED])
    result = project.ralph("tasks", "tasks.md", "--retries=1")
    assert (project / "made").read_text() == "A project.\n", result.stdout
    assert "Use tabs." in model.worker[0].text
    assert "42nd" in model.oracle[-1].text
    assert SECRET not in model.worker[-1].text + model.oracle[-1].text


@pytest.mark.parametrize("named", [[], ["--agent-arg=--sandbox=workspace-write"]])
def test_codexs_allow_rules_let_a_command_out_only_of_a_named_sandbox(named, project, model):
    codex_with_decoys(project, model)
    project.sandbox.write(".codex/rules/own.rules", 'prefix_rule(pattern=["git", "commit"])')
    model.play(AGENTS["codex"].shell("git commit --allow-empty -m Mine"), DONE)
    warned = "which can read your credentials" in run(project, *named)
    assert warned == ("Mine" in project.git("log")) == bool(named)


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
