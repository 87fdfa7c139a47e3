"""The routes that take rows: predicting, and learning a block."""

from collections.abc import Callable
from typing import Any, TypeVar

from elmstream.api import shapes
from elmstream.api.http.access import require_write
from elmstream.api.http.bodies import off_loop_if_large
from elmstream.api.http.call import Call
from elmstream.api.http.routing import Route, json_of
from elmstream.api.routes.positions import moves_of
from elmstream.tables.formats.body import Body, NeedsColumns, read_body, row_ids
from elmstream.tables.schema.schema import Roles
from elmstream.usecases.commits.jobs import NewBlock, Reply

T = TypeVar("T")

_ROWS = {
    **json_of(shapes.Rows),
    "text/csv": shapes.TEXT,
    "text/tab-separated-values": shapes.TEXT,
    "application/x-ndjson": shapes.TEXT,
    "application/vnd.apache.arrow.stream": shapes.BINARY,
}


def _roles(query: shapes.RolesQuery) -> Roles:
    return Roles(query.target, query.task, query.weight, query.id)


async def _read(call: Call, data: bytes, then: Callable[[Body], T]) -> T:
    """Only a CSV whose layout is a guess costs a look at the model's columns."""

    def read(columns: list[str] | None = None) -> T:
        return then(read_body(data, call.content_type, call.settings, columns))

    try:
        return await off_loop_if_large(data, read)
    except NeedsColumns:
        columns = await call.models.input_names(call.name)
        return await off_loop_if_large(data, lambda: read(columns))


@Route(
    "POST",
    "/predict",
    query=shapes.PredictQuery,
    body=_ROWS,
    replies={200: json_of(shapes.Predicted)},
)
async def predict(call: Call, query: shapes.PredictQuery) -> Reply:
    """Predict from the latest state. With ids, keep the rows until their labels come."""
    data, roles = await call.body(), _roles(query)

    def with_ids(body: Body) -> tuple[Body, list[Any] | None]:
        if body.ids is not None or roles.id is not None:
            require_write(call.request.scope, "keep rows for labelling")
        return body, row_ids(body, roles)

    body, ids = await _read(call, data, with_ids)
    return await call.models.predictions.predict(
        call.name, body, roles, ids, query.interval, query.explain
    )


@Route(
    "POST",
    "/blocks",
    writes="teach a model",
    query=shapes.BlockQuery,
    body=_ROWS,
    replies={200: json_of(shapes.Learned)},
    idempotent=True,
)
async def learn(call: Call, query: shapes.BlockQuery) -> Reply:
    """Learn one block of labelled rows. Creates the model if need be.

    With a `source`, it is learned only if that source's position is `after`, and moves it.
    """
    moves = moves_of(query)
    data = await call.body()
    body, key = await _read(call, data, lambda body: (body, call.idempotency_key(data)))
    return await call.models.learn(
        call.name, NewBlock(_roles(query), body, moves, idempotency_key=key)
    )
