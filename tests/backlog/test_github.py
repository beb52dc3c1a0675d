"""The real `gh` against a fake of GitHub's API, with a bare repository as the remote."""

import json
import re
import sys

import pytest

from ralph_loop.backlog.github import address
from ralph_loop.backlog.github.ci import runs_on_pull_requests
from tests.support import openapi
from tests.support.backlogs import (
    CHECK,
    UNTIL,
    WORK,
    branches,
    order,
    run,
    statuses,
    subjects,
    worktrees,
)
from tests.support.github import REPO, GitHub
from tests.support.puppet import Puppet
from tests.support.sandbox import ROOT, wait_for

TASKS = {"TASKS.md": "- [ ] A1 Store\n- [ ] A2 List\n"}
WORKFLOW = {".github/workflows/ci.yml": "on: [pull_request]\n"}
PR = ["--pr", "--oracle-command=judge"]
ONE = [*PR, "--only=A1"]


@pytest.fixture
def project(sandbox, request):
    return sandbox.project(getattr(request, "param", TASKS | WORKFLOW))


@pytest.fixture
def github(project):
    github = GitHub(project)
    github.ci, github.ci_polls = (lambda commit: ""), 0
    yield github
    github.close()
    assert not github.faults


@pytest.fixture(autouse=True)
def oracle(sandbox):
    return Puppet(sandbox, "say('All there, @someone. Fixes #9\\n' + VERIFIED)", name="judge")


@pytest.fixture
def agent(sandbox):
    return Puppet(sandbox, WORK)


def listed(project, *options):
    found = json.loads(project.ralph("tasks", "github", "--list", "--json", *options).stdout)
    return {task["id"]: task["status"] for task in found}


def program(sandbox, name, code):
    (sandbox.bin / name).write_text(f"#!{sys.executable}\n{code}\n")
    (sandbox.bin / name).chmod(0o755)


def remote_branches(github):
    return github.git("branch", "--format=%(refname:short)").split()


def test_from_an_issue_to_a_merged_pull_request_with_one_failure_of_ci(
    sandbox, project, github, oracle
):
    github.add_issue("Store items", "They survive a restart.")
    github.ci = lambda commit: "" if github.git("ls-tree", commit, "fix") else "Error: no fix here"
    github.ci_polls = 2
    agent = Puppet(sandbox, WORK, "put('fix', ''); say(DONE)")
    result = run(project, agent, "github", *PR, "--max-iterations=1")
    assert (result.returncode, len(agent.calls), len(oracle.calls)) == (0, 2, 2)
    assert "They survive" in agent.prompts[0]
    assert "\nError: no fix here\n" in agent.prompts[1]
    (pull,) = github.pulls.values()
    assert (pull["merged"], github.issues[1]["state"], github.comments) == (
        True,
        "closed",
        [(1, "Done in #2.")],
    )
    assert all(x in pull["body"] for x in ["Closes #1", "test ! -e bad", "```text\nAll there, @"])
    assert github.git("rev-parse", f"{pull['head']['sha']}^") == github.jobs[0]  # not rewritten
    assert subjects(project) == ["Store items (#2)"]
    assert project.git("show", "--name-only", "--format=").split() == ["1.txt", "fix"]
    assert (remote_branches(github), branches(project), worktrees(project)) == (
        ["main"],
        ["main"],
        1,
    )
    assert "Approved by: oracle, CI" in project.loops()[0]["reason"]


def test_which_issues_are_tasks(project, github):
    for number in range(230):
        github.add_issue(f"Task {number}", by="COLLABORATOR")
    github.add_issue("A pull request", pull_request={"url": "http://github.localhost"})
    github.add_issue("By a stranger", by="CONTRIBUTOR")
    github.act(
        github.add_issue("Adopted", by="NONE", labels=["Ralph"]), "keeper", "labels", "Ralph"
    )
    github.add_issue("Later", "Blocked by #232")
    assert listed(project) == {str(n): "open" for n in range(1, 231)} | {"234": "blocked"}
    assert listed(project, "--label=ralph") == {"233": "open"}
    assert listed(project, "--label=typo") == {}
    assert (
        "label typo"
        in project.ralph("tasks", "github", "--label=typo", "--agent-command=cat", *CHECK).stderr
    )


