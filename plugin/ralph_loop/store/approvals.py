"""Remembers which commands from a project's files the user has approved, by their exact text."""

import hashlib
import json
import os
from typing import NamedTuple

from ralph_loop.store.formats import Damaged, Format
from ralph_loop.system import files, paths


class Approval(NamedTuple):
    project: str
    option: str
    command: str


APPROVAL = Format("approval", Approval, 1)


def exists(approval: Approval) -> bool:
    try:
        return APPROVAL.read(_path(approval)) == approval
    except Damaged:  # The user is asked again, and that repairs it.
        return False


def add(approval: Approval) -> None:
    if not exists(approval):
        files.private_folder("trust")
        APPROVAL.write(_path(approval), approval)


def _path(approval: Approval) -> str:
    name = hashlib.sha256(json.dumps(approval).encode()).hexdigest()
    return os.path.join(paths.records(), "trust", f"{name}.json")
