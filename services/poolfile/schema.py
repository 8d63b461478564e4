"""A JSON Schema of the pool file, for editors. It describes the usual spelling of each value."""

from typing import Any

from reberth.services.poolfile import keys


def json_schema() -> dict[str, Any]:
    schema = keys.POOL.schema()
    steps = {"type": "array", "items": {"type": "string"}, "description": "A scenario's steps."}
    schema["properties"] |= {"steps": steps, "$schema": {"type": "string"}}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "Reberth pool file", **schema}
