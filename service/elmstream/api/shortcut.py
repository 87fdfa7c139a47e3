"""Takes the busiest routes straight to their endpoints.

They have no FastAPI dependencies, and its routing would be a third of a one-row prediction.
"""

from collections.abc import Sequence

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

_BUSIEST = ("/predict", "/blocks")


class Shortcut:
    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = [r for r in routes if isinstance(r, APIRoute) and r.path.endswith(_BUSIEST)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._routes if scope.get("method") == "POST" else ():
            if match := route.path_regex.fullmatch(scope["path"]):
                scope.update(route=route, path_params=match.groupdict())
                response = await route.endpoint(Request(scope, receive))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)
