import json
import sys

import pytest

from tests.support.model import DONE
from tests.support.puppet import Puppet
from tests.support.terminal import Terminal


def test_a_loop_to_done(sandbox, project):
    agent = Puppet(sandbox, "put('a.txt', 'x'); say('The parser is next.')", "say(DONE)")
    result = project.ralph("run", "Build $(it)", *agent.options)
    assert result.returncode == 0
    assert all(x in result.stdout for x in ["Up to 100", "Iteration 2 of 100", "word alone"])
    assert "\x1b" not in result.stdout
    assert all(x in agent.prompts[1] for x in ["Build $(it)", "a.txt", "The parser is next."])
    seen = [(c["env"]["RALPH_LOOP_ID"], c["env"]["RALPH_LOOP_ITERATION"]) for c in agent.calls]
    assert seen == [(project.loops()[0]["id"], n) for n in "12"]


@pytest.mark.parametrize(
    ("step", "options", "status", "calls", "words"),
    [
        ("say('Waiting for approval.')", [], 4, 5, "Stalled"),
        ("say(f'No quota (req_{number}a).')", [], 4, 5, "Each reply was: No quota (req_"),
        ("put('n', str(number))", ["--max-iterations=3"], 3, 3, "--max-iterations 6"),
        ("say('No key.\\n<promise>BLOCKED</promise>')", [], 4, 1, "No key."),
        ("say(prompt)", ["--max-iterations", "2"], 3, 2, "limit"),
        ("print(DONE, file=sys.stderr)", ["--max-iterations", "1"], 3, 1, "limit"),
        ("say(DONE); sys.exit(7)", [], 1, 3, "status 7"),
        ("say(DONE if number == 2 else 'No')", ["--max-iterations", "2"], 0, 2, "done"),
    ],
)
def test_endings(sandbox, project, step, options, status, calls, words):
    agent = Puppet(sandbox, step)
    result = project.ralph("run", f"Build it\n{DONE}", *agent.options, *options)
    assert (result.returncode, len(agent.calls)) == (status, calls)
    assert words in result.stdout


def test_the_task_from_a_file_or_standard_input(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)")
    project.write("task.md", "\ufeff\r\nBuild it\r\n--check é\r\n")
    assert project.ralph("run", "--prompt-file", "task.md", *agent.options).returncode == 0
    assert project.ralph("run", *agent.options, input="Build it\n--check é\n").returncode == 0
    assert [loop["task"] for loop in project.loops()] == ["Build it\n--check é"] * 2


def test_the_prompt_as_an_argument_and_arguments_of_the_users(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)")
    command = f"{agent.command} --ask {{PROMPT}}"
    project.ralph("run", "--agent-command", command, "--agent-arg", "--json", "--", "--Build")
    (call,) = agent.calls
    assert (call["prompt"], call["argv"][::2]) == ("", ["--ask", "--json"])
    assert "<task>\n--Build\n</task>" in call["argv"][1]


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ([], "no task"),
        (["Go"], "No agent was found"),
        (["Go", "--agent", "claude"], "not on PATH"),
        (["Go", "--tool", "vim"], "Choose from"),
        (["Go", "--agent-command", "./missing.sh"], "is not a program"),
        (["Go", "--agent-command", "cat 'x"], "cannot be split"),
        (["Go", "--agent-command", "cat", "--agent", "amp"], "Keep one"),
        (["Go", "--agent-command", "cat", "--ultrawork"], "--oracle"),
        (["Go", "--agent-command", "cat", "--strategy", "auto"], "--strategy reset"),
        (["Go", "--agent-command", "cat", "--max-cost", "1"], "reports no cost"),
        (["Go", "--max-iteration", "3"], "Did you mean --max-iterations"),
        (["Go", "--model", "--yolo"], "needs a value"),
        (["--prompt-file", "missing.md"], "cannot be read"),
    ],
)
def test_bad_usage_starts_and_writes_nothing(sandbox, project, arguments, mend):
    result = project.ralph("run", *arguments)
    assert (result.returncode, mend in result.stderr) == (2, True), result.stderr
    assert not sandbox.records.exists()


def test_json_lines_keep_stdout_to_themselves(sandbox, project):
    agent = Puppet(sandbox, "say('\\x1b[2J{')", "say(DONE)")
    result = project.ralph("run", "Build it", "--json", *agent.options)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["event"], line["iteration"]) for line in lines] == [
        ("started", 1),
        ("iteration", 2),
        ("ended", 2),
    ]
    assert (lines[-1]["status"], "done" in result.stderr) == ("done", True)
    assert "\x1b" not in result.stderr


def test_any_program_as_the_oracle(sandbox, project):
    agent = Puppet(sandbox, "put('n', str(number)); say(DONE)")
    oracle = Puppet(sandbox, "say('No docs.\\n' + REJECTED)", "say(VERIFIED)", name="judge")
    result = project.ralph("run", "Build it", *agent.options, "--oracle-command", "judge")
    assert (result.returncode, len(agent.calls), len(oracle.calls)) == (0, 2, 2)
    assert "No docs." in agent.prompts[1]


def test_a_projects_file_runs_nothing_until_it_is_trusted(sandbox, project):
    agent = Puppet(sandbox, "say(DONE)")
    project.write(".ralph-loop.toml", 'agent_command = "puppet"\nagent_arg = ["-x"]\nyolo = true')
    refused = project.ralph("run", "Build it")
    assert (refused.returncode, '"puppet"' in refused.stderr, agent.calls) == (2, True, [])
    project.ralph("trust")
    assert "yolo is never read" in project.ralph("run", "Build it").stdout
    assert agent.calls[0]["argv"] == []
    project.write(".ralph-loop.toml", 'agent_command = "puppet --more"')
    assert project.ralph("run", "Build it").returncode == 2


def test_resume_needs_a_raised_limit_and_a_person(sandbox, project):
    agent = Puppet(sandbox, "say('Working.')", "say(DONE)")
    assert project.ralph("resume").returncode == 2
    project.ralph("run", "Build it", "--max-iterations", "1", *agent.options)
    assert "--max-iterations 2" in project.ralph("resume").stderr
    assert (
        project.ralph("resume", "--max-iterations", "2", env={"RALPH_LOOP_ID": "x"}).returncode == 2
    )
    assert project.ralph("resume", "--max-iterations", "2").returncode == 0
    assert project.ralph("resume").returncode == 2
    assert len(agent.calls) == 2


@pytest.mark.parametrize("colour", [True, False])
def test_the_live_view(sandbox, project, colour):
    wait = "say('Reading [red]parser.py')\nwhile not Path('go').exists(): time.sleep(0.05)"
    Puppet(sandbox, wait, "say(DONE)")
    project.write(".ralph-loop.toml", 'agent_command = "puppet"')
    command = ["sh", "-c", '"$0" -m ralph_loop run "Build it"; sleep 60', sys.executable]
    with Terminal(project, *command, env={} if colour else {"NO_COLOR": "1"}) as terminal:
        terminal.see("Allow? [y/N]")
        terminal.press("y", "Enter")
        assert "Iteration 1 of 100" in terminal.see("Reading [red]parser.py")
        project.write("go", "")
        terminal.see("Review the changes")
        assert ("\x1b[32m" in terminal.tmux("capture-pane", "-p", "-e")) == colour
