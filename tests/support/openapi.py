"""Holds one exchange against GitHub's published description of its REST API."""

import json
from functools import cache

from tests.support.sandbox import TOOLS

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


def check(method, path, query, body, status, answer):
    """An answer may leave fields out, but has none that GitHub's would not."""
    operation = _description()["paths"][path][method.lower()]
    parameters = {each["name"]: each for each in map(_resolved, operation["parameters"])}
    for name, value in query.items():
        assert value in _resolved(parameters[name]["schema"]).get("enum", [value]), name
    if body:
        _fit(body, operation["requestBody"]["content"]["application/json"]["schema"], whole=True)
    if content := _resolved(operation["responses"][str(status)]).get("content"):
        _fit(answer, content["application/json"]["schema"], whole=False)


def _fit(value, schema, whole):
    schema = _resolved(schema)
    if value is None:
        assert schema.get("nullable"), f"null for {schema.get('title') or schema}"
        return
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        assert any(_fits(value, choice, whole) for choice in choices), value
        return
    assert isinstance(value, _TYPES.get(schema.get("type"), object)), value
    assert value in schema.get("enum", [value]), value
    if isinstance(value, list):
        for item in value:
            _fit(item, schema["items"], whole)
    elif isinstance(value, dict):
        parts = [schema, *map(_resolved, schema.get("allOf", []))]
        fields = {name: each for part in parts for name, each in part.get("properties", {}).items()}
        assert not whole or value.keys() >= set(schema.get("required", [])), value
        for name, item in value.items():
            _fit(item, fields[name], whole)


def _fits(value, schema, whole):
    try:
        _fit(value, schema, whole)
    except (AssertionError, KeyError):
        return False
    return True


def _resolved(node):
    if "$ref" not in node:
        return node
    *_, kind, name = node["$ref"].split("/")
    return _description()["components"][kind][name]


@cache
def _description():
    return json.loads((TOOLS / "github-api.json").read_bytes())
