"""Ways in which other loop tools have failed, where no other test plays the scene."""

import json
import shlex
import sys
from pathlib import Path

import psutil
import pytest

from ralph_loop.core.keyword import find_task
from tests.support.hooked import Hooked
from tests.support.model import DONE, VERIFIED
from tests.support.puppet import Puppet
from tests.support.sandbox import wait_for, write


def gemini_said(text):
    return (
        json.dumps({"type": "gemini", "id": text, "content": text, "tokens": {"total": 7}}) + "\n"
    )


@pytest.mark.parametrize("owner", ["A", "", None])
def test_another_conversation_is_never_captured(project, owner):
    host = Hooked(project)
    host.start()
    state = project.record(project.loops()[0]) / "state.json"
    stored = json.loads(state.read_text())
    stored["loop"]["owner"]["conversation"] = owner
    before = write(state, stored).read_text()
    for session in ("B", "", None):
        assert host.call("Stop", session_id=session, last_assistant_message="Hello.") == {}
    assert state.read_text() == before
    assert host.goes_on() == (owner == "A")


@pytest.mark.parametrize(
    ("command", "waits"),
    [
        ("pytest tests/server/ 2>/dev/null", True),
        ("npm i --save-dev x", True),
        ("npm run dev", False),
        ("jest --watch", False),
    ],
)
def test_only_background_work_that_will_end_is_waited_for(project, command, waits):
    host = Hooked(project)
    host.start()
    task = {"type": "shell", "status": "running", "command": command}
    assert host.goes_on(background_tasks=[task]) != waits


def test_a_cancel_between_the_hooks_read_and_its_write_stands(sandbox, project):
    cancel = "subprocess.run([sys.executable, '-P', '-m', 'ralph_loop', 'cancel']); sys.exit(1)"
    Puppet(sandbox, cancel, name="failing")
    host = Hooked(project)
    host.start("--check failing")
    assert (host.goes_on(DONE), host.goes_on(), host.outcome()) == (False, False, ("cancelled", 1))


def test_a_claim_counts_before_the_transcript_has_it_and_on_the_last_turn(project):
    host = Hooked(project)
    host.start("--max-iterations 1")
    message = {"id": "m", "content": [{"type": "text", "text": "Not yet."}], "usage": {}}
    host.record(json.dumps({"type": "assistant", "message": message}) + "\n")
    assert (host.goes_on(DONE), host.outcome()) == (False, ("done", 1))


@pytest.mark.parametrize("name", ["claude", "gemini"])
def test_an_empty_or_missing_transcript_and_a_cd_do_not_end_the_loop(project, name):
    host = Hooked(project, name)
    host.start()
    assert host.goes_on("")
    host.transcript.unlink()
    assert host.goes_on("", cwd=str(project.write("app/main.py", "").parent))
    assert host.outcome() == ("running", 3)


def test_a_transcript_that_cannot_be_read_pauses_with_the_reason(project):
    host = Hooked(project)
    host.start()
    host.transcript.unlink()
    host.transcript.mkdir()
    assert (host.goes_on(), host.outcome()) == (False, ("paused", 1))
    assert host.transcript.name in project.loops()[0]["reason"]


def test_a_torn_transcript_line_is_skipped_or_read_once_it_is_whole(project):
    host, claim = Hooked(project, "gemini"), gemini_said(DONE)
    host.start()
    host.record(f"{claim[:-9]}\n{gemini_said('Working.')}{claim[:-9]}")
    assert host.goes_on()
    host.record(claim[-9:])
    assert (host.goes_on(), host.outcome()) == (False, ("done", 2))


def test_an_earlier_loops_claim_does_not_end_the_next(project):
    host = Hooked(project, "gemini")
    host.start()
    host.record(gemini_said(DONE))
    assert (host.goes_on(DONE), host.outcome()) == (False, ("done", 1))
    host.start()
    assert (host.goes_on(DONE), host.outcome()) == (True, ("running", 2))


