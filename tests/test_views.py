"""`status`, `log`, `watch`, `diff`, `report` and `clean`."""

import os
import re
import sys
from html.parser import HTMLParser

import pytest

from ralph_loop.cli import COMMANDS
from tests.support import records
from tests.support.backlogs import CHECK, COMMIT, TASK, WORK, prd
from tests.support.puppet import HELD, Puppet
from tests.support.sandbox import wait_for, which
from tests.support.terminal import Terminal

NASTY = '"><img src=//x onerror=alert(1)></pre><script>alert(1)</script>{{7*7}}\x1b[2J[bold]'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


def report(project, *arguments):
    page = Page(project.ralph("report", "--output=-", *arguments, check=True).stdout)
    assert not page.tags & {"script", "img", "link", "iframe"}
    assert all(name != "href" or value.startswith("#") for name, value in page.attributes)
    return page.text


@pytest.fixture
def eventful(sandbox, project):
    """A loop whose every text is hostile: no claim, a failed one, and a verified one."""
    name = NASTY.replace("/", "")
    agent = Puppet(
        sandbox,
        f"put({name!r}, {NASTY!r}); put('.env', 'KEY=hunter2'); say({NASTY!r})",
        "put('bad', ''); say(DONE)",
        "os.remove('bad'); say(DONE)",
    )
    check = "--check=cat ./*; test ! -e bad"
    assert project.ralph("run", f"Build {NASTY}", *agent.options, check).returncode == 0
    return project


def test_the_report_leads_with_the_outcome_and_text_stays_text(eventful):
    text = report(eventful)
    sections = [
        "from failing to passing",
        "Evidence",
        "Timeline",
        "Tokens and cost",
        "Claim 2",
        "Diff",
    ]
    assert sorted(sections, key=text.index) == sections
    assert (text.count("onerror=alert(1)") > 3, "\x1b" in text, "hunter2" in text) == (
        True,
        False,
        False,
    )
    assert "failed with exit status 1" in text
    path = eventful.ralph("report").stdout.strip()
    assert (os.path.isfile(path), path.startswith(str(eventful.path))) == (True, False)
    assert eventful.ralph("report", "--output", ".").returncode == 2


