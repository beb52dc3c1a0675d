"""A loopback fake of GitHub's API over a bare repository, for the real `gh` to talk to.

Each request and each answer is held against GitHub's published description of its REST API.
"""

import json
import re
import subprocess
import threading
from collections import Counter, defaultdict
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import openapi

REPO = "/repos/{owner}/{repo}"
NAME = "acme/shop"
FIRST_JOB = 100
ROUTES = {}


def route(method, path):
    def register(function):
        ROUTES[method, REPO + path] = function
        return function

    return register


class GitHub:
    def __init__(self, project):
        sandbox = project.sandbox
        self.env, self.bare = dict(sandbox.env), sandbox.folder / "remote.git"
        project.git("clone", "--bare", ".", self.bare)
        project.git("remote", "add", "origin", f"http://github.localhost/{NAME}.git")
        project.git("config", f"url.{self.bare}.insteadOf", f"http://github.localhost/{NAME}.git")
        project.git("fetch", "origin")
        self.issues, self.pulls, self.comments, self.rules = {}, {}, [], []
        self.settings = {}  # of the repository
        self.methods = ["squash", "merge", "rebase"]  # that work, whatever the settings show
        self.roles = {"keeper": "write", "sorter": "triage"}  # of all but strangers
        self.history = defaultdict(list)  # of each issue
        self.earlier_runs = []  # the conclusions of a workflow and its job, on every commit
        self.ci = None  # from a commit to the log of its failure, or to nothing
        self.ci_polls = 2  # until its checks appear, and as many again until they are over
        self.state = "clean"  # of every pull request
        self.outages = []  # statuses for the next requests
        self.requests, self.faults, self.jobs, self.queue = [], [], [], set()
        self._polls, self.lock = Counter(), threading.Lock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.github = self
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        sandbox.allow("gh")
        sandbox.env |= {"GH_HOST": "github.localhost", "GH_TOKEN": "fake"}
        sandbox.env["HTTP_PROXY"] = f"http://127.0.0.1:{self.server.server_port}"

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def git(self, *arguments):
        command = ["git", "--git-dir", self.bare, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout.strip()

    def add_issue(self, title, body=None, by="OWNER", labels=(), **more):
        number = len(self.issues) + len(self.pulls) + 1
        self.issues[number] = {
            "number": number, "node_id": f"I{number}", "title": title, "body": body,
            "state": "open",
            "author_association": by, "labels": [{"name": name} for name in labels], **more,
        }  # fmt: skip
        return number

    def act(self, issue, login, deed, label="ralph"):
        """Records that someone labelled, renamed or edited an issue, a second after the last."""
        at = f"2027-01-01T00:00:{len(self.history[issue]):02}Z"
        kind = "Bot" if login and login.endswith("[bot]") else "User"
        who = login and {"__typename": kind, "login": login.removesuffix("[bot]")}
        event = {"createdAt": at, "actor": who}
        self.history[issue].append(
            {
                "labels": event | {"__typename": "LabeledEvent", "label": {"name": label}},
                "renames": event | {"__typename": "RenamedTitleEvent"},
                "edits": {"editedAt": at, "editor": who},
            }[deed]
        )

    def squash(self, pull, message, method="squash"):
        self.pull(pull["number"])
        tree = self.git("merge-tree", "--write-tree", "main", pull["head"]["ref"])
        second = ["-p", pull["head"]["ref"]] if method == "merge" else []
        commit = self.git("commit-tree", tree, "-p", "main", *second, "-m", message)
        if method == "rebase":  # Our branch is always on top of main.
            commit = self.git("rev-parse", pull["head"]["ref"])
        self.git("update-ref", "refs/heads/main", commit)
        pull |= {"state": "closed", "merged": True, "merge_commit_sha": commit}
        pull["merged_at"] = "2027-01-01T00:00:00Z"
        return commit

    @route("GET", "")
    def repository(self):
        return 200, {"full_name": NAME, "default_branch": "main", **self.settings}

    @route("GET", "/collaborators/{username}/permission")
    def permission(self, username):
        role = self.roles.get(username, "read")
        return 200, {"permission": "read" if role == "triage" else role, "role_name": role}

    @route("GET", "/issues")
    def list_issues(self, state, **_):
        return 200, [issue for issue in self.issues.values() if issue["state"] == state]

    @route("PATCH", "/issues/{issue_number}")
    def edit_issue(self, issue_number, **changes):
        self.issues[int(issue_number)] |= changes
        return 200, self.issues[int(issue_number)]

    @route("POST", "/issues/{issue_number}/comments")
    def comment(self, issue_number, body):
        self.comments.append((int(issue_number), body))
        return 201, {"body": body}

    @route("GET", "/pulls")
    def list_pulls(self, head, **_):
        fields = ("number", "state", "merged_at", "html_url", "base")
        own = (pull for pull in self.pulls.values() if f"acme:{pull['head']['ref']}" == head)
        return 200, [{field: pull[field] for field in fields} for pull in own]

    @route("POST", "/pulls")
    def open_pull(self, head, base, **text):
        if any(pull["state"] == "open" for pull in self.list_pulls(f"acme:{head}")[1]):
            return 422, {"message": "A pull request already exists"}
        number = len(self.issues) + len(self.pulls) + 1
        self.pulls[number] = text | {
            "number": number, "node_id": f"PR{number}", "state": "open", "merged": False,
            "merged_at": None, "merge_commit_sha": None, "head": {"ref": head},
            "base": {"ref": base}, "html_url": f"http://github.localhost/{NAME}/pull/{number}",
        }  # fmt: skip
        return 201, self.pull(number)[1]

    @route("PATCH", "/pulls/{pull_number}")
    def edit_pull(self, pull_number, **changes):
        self.pulls[int(pull_number)] |= changes
        return self.pull(pull_number)

    @route("GET", "/pulls/{pull_number}")
    def pull(self, pull_number):
        pull = self.pulls[int(pull_number)]
        if pull["state"] == "open":
            pull["head"]["sha"] = self.git("rev-parse", pull["head"]["ref"])
        clean = "\n" not in self.git("merge-tree", "--write-tree", "main", pull["head"]["sha"])
        return 200, pull | {"mergeable": clean, "mergeable_state": self.state if clean else "dirty"}

    @route("PUT", "/pulls/{pull_number}/merge")
    def merge(self, pull_number, sha, merge_method, commit_title, commit_message):
        """As for an administrator, whom no protection stops."""
        pull = self.pull(pull_number)[1]
        if sha != pull["head"]["sha"]:
            return 409, {"message": "Head branch was modified."}
        if not pull["mergeable"] or pull["merged"]:
            return 405, {"message": "Pull Request is not mergeable"}
        if merge_method not in self.methods:
            return 405, {"message": f"The method {merge_method} is not allowed here."}
        message = f"{commit_title}\n\n{commit_message}"
        commit = self.squash(self.pulls[int(pull_number)], message, merge_method)
        return 200, {"sha": commit, "merged": True, "message": "Merged"}

    @route("GET", "/rules/branches/{branch}")
    def branch_rules(self, **_):
        return 200, self.rules

    @route("GET", "/branches/{branch}")
    def branch(self, branch):
        return 200, {"name": branch, "protection": {"required_status_checks": {"contexts": []}}}

    @route("GET", "/commits/{ref}/status")
    def statuses(self, **_):
        return 200, {"state": "pending", "statuses": []}

    @route("GET", "/actions/runs")
    def workflow_runs(self, head_sha, **_):
        self._polls[head_sha] += 1
        ended = {id: conclusion for id, (conclusion, _) in enumerate(self.earlier_runs, 1)}
        runs = [
            {"id": id, "workflow_id": 1, "name": "CI", "check_suite_id": id}
            | {"conclusion": ended.get(id, run["conclusion"])}
            for run in self.check_runs(head_sha)[1]["check_runs"]
            for id in [run["id"]]
        ]
        return 200, {"total_count": len(runs), "workflow_runs": runs}

    @route("GET", "/commits/{ref}/check-runs")
    def check_runs(self, ref, **_):
        conclusions = {id: job for id, (_, job) in enumerate(self.earlier_runs, 1)}
        if self.ci and self._polls[ref] >= max(1, self.ci_polls):
            self.jobs += [ref] * (ref not in self.jobs)
            id, over = self.jobs.index(ref) + FIRST_JOB, self._polls[ref] > self.ci_polls
            conclusions[id] = ("failure" if self.ci(ref) else "success") if over else None
        runs = [
            {
                "id": id, "name": "test", "check_suite": {"id": id}, "conclusion": conclusion,
                "app": {"slug": "github-actions"},
                "output": {"title": None, "summary": None, "text": None},
            }
            for id, conclusion in conclusions.items()
        ]  # fmt: skip
        return 200, {"total_count": len(runs), "check_runs": runs}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def log(self, job_id):
        if int(job_id) < FIRST_JOB:
            return 302, "http://github.localhost/expired"
        return 302, f"http://github.localhost/stored/{job_id}"

    def graphql(self, query, variables):
        if "userContentEdits" in query:
            history = self.history[int(variables["id"][1:])]
            edits = [each for each in reversed(history) if "editedAt" in each]
            node = {
                "userContentEdits": {"pageInfo": {"hasNextPage": False}, "nodes": edits},
                "timelineItems": {"nodes": [each for each in history if each not in edits]},
            }
            return {"data": {"node": node}}
        pull = self.pulls[int(variables["id"][2:])]
        if "enqueuePullRequest" in query:
            self.queue.add(pull["number"])
            return {"data": {"enqueuePullRequest": {"clientMutationId": None}}}
        if pull["number"] in self.queue and not pull["merged"]:
            self.squash(pull, f"{pull['title']} (from the queue)")
        return {"data": {"node": {"merged": pull["merged"], "isInMergeQueue": False}}}


@cache
def _pattern(template):
    return re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        github, url = self.server.github, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with github.lock:
            github.requests.append(f"{self.command} {url.path}")
            try:
                self.send(*self.answer(github, url.path, dict(parse_qsl(url.query)), body))
            except ConnectionError:  # gh was killed
                pass
            except Exception as error:
                github.faults.append(f"{self.command} {self.path}: {error!r}")
                self.send(400, {"message": repr(error)})

    def do_CONNECT(self):
        """Notes which other host gh wanted. It is never let through."""
        self.server.github.requests.append(f"CONNECT {self.path}")
        self.send(403, {"message": "Not that host"})

    do_GET = do_POST = do_PUT = do_PATCH = serve  # noqa: N815

    def answer(self, github, path, query, body):
        if github.outages:
            return github.outages.pop(), {"message": "Not now"}
        if path == "/graphql":
            return 200, github.graphql(**body)
        if path == "/expired":
            return 410, {"message": "Gone"}
        if path.startswith("/stored/"):
            lines = github.ci(github.jobs[int(path.rpartition("/")[2]) - FIRST_JOB]).splitlines()
            return 200, "".join(
                f"2027-01-01T00:00:00.1Z \x1b[31m{x}\x1b[0m\n" for x in lines
            ).encode()
        template, named = next(
            (template, found.groupdict())
            for method, template in ROUTES
            if method == self.command and (found := _pattern(template).fullmatch(path))
        )
        assert f"{named.pop('owner')}/{named.pop('repo')}" == NAME
        status, answer = ROUTES[self.command, template](github, **named, **query, **body)
        openapi.check(self.command, template, query, body, status, answer)
        if status == 302:
            return status, b"", {"Location": answer}
        if not isinstance(answer, list):
            return status, answer
        page, size = int(query.get("page", 1)), int(query.get("per_page", 30))
        following = f"<http://api.github.localhost{path}?{urlencode(query | {'page': page + 1})}>"
        link = {"Link": f'{following}; rel="next"'} if answer[page * size :] else {}
        return status, answer[(page - 1) * size : page * size], link

    def send(self, status, answer, headers=()):
        plain = isinstance(answer, bytes)
        content = answer if plain else json.dumps(answer).encode()
        self.send_response(status)
        kind = "text/plain" if plain else "application/json"
        for name, value in {
            "Content-Type": kind,
            "Content-Length": len(content),
            **dict(headers),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