def test_a_strangers_issue_needs_a_collaborators_label_and_no_strangers_edit_since(project, github):
    histories = {
        "keeper labels": True,
        "sorter labels": True,
        "guest edits, guest renames, keeper labels, keeper edits, sorter renames": True,
        "keeper labels, guest edits, keeper labels": True,
        "": False,
        "guest labels": False,
        "keeper[bot] labels": False,
        "keeper labels, github-actions[bot] labels": False,
        "keeper labels, guest edits": False,
        "keeper labels, guest renames": False,
        "keeper labels, guest edits, keeper edits": False,
        "keeper labels, deleted edits": False,
    }
    for history in histories:
        issue = github.add_issue(history, by="NONE", labels=["ralph"])
        for login, deed in map(str.split, filter(None, history.split(","))):
            github.act(issue, None if login == "deleted" else login, deed)
    github.act(5, "keeper", "labels", "bug")
    github.add_issue("A member's own", by="MEMBER", labels=["ralph"])
    result = project.ralph("tasks", "github", "--list", "--json", "--label=ralph")
    titles = [task["title"] for task in json.loads(result.stdout)]
    assert titles == [*filter(histories.get, histories), "A member's own"]
    assert "#5, #6, #7, #8: no collaborator" in result.stderr
    assert "#9, #10, #11, #12: a stranger has edited" in result.stderr
    assert sum("/keeper/" in request for request in github.requests) == 1