def test_the_report_fits_a_phone_in_a_real_browser(eventful, sandbox):
    chromium = which("chromium") or pytest.skip("chromium is not installed")
    eventful.ralph("report", "--output", page := sandbox.folder / "report.html")
    measure = "with (f.contentDocument) document.title = [body.scrollWidth, images.length]"
    frame = sandbox.write(
        "frame.html", f'<iframe id=f width=360 src="{page.as_uri()}" onload="{measure}">'
    )
    options = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    options += ["--allow-file-access-from-files", *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = eventful.run(chromium, *options, "--dump-dom", frame.as_uri(), env={"PATH": os.defpath})
    width, images = re.search(r"<title>(\d+),(\d+)", shown.stdout).groups()
    assert (int(width) <= 360, images) == (True, "0")


def test_the_log_tells_the_story_even_past_a_torn_line(eventful):
    events = eventful.record(eventful.loops()[0]) / "events.jsonl"
    events.write_text('{"torn\n' + events.read_text() + '{"half')
    log = eventful.ralph("log").stdout
    steps = [
        "Iteration 1",
        "replied",
        "Iteration 2",
        "sent it back",
        "Iteration 3",
        "passed",
        "Done",
    ]
    assert (sorted(steps, key=log.index), "\x1b" in log) == (steps, False)


def test_log_follows_until_the_end(sandbox, project):
    agent = Puppet(sandbox, "say('First')", HELD + "say(DONE)")
    project.spawn("run", "Go", *agent.options)
    wait_for(lambda: len(agent.calls) == 2)
    log = project.spawn("log", "--follow")
    wait_for(lambda: "First" in log.stdout.readline())
    (agent.home / "go").touch()
    assert ("word alone" in log.stdout.read(), log.wait(30)) == (True, 0)


@pytest.mark.parametrize("repository", [True, False])
def test_diff_is_all_that_the_loop_changed_and_nothing_else(sandbox, repository):
    project = sandbox.project({"old": "a\r\n", "gone": "x\n"}, repository)
    project.write("before", "the user's\n")
    change = "put('old', 'b\\r\\n'); os.remove('gone')\n" + COMMIT * repository
    agent = Puppet(sandbox, f"{change}put('né w', 'new\\n')", HELD + "say(DONE)")
    driver = project.spawn("run", "Go", *agent.options)
    wait_for(lambda: len(agent.calls) == 2)
    live = project.ralph("diff").stdout
    (agent.home / "go").touch()
    driver.wait(30)
    project.write("after", "the user's\n")
    assert (project.ralph("diff").stdout, live.count("diff --git")) == (live, 3)
    project.run(
        "sh", "-c", f"'{sys.executable}' -m ralph_loop diff | git apply --reverse", check=True
    )
    assert sorted(path.name for path in project.path.glob("[!.]*")) == [
        "after",
        "before",
        "gone",
        "old",
    ]


def test_a_parallel_run_is_watched_and_reported_as_a_whole(sandbox):
    project = sandbox.project(prd("A", "B", "C", C={"deps": ["B"]}))
    agent = Puppet(sandbox, TASK + f"if task == 'B':\n    {HELD}" + WORK)
    driver = project.spawn("tasks", "--parallel=2", *agent.options, *CHECK)
    with Terminal(project, sys.executable, "-m", "ralph_loop", "watch") as terminal:
        terminal.see("1 of 3 tasks done")
        terminal.see("▸ implement  · verify")
        assert "still going on" in report(project)
        (agent.home / "go").touch()
        terminal.see("3 of 3 tasks done")
    assert driver.wait(30) == 0
    assert all(x in report(project) for x in ["3 of 3 tasks done", "A.txt", "C.txt"])
    assert "A.txt" not in report(project, project.loops()[0]["id"])
    assert "+++ b/C.txt" in project.ralph("diff").stdout


def test_a_loop_whose_process_is_gone_is_shown_as_such(sandbox, project):
    agent = Puppet(sandbox, "time.sleep(300)")
    driver = project.spawn("run", "Go", *agent.options)
    wait_for(lambda: agent.calls)
    driver.kill()
    driver.wait()
    for command in (["status"], ["watch"], ["log", "--follow"], ["report", "--output=-"]):
        assert "is gone" in project.ralph(*command).stdout


def test_clean_removes_only_what_has_ended_and_is_old(sandbox, project):
    old, recent, live = (records.start(project, conversation=name) for name in "abc")
    other = records.start(sandbox.project(), conversation="d")
    for record in (old, recent, other):
        project.ralph("cancel", record.id)
    for record in (old, live, other):
        os.utime(record.state_file, (0, 0))
    assert project.ralph("clean", "--older-than=soon").returncode == 2
    project.ralph("clean")
    assert [os.path.isdir(each.folder) for each in (old, recent, live, other)] == [0, 1, 1, 1]
    project.ralph("clean", "--all", "--older-than=0")
    assert len(list(sandbox.records.glob("projects/*/*/"))) == 1
    assert len(list(sandbox.records.glob("conversations/opencode-*"))) == 1


def test_clean_keeps_what_an_unfinished_task_needs(sandbox):
    project, agent = sandbox.project(prd("A")), Puppet(sandbox, "say('Hm')", WORK)
    project.ralph("tasks", *agent.options, *CHECK, "--max-turns=1")
    project.ralph("clean", "--older-than=0")
    assert project.ralph("resume").returncode == 0
    project.ralph("clean", "--older-than=0")
    assert (project.loops(), list(sandbox.records.glob("backlogs/*/run-*"))) == ([], [])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(project, command):
    assert f"example: ralph-loop {command}" in project.ralph(command, "--help").stdout
