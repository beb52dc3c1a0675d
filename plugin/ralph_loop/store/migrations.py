"""Migrates stored JSON values from each released format version to the next."""

import math
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def _take(old: Json, *names: str, **renamed: str) -> Json:
    """Removes fields from `old`, and returns them under their new names."""
    wanted = {name: name for name in names} | renamed
    return {new: old.pop(name) for new, name in wanted.items() if name in old}


def _stage(verifier: str) -> str:
    """In version 1 a stage posed as a verifier with a name such as "commit stage"."""
    stage = verifier.removesuffix(" stage")
    return stage if stage != verifier and stage in ("audit", "commit", "ci", "merge") else ""


def _stage_result(finding: Json) -> Json:
    stage, detail = _stage(finding["verifier"]), finding["detail"]
    is_evidence = stage == "ci" and detail.startswith("CI passed")
    return {"stage": stage, "detail": detail, "is_evidence": is_evidence}


def _failure(old: Json | None) -> Json | None:
    if old:
        kind = old.pop("trouble")
        old["kind"] = "transient" if kind == "passing" else kind
    return old


def _loop_from_1(loop: Json) -> Json:
    same = ("run", "stages", "worktree", "environment", "guidance", "bookkeeping", "plan")
    task = _take(loop, *same, id="task_id")
    task["extra_turns"] = [_stage(name) for name in loop.pop("follow_ups")]
    state = _take(loop, "last_failure", "known_doubt", "rejections", "rejected", "approved")
    for ruling in filter(None, [*state["rejected"], state["approved"]]):
        ruling["fingerprint"] = ruling.pop("tree")
    if (failure := state["last_failure"]) and _stage(failure["verifier"]):
        state["last_failure"] = None
        task["follow_up"] = _stage_result(failure) if loop["phase"] != "verifying" else None
    findings = loop.pop("findings")
    passed = [each for each in findings if _stage(each["verifier"]) and each["verdict"] == "passed"]
    state["findings"] = [each for each in findings if not _stage(each["verifier"])]
    state["stages_passed"] = [_stage_result(each) for each in passed]
    if "work" in loop["verifiers"]:  # The test guard now asks whether any file has changed.
        loop["verifiers"].remove("work")
    state["findings"] = [each for each in state["findings"] if each["verifier"] != "work"]
    del loop["asked_twice"]  # It did not say which verifier, so each gets its second try anew.
    until, failure = loop.pop("waiting_until"), _failure(loop.pop("waiting_for"))
    waiting = {"until": {"wall": until, "awake": math.inf}, "failure": failure} if until else None
    said = ("last_turn", "notes", "unheard", "replies", "misplaced_promise", "context_tokens")
    trees = {"start": "start_tree", "current": "tree", "seen": "seen_trees"}
    spent = {"usage": "spent", "in_conversation": "spent_in_conversation", "as_of": "seconds_as_of"}
    parts = {
        "dialogue": _take(loop, *said) | {"prompts": loop["ticket"]},
        "progress": _take(loop, "stalled_turns", **trees),
        "retries": _take(loop, "overflows", "failed_attempts", "failed_runs", "limit_waits"),
        "spent": _take(loop, "bills", "seconds", **spent),
    }
    return loop | parts | {"waiting": waiting, "verification": state, "backlog": task}


def _event_from_1(entry: Json) -> Json:
    data = entry["data"]
    data["failure"] = _failure(data.get("failure"))
    if data.get("finding", {}).get("verifier") == "work":  # That verifier is gone, with its title.
        data["finding"]["verifier"] = "check that files changed"
        entry["sent_back"] = entry["sent_back"] and data["finding"]["verifier"]
    if "finding" in data and _stage(data["finding"]["verifier"]):
        data["result"] = _stage_result(data.pop("finding"))
        entry["event"] = "StagePassed" if entry["event"] == "Judged" else entry["event"]
    return entry


def _journal_from_1(journal: Json) -> Json:
    for attempt in journal["attempts"]:
        signs = {
            "closing": attempt["outcome"],
            "preparing": not attempt["loop"],
            "set_aside": attempt["aside"],
            "rebasing": attempt.pop("detached"),
            "stopped": attempt.pop("at_rest"),
            "landing": attempt["commit"],
        }
        attempt["phase"] = next((phase for phase, sign in signs.items() if sign), "working")
        attempt["set_up"] = list(attempt["set_up"])
        attempt["in_place"] = _take(attempt, "file_text", "as_left")
        attempt["pull"] = _take(attempt, "pushed", "published", number="pull")
        same = ("branch", "set_up", "inherited", "learnt", "aside", "needs_leftovers")
        attempt["worktree"] = _take(attempt, *same, folder="worktree")
    journal["run_options"] = journal.pop("shape")
    return journal


def _journal_from_2(journal: Json) -> Json:
    """Checkpoints now tell what these fields did."""
    for attempt in journal["attempts"]:
        _take(attempt["worktree"], "set_up", "needs_leftovers")
    return journal


def _start_from_1(start: Json) -> Json:
    """Version 1 kept no checkpoints. `Checkpoints` sets them up around this tree on first use."""
    return {"tree": start["tree"], "objects": ""}


MIGRATIONS: dict[tuple[str, int], Callable[[Json], Json]] = {
    ("loop", 1): _loop_from_1,
    ("event", 1): _event_from_1,
    ("journal", 1): _journal_from_1,
    ("journal", 2): _journal_from_2,
    ("start", 1): _start_from_1,
}
