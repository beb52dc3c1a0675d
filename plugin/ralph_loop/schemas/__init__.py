"""JSON schemas, for our own checks and for editors."""

import json
import os

from ralph_loop.system import files


def problem(name: str, document: object) -> str | None:
    """Returns the most relevant error of `document` against the schema `name`, if any."""
    import jsonschema

    schema = files.read_text(os.path.join(os.path.dirname(__file__), f"{name}.schema.json"))
    try:
        jsonschema.validate(document, json.loads(schema))
    except jsonschema.ValidationError as error:
        return f"{error.json_path}: {error.message[-200:]}"
    return None