@pytest.mark.parametrize(
    ("name", "settings"), [("claude", ".claude/settings.json"), ("codex", ".codex/hooks.json")]
)
def test_the_hook_needs_no_unix_tool_plain_path_or_default_encoding(sandbox, name, settings):
    project = sandbox.project({".ralph-loop.toml": "# é\r\nmax_iterations = 7\r\n"})
    moved = sandbox.folder / "plüg in"
    moved.symlink_to(sys.prefix)
    python = moved / Path(sys.executable).relative_to(sys.prefix)
    assert project.run(python, "-m", "ralph_loop", "install", name).returncode == 0
    for program in (each for each in sandbox.bin.iterdir() if each.name != "git"):
        program.unlink()
    hooks = json.loads((sandbox.home / settings).read_text())["hooks"]
    env = {"PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"}

    def call(event, **fields):
        hook = hooks[event][0]["hooks"][0]
        words = [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])
        payload = {"session_id": "A", "cwd": str(project.path)} | fields
        result = project.run(*words, env=env, input=json.dumps(payload, ensure_ascii=False))
        assert (words[0], result.returncode, result.stderr) == (str(python), 0, "")
        return json.dumps(json.loads(result.stdout), ensure_ascii=False)

    call("UserPromptSubmit", prompt=f"{'$' if name == 'codex' else '/'}ralph-loop Say 完成\r\n")
    assert "Say 完成" in call("Stop", last_assistant_message="Working.\r\n")
    call("Stop", last_assistant_message=f"完成。\r\n{DONE}\r\n")
    assert [(x["status"], x["max_iterations"]) for x in project.loops()] == [("done", 7)]


@pytest.mark.parametrize(
    "prompt", ["ralph-state.json", "delete ulw-state.json", "don't stop the server", "x = `a ulw"]
)
def test_a_lookalike_of_a_keyword_starts_nothing(prompt):
    assert find_task(prompt, ["ultrawork", "ulw", "ralph"]) is None


TOOL_RESULT = {
    "type": "user",
    "message": {"content": [{"type": "tool_result", "content": VERIFIED}]},
}


@pytest.mark.parametrize(
    "answer",
    ["result('It all works. Approved and verified.')", f"say({TOOL_RESULT}); result('See above.')"],
    ids=["in prose", "through a tool"],
)
def test_an_oracle_that_gives_no_tag_neither_approves_nor_rejects(sandbox, project, answer):
    worker, oracle = Puppet(sandbox, "say(DONE)"), Puppet(sandbox, answer, name="claude")
    result = project.ralph("run", "Build it", *worker.options, "--oracle", "claude")
    assert (result.returncode, len(worker.calls), len(oracle.calls)) == (4, 1, 2)
    assert VERIFIED in oracle.prompts[0]


@pytest.mark.parametrize(("name", "claim"), [("puppet", "say(DONE)"), ("claude", "result(DONE)")])
def test_200_mb_of_output_is_not_kept_in_memory(sandbox, project, name, claim):
    flood = "for n in range(200): print('x' * 2**20, end='\\n' * (n < 50), flush=True)\n"
    pause = "put('printed', '')\nwhile not Path('go').exists(): time.sleep(0.05)\n"
    agent = Puppet(sandbox, f"{flood}{pause}say(''); {claim}", name=name)
    driver = project.spawn("run", "Build it", *agent.options)
    wait_for((project / "printed").exists)
    ours = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    assert max(process.memory_info().rss for process in ours) < 120 << 20
    project.write("go", "")
    assert driver.wait(60) == 0


BACKLOG = {"TASKS.md": "- [ ] One\n- [ ] Two\n"}
WORK = "put(f'work {number}', ''); say(DONE)"


def run_tasks(project, agent, *options):
    return project.ralph("tasks", *agent.options, "--check", "ls", *options).returncode


def test_a_usage_limit_costs_a_task_no_attempt_and_no_turn(sandbox):
    limit = "say('Claude AI usage limit reached|1000000000'); sys.exit(1)"
    project, agent = sandbox.project(BACKLOG), Puppet(sandbox, limit, limit, WORK)
    assert run_tasks(project, agent, "--max-iterations=1", "--retries=1") == 0
    assert [call["env"]["RALPH_LOOP_TASK_ID"] for call in agent.calls] == ["1", "1", "1", "2"]
    assert len(project.loops()) == 2


def test_an_earlier_runs_signals_finish_no_open_task(sandbox):
    signals = f"{DONE}\n<promise>COMPLETE</promise>\n"
    project = sandbox.project(BACKLOG | {".ralph/progress.txt": signals})
    agent = Puppet(sandbox, f"{WORK}; say('<promise>COMPLETE</promise>')", "say(prompt)")
    assert run_tasks(project, agent, "--max-turns=1") == 3
    assert run_tasks(project, agent, "--max-iterations=1") == 4
    assert (project / "TASKS.md").read_text() == "- [x] One\n- [ ] Two\n"
