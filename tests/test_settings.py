import pytest

from ralph_loop.config import layers, trust
from ralph_loop.core.errors import Refusal

USER_FILE, PROJECT_FILE = ".config/ralph-loop/config.toml", ".ralph-loop.toml"


def settings(project, **typed):
    return layers.for_start(str(project.path), typed)[0]


def test_nearest_wins(sandbox, project):
    sandbox.write(USER_FILE, "max_iterations = 7\nstall_limit = 1\nmax_rejections = 1\n")
    project.write(PROJECT_FILE, "stall_limit = 2\nmax_rejections = 2\n")
    found = settings(project, max_rejections="3", ultrawork=True)
    assert (found.max_iterations, found.stall_limit, found.max_rejections) == (7, 2, 3)


def test_an_oracle_option_implies_ultrawork_only_when_typed(project):
    project.write(PROJECT_FILE, 'oracle_model = "a/b"\n')
    assert (settings(project).ultrawork, settings(project).max_iterations) == (False, 100)
    assert settings(project, oracle_model="a/b").max_iterations == 500


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("0", 0), ("90", 90), ("90s", 90), ("5M", 300), ("2h", 7200), ("1d", 86400)],
)
def test_durations(project, typed, seconds):
    assert settings(project, oracle_timeout=typed).oracle_timeout == seconds


@pytest.mark.parametrize(
    "typed",
    [
        {"max_iterations": "0"},
        {"max_iterations": "2.5"},
        {"stall_limit": "-1"},
        {"oracle_timeout": "5x"},
        {"strategy": "restart"},
        {"completion_promise": "blocked"},
        {"completion_promise": " "},
        {"completion_promise": "<promise>DONE</promise>"},
    ],
)
def test_bad_values(project, typed):
    with pytest.raises(Refusal, match=r"--[a-z-]+ takes "):
        settings(project, **typed)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffmax_iterations = 7\r\nstrategy = 'reset'\r\n",
        '# Ours\n\n  Max-Iterations = "7"\n\nSTRATEGY = "Reset"',
    ],
)
def test_a_file_as_people_save_it(project, saved):
    project.write(PROJECT_FILE, saved)
    assert (settings(project).max_iterations, settings(project).strategy) == (7, "reset")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("max_iteration = 7", "Did you mean max_iterations"),
        ("max_iterations = true", "takes a whole number"),
        ("max_iterations = 1\nmax-iterations = 2", "twice"),
        ("[ralph-loop]\nmax_iterations = 7", r"Remove the line \[ralph-loop\]"),
        ("My settings\nmax_iterations = 7", "line 1"),
        ("max_iterations = 7".encode("utf-16"), "Save it as UTF-8"),
        ('keywords = "ulw"', "a list of words"),
        pytest.param("a = " + "[" * 50_000, "TOML", id="deep"),
        pytest.param("#" * 2_000_000, "1 MB", id="large"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(project, saved, cause):
    path = project.write(PROJECT_FILE, saved)
    with pytest.raises(Refusal, match=cause) as refusal:
        settings(project)
    assert str(path) in str(refusal.value)


def test_trust_holds_for_the_exact_text_in_one_project(sandbox, project):
    project.write(PROJECT_FILE, 'check = ["make test"]\n')
    root, command = str(project.path), ("check", "make test")
    assert project.ralph("trust", env={"RALPH_LOOP_ID": "abc"}).returncode == 2
    with pytest.raises(Refusal, match="make test"):
        trust.require(root, [command])
    assert "make test" in project.ralph("trust").stdout
    assert trust.unapproved(root, [command, ("check", "make test; x")]) == [
        ("check", "make test; x")
    ]
    assert trust.unapproved(str(sandbox.project().path), [command]) == [command]


def test_one_agents_settings_do_not_go_to_another_and_no_name_is_a_flag(sandbox, project):
    sandbox.write(USER_FILE, 'agent = "claude"\nmodel = "opus"\nagent_arg = ["--verbose"]\n')
    for agent, model in {"claude": "opus", "codex": None}.items():
        found = layers.for_start(str(project.path), {"agent": agent}, layers.HEADLESS)[0]
        assert (found.model, bool(found.agent_arg)) == (model, bool(model))
    project.write(PROJECT_FILE, 'model = "--auto"')
    with pytest.raises(Refusal, match="no dash"):
        settings(project)