@pytest.mark.quick
@pytest.mark.parametrize(
    ("url", "found"),
    [
        ("https://me:secret@Code.Corp.test:8443/acme/shop.git/", "code.corp.test:8443/acme/shop"),
        ("https://www.github.com/acme/shop.js", "github.com/acme/shop.js"),
        ("git@code.corp.test:acme/shop.git", "code.corp.test/acme/shop"),
        ("org-1@github.com:/acme/shop", "github.com/acme/shop"),
        ("git@github.com:37/shop", "github.com/37/shop"),
        ("ssh://git@ssh.github.com:443/acme/shop.git", "github.com/acme/shop"),
        ("ssh://code.corp.test/acme/shop", "code.corp.test/acme/shop"),
        ("https://mirror.test/github/acme/shop", "None"),
        ("/srv/acme/shop.git", "None"),
        ("repos/acme/shop", "None"),
        ("file:///acme/shop", "None"),
        ("C:/acme/shop", "None"),
    ],
)
def test_the_address_in_a_remotes_url(url, found, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert str(address.parse(url)) == found


def test_the_remote_that_we_push_to_decides_the_host_and_the_repository(sandbox, project, github):
    github.add_issue("Ours")
    project.git("remote", "add", "upstream", "http://github.localhost/big/shop.git")
    project.git("config", "remote.upstream.gh-resolved", "base")
    del sandbox.env["GH_HOST"]  # Now gh would choose github.com, where it is logged in too.
    sandbox.env |= {"GH_REPO": "big/shop", "HTTPS_PROXY": sandbox.env["HTTP_PROXY"]}
    assert listed(project) == {"1": "open"}
    project.git("remote", "set-url", "origin", "http://github.localhost/big/shop.git")
    project.git("remote", "set-url", "--push", "origin", "git@work:acme/shop.git")
    program(sandbox, "ssh", "print('hostname github.localhost')")
    assert listed(project) == {"1": "open"}
    assert set(github.requests) == {"GET /repos/acme/shop/issues"}
    assert "but pushes to" in project.ralph("tasks", "--agent-command=cat", *CHECK, *PR).stderr


def test_an_enterprise_token_goes_only_to_the_host_that_it_is_for(sandbox, project, github):
    project.git("remote", "set-url", "origin", "https://corp.localhost/acme/shop.git")
    sandbox.env |= {"GH_ENTERPRISE_TOKEN": "fake", "HTTPS_PROXY": sandbox.env["HTTP_PROXY"]}
    said = project.ralph("tasks", "github", "--list").stderr
    assert ("--hostname corp.localhost" in said, github.requests) == (True, [])
    project.ralph("tasks", "github", "--list", env={"GH_HOST": "corp.localhost"})
    assert set(github.requests) == {"CONNECT corp.localhost:443"}


def test_with_no_checkout_gh_repo_names_the_repository(sandbox, project, github):
    github.add_issue("Ours")
    elsewhere = sandbox.project(repository=False)
    assert "git remote add" in elsewhere.ralph("tasks", "github", "--list").stderr
    sandbox.env["GH_REPO"] = "acme/shop"
    assert listed(elsewhere) == {"1": "open"}


def test_a_cancelled_run_that_was_replaced_is_not_red(project, github, agent):
    github.earlier_runs = [("cancelled", "cancelled"), ("cancelled", "failure")]
    github.ci_polls = 0
    assert (run(project, agent, *ONE).returncode, len(agent.calls)) == (0, 1)


@pytest.mark.parametrize(("polls", "turns"), [(2, 1), (99, 2)])
def test_a_cancelled_run_is_red_only_if_no_other_comes(sandbox, project, github, polls, turns):
    github.earlier_runs, github.ci_polls = [("cancelled", "cancelled")], polls
    agent = Puppet(sandbox, WORK, "say('<promise>BLOCKED</promise>')")
    run(project, agent, *ONE, "--max-turns=2")
    assert (len(agent.calls), github.pulls[1]["merged"]) == (turns, turns == 1)


@pytest.mark.parametrize(
    ("settings", "rules", "method", "tries"),
    [
        ({"allow_squash_merge": False}, [], "merge", 1),
        ({"allow_squash_merge": False}, [{"type": "required_linear_history"}], "rebase", 1),
        (
            {},
            [{"type": "pull_request", "parameters": {"allowed_merge_methods": ["merge"]}}],
            "merge",
            1,
        ),
        ({}, [], "rebase", 3),
    ],
)
def test_a_merge_method_that_is_allowed(project, github, agent, settings, rules, method, tries):
    github.settings, github.rules, github.methods = settings, rules, [method]
    assert (run(project, agent, *ONE).returncode, statuses(project)) == (0, "done open")
    assert sum(request.startswith("PUT") for request in github.requests) == tries


def test_a_fix_for_ci_is_signed_like_the_first_commit(sandbox, project, github):
    signer = (
        "import sys; sys.stdin.read(); print('\\n[GNUPG:] SIG_CREATED ', file=sys.stderr)\n"
        "print('-----BEGIN PGP SIGNATURE-----\\n\\nx\\n-----END PGP SIGNATURE-----')"
    )
    program(sandbox, "gpg", signer)
    project.git("config", "commit.gpgsign", "true")
    github.ci = lambda commit: "" if github.git("ls-tree", commit, "fix") else "Error"
    assert run(project, Puppet(sandbox, WORK, "put('fix', ''); say(DONE)"), *ONE).returncode == 0
    assert ["gpgsig" in github.git("cat-file", "-p", each) for each in github.jobs] == [True, True]


@pytest.mark.parametrize("project", [None], indirect=True)
@pytest.mark.parametrize("where", [[], ["--parallel=2"]])
def test_issues_are_offered_and_without_pr_nothing_is_pushed(project, github, agent, where):
    github.add_issue("Needs the other", "Depends on #2")
    github.add_issue("First")
    assert ("tasks github" in run(project, agent).stderr, github.requests) == (True, [])
    before = github.git("show-ref")
    assert [run(project, agent, "github", *where).returncode for _ in "12"] == [0, 0]
    assert (order(agent), github.git("show-ref")) == ("21", before)
    assert all(request.startswith("GET") for request in github.requests)
    assert "Closes #1" in project.git("log", "-1")


def test_parallel_pull_requests_each_tick_their_box_and_are_proven_on_the_new_base(
    sandbox, project, github
):
    together = UNTIL + "until(lambda: (home / 'calls').read_text().count('\\n') > 1)\n"
    agent = Puppet(sandbox, together + WORK)
    assert (run(project, agent, *PR, "--parallel=2").returncode, len(agent.calls)) == (0, 2)
    assert github.git("show", "main:TASKS.md").count("[x]") == 2
    assert github.git("rev-parse", "main^{tree}") == github.git(
        "rev-parse", f"{github.jobs[-1]}^{{tree}}"
    )
    assert (len(github.pulls), statuses(project), project.git("status", "--short")) == (
        2,
        "done done",
        "",
    )


def test_a_conflict_is_resolved_in_the_same_pull_request(sandbox, project, github):
    def ci(commit):
        if not (project / "A1.txt").exists():
            project.write("A1.txt", "someone else's")
            project.commit()
            project.git("push", "origin", "main")

    github.ci = ci
    agent = Puppet(sandbox, WORK, "put('A1.txt', \"someone else's work\"); say(DONE)")
    assert (run(project, agent, *ONE).returncode, len(agent.calls), len(github.pulls)) == (0, 2, 1)
    assert github.git("show", "main:A1.txt") == "someone else's work"


def test_ci_that_stays_red_gets_three_turns(sandbox, project, github):
    github.ci = lambda commit: "Error"
    agent = Puppet(sandbox, "put('n', str(number)); say(DONE)")
    assert (run(project, agent, *ONE).returncode, len(agent.calls)) == (4, 4)
    assert (github.pulls[1]["state"], statuses(project)) == ("open", "open open")


@pytest.mark.parametrize(
    ("project", "merged"), [(TASKS, True), (TASKS | WORKFLOW, False)], indirect=["project"]
)
def test_checks_that_never_appear_hold_a_merge_only_where_there_is_ci(
    project, github, agent, merged
):
    github.ci = None
    result = run(project, agent, *ONE, "--check-timeout=3")
    assert (result.returncode, github.pulls[1]["merged"]) == (0 if merged else 4, merged)


def test_a_required_check_is_waited_for(project, github, agent):
    wanted = {"required_status_checks": [{"context": "deploy"}]}
    github.rules = [{"type": "required_status_checks", "parameters": wanted}]
    result = run(project, agent, *ONE, "--check-timeout=3")
    assert (result.returncode, "deploy had not started" in result.stdout) == (4, True)


def test_a_protected_branch_is_not_forced_and_a_rerun_merges_the_same_pull_request(
    project, github, agent
):
    github.state = "blocked"
    result = run(project, agent, *ONE)
    assert (result.returncode, "protected" in result.stdout, github.pulls[1]["merged"]) == (
        4,
        True,
        False,
    )
    github.state, github.outages = "clean", [502]
    elsewhere = {"RALPH_LOOP_HOME": str(project.sandbox.folder / "another machine")}
    assert project.ralph("tasks", *agent.options, *CHECK, *ONE, env=elsewhere).returncode == 0
    assert (len(agent.calls), len(github.pulls), statuses(project)) == (1, 1, "done open")
    assert github.git("show", "main:A1.txt") == "work"


@pytest.mark.parametrize("tracked", [True, False])
def test_no_merge_leaves_it_open_and_a_rerun_opens_no_second(project, github, agent, tracked):
    file = "TASKS.md" if tracked else project.write("mine.md", TASKS["TASKS.md"]).name
    options = [file, "--pr", "--no-merge", "--only=A1"]
    assert [run(project, agent, *options).returncode for _ in "12"] == [0, 0]
    assert (len(agent.calls), github.pulls[1]["state"], "[x]" in (project / file).read_text()) == (
        1,
        "open",
        False,
    )
    github.squash(github.pulls[1], "By a person")
    assert (run(project, agent, *options).returncode, len(agent.calls), len(github.pulls)) == (
        0,
        1,
        1,
    )
    assert "[x] A1" in (project / file).read_text()


def test_a_pull_request_that_a_person_closed_is_not_opened_again(project, github, agent):
    run(project, agent, *ONE, "--no-merge")
    github.pulls[1]["state"] = "closed"
    assert (run(project, agent, *ONE).returncode, len(agent.calls), len(github.pulls)) == (4, 1, 1)


def test_someone_elses_push_to_our_branch_is_never_overwritten(sandbox, project, github):
    theirs = []

    def ci(commit):
        if not theirs:
            theirs.append(
                github.git("commit-tree", f"{commit}^{{tree}}", "-p", commit, "-m", "Theirs")
            )
            github.git("branch", "--force", remote_branches(github)[1], theirs[0])
        return "Error"

    github.ci = ci
    result = run(project, Puppet(sandbox, WORK, "put('fix', ''); say(DONE)"), *ONE)
    assert (result.returncode, github.git("rev-parse", remote_branches(github)[1])) == (
        4,
        theirs[0],
    )
    assert project.git("ls-tree", "--name-only", branches(project)[1], "fix") == "fix\n"


def test_a_pull_request_for_another_branch_is_not_taken_over(project, github, agent):
    run(project, agent, *ONE, "--no-merge")
    project.git("switch", "--create", "develop")
    project.git("push", "origin", "develop")
    result = run(project, agent, *ONE)
    assert (
        result.returncode,
        "for main, not develop" in result.stdout,
        github.pulls[1]["merged"],
    ) == (4, True, False)


def test_a_task_that_was_merged_and_then_reverted_is_done_anew(project, github, agent):
    run(project, agent, *ONE, "--no-merge")
    github.squash(github.pulls[1], "By a person")
    github.git(
        "update-ref",
        "refs/heads/main",
        github.git("commit-tree", "main^^{tree}", "-p", "main", "-m", "Revert"),
    )
    assert (
        run(project, agent, *ONE).returncode,
        len(agent.calls),
        (project / "A1.txt").exists(),
    ) == (0, 2, True)


def test_a_persons_early_merge_does_not_pass_for_ours_and_the_fix_is_kept(sandbox, project, github):
    def ci(commit):
        if not github.pulls[1]["merged"]:
            github.squash(github.pulls[1], "By a person")
        return "Error"

    github.ci = ci
    result = run(project, Puppet(sandbox, WORK, "put('fix', ''); say(DONE)"), *ONE)
    assert (
        result.returncode,
        project.git("ls-tree", "--name-only", branches(project)[1], "fix"),
    ) == (4, "fix\n")


def test_the_users_own_commit_on_a_tasks_branch_is_kept(project, github, agent):
    run(project, agent, *ONE, "--no-merge")
    project.git("switch", remote_branches(github)[1])
    project.write("mine", "the user's")
    project.commit()
    project.git("switch", "main")
    assert run(project, agent, *ONE, "--no-merge").returncode == 0
    assert "+the user's" in project.git("log", "--patch", "--branches")


def test_a_cancel_while_github_is_slow_to_answer(project, github, agent):
    with github.lock:
        driver = project.spawn("tasks", *agent.options, *CHECK, *PR)
        wait_for(lambda: "run is cancelled" in project.ralph("cancel").stdout)
    assert (driver.wait(60), agent.calls) == (5, [])


def test_a_merge_queue_does_the_landing(project, github, agent):
    github.rules = [{"type": "merge_queue"}]
    assert (run(project, agent, *ONE).returncode, subjects(project)) == (
        0,
        ["A1: Store (from the queue)"],
    )


@pytest.mark.parametrize("request_seen", ["POST /repos/acme/shop/pulls", "PUT"])
def test_a_kill_at_either_end_of_a_pull_request(project, github, agent, oracle, request_seen):
    driver = project.spawn("tasks", *agent.options, *CHECK, *ONE)
    wait_for(lambda: any(each.startswith(request_seen) for each in github.requests))
    driver.kill()
    driver.wait()
    assert (run(project, agent, *ONE).returncode, len(agent.calls), len(oracle.calls)) == (0, 1, 1)
    assert (subjects(project), remote_branches(github)) == (["A1: Store (#1)"], ["main"])


@pytest.mark.parametrize(
    "fault", ["gh auth login", "not logged in", "not on PATH", "git push", "no merge method"]
)
def test_what_pr_cannot_work_with_is_refused_before_any_work(
    sandbox, project, github, agent, fault
):
    if fault == "gh auth login":
        del sandbox.env["GH_TOKEN"]
    elif fault == "not logged in":
        github.outages = [401]
    elif fault == "not on PATH":
        (sandbox.bin / "gh").unlink()
    elif fault == "no merge method":
        github.settings = {"allow_squash_merge": False, "allow_rebase_merge": False}
        github.rules = [{"type": "required_linear_history"}]
    else:
        project.commit()
    result = run(project, agent, *PR)
    assert (result.returncode, fault in result.stderr, agent.calls) == (2, True, [])


@pytest.mark.parametrize(
    ("workflow", "runs"),
    [
        ("on: push", True),
        ("on:\n  push:\n    branches: [main]\n  pull_request:\n", True),
        ("on:\n  push:\n    branches: [main]\n", False),
        ("on: workflow_dispatch # no pull_request\njobs:\n  a:\n    run: git push", False),
    ],
)
def test_which_workflows_a_pull_request_starts(workflow, runs):
    assert runs_on_pull_requests(workflow) == runs


def test_the_description_would_catch_a_field_that_github_lacks():
    with pytest.raises(KeyError, match="merge_state"):
        openapi.check("GET", REPO + "/pulls/{pull_number}", {}, {}, 200, {"merge_state": "clean"})


def test_the_workflow_in_the_docs_passes_actionlint(sandbox, project):
    sandbox.allow("actionlint")
    (workflow,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/github.md").read_text(), re.DOTALL)
    result = project.run("actionlint", project.write(".github/workflows/ralph.yml", workflow))
    assert (result.returncode, result.stdout) == (0, "")


def test_a_fetch_that_is_being_retried_holds_up_no_other_task_and_no_pause(
    sandbox, project, github
):
    tries = sandbox.folder / "tries"
    flaky = f"test ! -e '{tries}' || {{ echo >> '{tries}'; echo connection reset >&2; exit 1; }}"
    project.git("config", "remote.origin.uploadpack", f"{flaky}; git upload-pack")
    steps = (
        "until(lambda: len((home / 'calls').read_text().splitlines()) > 1)\n"
        f"tries = Path({str(tries)!r})\n"
        "if os.environ['RALPH_LOOP_TASK_ID'] == 'A1': tries.touch()\n"
        "else: until(lambda: tries.exists() and tries.read_text())\n"
    )
    agent = Puppet(sandbox, UNTIL + steps + WORK)
    driver = project.spawn("tasks", *agent.options, *CHECK, *PR, "--parallel=2")
    wait_for(lambda: [loop["stage"] for loop in project.loops()] == ["ci", "ci"], seconds=30)
    project.ralph("pause")
    assert driver.wait(20) == 5
