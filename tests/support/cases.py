import json
from pathlib import Path


def cases(name):
    path = Path(__file__).parents[1] / "cases" / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
