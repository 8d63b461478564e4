"""The OpenAPI document. Litestar writes it, and this adds what it cannot see in a signature."""

from importlib.metadata import version
from typing import Any

import msgspec
from litestar import get
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from reberth.events.commands import Command
from reberth.events.spec import Spec
from reberth.services.api.backend import Asking
from reberth.services.api.errors import Failure


class _Renderer(JsonRenderPlugin):
    """Serves the document itself. Litestar's other pages load their scripts from elsewhere."""

    def render(self, request: Asking, openapi_schema: dict[str, Any]) -> bytes:
        return msgspec.json.encode(_completed(request))


CONFIG = OpenAPIConfig(
    title="Reberth",
    version=version("reberth"),
    render_plugins=[_Renderer()],
    use_handler_docstrings=True,
    components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
    security=[{"token": []}],
    operation_id_creator=lambda handler, *_: handler.handler_name,
)


class CloudEvent(msgspec.Struct):
    """`type` is an event's, with or without `reberth.` before it. `data` holds its other keys."""

    specversion: str
    id: str
    source: str
    type: str
    data: dict[str, Any] = {}


@get("/openapi.json", include_in_schema=False, sync_to_thread=True)
def document(request: Asking) -> dict[str, Any]:
    return _completed(request)


def _completed(request: Asking) -> dict[str, Any]:
    whole: dict[str, Any] = request.app.openapi_schema.to_schema()
    (command, cloud, failure), schemas = msgspec.json.schema_components(
        [Command, CloudEvent, Failure], ref_template="#/components/schemas/{name}"
    )
    for spec in Spec.__subclasses__():
        if spec.__name__ in schemas:
            schemas[spec.__name__]["additionalProperties"] = False
    for setting in schemas["Settings"]["properties"].values():
        setting.pop("default", None)  # A generated client would send it, and so reset the setting.
    whole["components"]["schemas"] |= schemas
    whole["paths"]["/v1/events"]["post"]["requestBody"] = {
        "required": True,
        "content": {
            "application/json": {"schema": {"anyOf": [command, _array(command)]}},
            "application/x-ndjson": {"schema": command},
            "application/cloudevents+json": {"schema": cloud},
            "application/cloudevents-batch+json": {"schema": _array(cloud)},
        },
    }
    refusal = {"description": "An error.", "content": {"application/json": {"schema": failure}}}
    for operations in whole["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("400", None)  # Litestar's shape, which we never send.
            operation["responses"]["default"] = refusal
    return whole


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
