"""The commands, keywords and hook events in `manifest.json`."""

import json
import os
from functools import cache
from typing import Any

from ralph_loop import files, places
from ralph_loop.core.errors import RalphError


@cache
def load() -> dict[str, Any]:
    return dict(json.loads(files.read_text(places.asset("manifest.json"))))


def validate() -> None:
    import jsonschema

    schema = os.path.join(os.path.dirname(__file__), "schemas", "manifest.schema.json")
    try:
        jsonschema.validate(load(), json.loads(files.read_text(schema)))
    except (jsonschema.ValidationError, ValueError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise RalphError(f"manifest.json is damaged: {cause}. Reinstall the package.") from None


def descriptions() -> dict[str, str]:
    """What each slash command says of itself in a host's menu."""
    return {
        name: files.read_text(places.asset("commands", f"{name}.md")).strip()
        for name in load()["commands"]
    }
