"""The routes under /v2. Each route of a model also exists under /versions/{version}."""

import asyncio
from typing import Any

import msgspec
from starlette.responses import Response

from elmstream import __version__
from elmstream.api.http.bodies import off_loop_if_large
from elmstream.api.http.call import Call
from elmstream.api.http.routing import Route, json_of
from elmstream.api.inference.request import LENGTH_HEADER, read_request
from elmstream.api.inference.response import describe_model, write_response
from elmstream.api.inference.tensors import bad_tensor
from elmstream.errors import Conflict, InvalidInput, NotFound
from elmstream.tables.roles import Roles
from elmstream.usecases.commits.jobs import Reply

# So few numbers take less time to encode than to hand to a thread.
_INLINE_VALUES = 10_000
_WRONG_COLUMNS = ("unknown_column", "missing_column", "no_known_column")
_OBJECT = {"application/json": {"schema": {"type": "object"}}}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@Route("GET", "/v2", replies={200: _OBJECT})
async def server_metadata(call: Call, _: Any) -> Reply:
    """The server's name, version and extensions."""
    return {"name": "elmstream", "version": __version__, "extensions": ["binary_tensor_data"]}


@Route("GET", "/v2/health/live", replies={200: _OBJECT})
async def server_live(call: Call, _: Any) -> Reply:
    """The process answers."""
    return {"live": True}


@Route("GET", "/v2/health/ready", replies={200: _OBJECT})
async def server_ready(call: Call, _: Any) -> Reply:
    """Redis answers too."""
    await call.models.check()
    return {"ready": True}


@Route("GET", "/v2/models/{name}", replies={200: json_of("ModelMetadata")})
async def model_metadata(call: Call, _: Any) -> Response:
    """The model's current version, inputs and outputs."""
    summary = _of_requested_version(call, await call.models.summary(call.name))
    return Response(msgspec.json.encode(describe_model(summary)), media_type="application/json")


@Route("GET", "/v2/models/{name}/ready", replies={200: _OBJECT})
async def model_ready(call: Call, _: Any) -> Reply:
    """The model has learned rows, so it can predict."""
    summary = _of_requested_version(call, await call.models.summary(call.name))
    if not summary["rows_seen"]:
        raise Conflict("no_rows", "This model has learned no rows yet. Post a block first.")
    return {"name": call.name, "ready": True}


@Route(
    "POST",
    "/v2/models/{name}/infer",
    body={**json_of("InferenceRequest"), **_BINARY},
    replies={200: {**json_of("InferenceResponse"), **_BINARY}},
)
async def infer(call: Call, _: Any) -> Response:
    """Predict from one tensor [rows, columns], or from one tensor a column, named after it."""
    data, length = await call.body(), call.request.headers.get(LENGTH_HEADER)
    request, body = await off_loop_if_large(data, lambda: read_request(data, length, call.settings))
    try:
        predicted = await call.models.predictions.predict(call.name, body, Roles(), None, None)
    except InvalidInput as error:
        first, *others = request.inputs
        if others or len(first.shape) > 1 or error.code not in _WRONG_COLUMNS:
            raise
        raise bad_tensor(
            first,
            "has one dimension, so it is read as the column of that name, which is not the "
            f"model's only one. If it is one row, give it the shape [1, {first.shape[0]}].",
        ) from None
    _of_requested_version(call, predicted)
    if body.rows * len(predicted.get("classes", [None])) <= _INLINE_VALUES:
        return write_response(request, predicted)
    return await asyncio.to_thread(write_response, request, predicted)


def _of_requested_version(call: Call, reply: Reply) -> Reply:
    """Only the latest version is served, and it must not pass for another."""
    current = str(reply["version"])
    if call.request.path_params.get("version", current) != current:
        raise NotFound(
            "version_not_served",
            f"Only the current version of this model is served, which is {current} and rises "
            "with each block. Leave the version out.",
        )
    return reply
