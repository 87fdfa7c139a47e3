"""A request as its handler gets it: the model's name, the query, the body and the use cases."""

import difflib
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from elmstream.api.http import bodies
from elmstream.api.metrics import Metrics
from elmstream.errors import InvalidInput, TooLarge
from elmstream.settings import Settings
from elmstream.usecases.commits.jobs import IdempotencyKey
from elmstream.usecases.names import DEFAULT, check_name
from elmstream.usecases.service import Models

Shape = TypeVar("Shape", bound=BaseModel)

MAX_KEY_LENGTH = 255
VALUES_A_COLUMN = 5  # in a config: a type, a format and some spellings of a missing value
SMALL_CONFIG_VALUES = 5_000  # allowed however low the limits are


@dataclass(frozen=True)
class Services:
    settings: Settings
    models: Models
    metrics: Metrics
    budget: bodies.BodyBudget


class Call:
    def __init__(self, request: Request, services: Services, operation: str) -> None:
        self.request = request
        self.services = services
        self.models = services.models
        self.settings = services.settings
        self.name = check_name(request.path_params.get("name", DEFAULT))
        self.parameters = _read_query(request.scope["query_string"])
        self._operation = operation
        self._headers = dict(reversed(request.scope["headers"]))  # the first of a name counts

    def header(self, name: bytes) -> str | None:
        """`name` is in lower case."""
        value = self._headers.get(name)
        return None if value is None else value.decode("latin-1")

    @property
    def content_type(self) -> str | None:
        return self.header(b"content-type")

    async def body(self, limit: str = "max_body_bytes") -> bytes:
        """`limit` names the setting that bounds it."""
        return await bodies.receive(
            self.request, self._headers, self.settings, limit, self._reserve
        )

    async def json(self) -> dict[str, Any]:
        """A body small enough to decode on the event loop, such as a config."""
        data = await self.body("max_config_bytes")
        # Validation builds an error for each bad value, which is slow and takes much memory.
        most = VALUES_A_COLUMN * self.settings.max_columns + self.settings.max_classes
        if bodies.has_more_values(data, max(most, SMALL_CONFIG_VALUES)):
            raise TooLarge(
                "body_too_large",
                "The body has more values than a config can need. Send fewer, or raise "
                "ELMSTREAM_MAX_COLUMNS.",
            )
        return bodies.read_object(data, self.content_type)

    def idempotency_key(self, body: bytes) -> IdempotencyKey | None:
        key = self.header(b"idempotency-key")
        if key is None:
            return None
        if not 0 < len(key) <= MAX_KEY_LENGTH:
            raise InvalidInput(
                "invalid_idempotency_key",
                f"An Idempotency-Key has 1 to {MAX_KEY_LENGTH} characters. A UUID will do.",
            )
        return IdempotencyKey.of(key, f"{self._operation} {sorted(self.parameters.items())}", body)

    def finish(self) -> None:
        self.services.budget.release(self)

    def _reserve(self, size: int) -> None:
        self.services.budget.reserve(self, f"{self._operation} {self.name}", size)


def validate(shape: type[Shape], values: dict[str, Any], noun: str) -> Shape:
    """`noun` says what the values are to the caller: a query parameter, or a body key."""
    code, known = noun.replace(" ", "_"), shape.model_fields
    # Not left to pydantic, which would build an error for each of any number of keys.
    if (unknown := next((key for key in values if key not in known), None)) is not None:
        name = unknown[:100]
        close = difflib.get_close_matches(name, known, n=1)
        fix = f"Did you mean `{close[0]}`?" if close else f"It takes {', '.join(known) or 'none'}."
        raise InvalidInput(f"unknown_{code}", f"This route has no {noun} {name!r}. {fix}")
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
    place = "".join(f"[{part}]" for part in first["loc"][1:2] if isinstance(part, int))
    detail = f"The {noun} `{first['loc'][0]}{place}` is not valid: {first['msg']}."
    raise InvalidInput(f"invalid_{code}", detail)


def _read_query(raw: bytes) -> dict[str, str]:
    if not raw:
        return {}
    try:
        pairs = parse_qsl(raw.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidInput(
            "invalid_query_parameter", "The query is not UTF-8. Percent-encode its UTF-8 bytes."
        ) from None
    parameters: dict[str, str] = {}
    for name, value in pairs:
        if parameters.setdefault(name, value) != value:
            raise InvalidInput(
                "invalid_query_parameter",
                f"The query parameter {name[:100]!r} has two values. Give it once.",
            )
    return parameters
