"""The services that ours is measured beside, each in a process of its own with one worker."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import Process, RedisServer, free_port

_ROOT = str(Path(__file__).parents[2])


class _Server(Process):
    def __init__(self, folder: Path, port: int, command: list, **environment: str) -> None:
        environment = {**os.environ, "PYTHONPATH": _ROOT, **environment}
        super().__init__(folder, [sys.executable, "-m", *command], environment, port)
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self) -> bool:
        return httpx.get(f"{self.url}/nothing", trust_env=False).status_code == 404


def bare_route(folder: Path) -> Process:
    """FastAPI answering a POST with a constant, without reading its body or logging it."""
    port = free_port()
    command = ["uvicorn", "--factory", f"{__name__}:bare_app", "--port", port, "--no-access-log"]
    return _Server(folder, port, command)


def bare_app():
    from fastapi import FastAPI

    app = FastAPI()

    @app.post("/predict")
    async def predict():
        return {"predictions": [1]}

    return app


@contextmanager
def chantilly(folder: Path) -> Iterator[Process]:
    """Under gunicorn, on a durable Redis of its own, since its /init flushes the database.

    It serves River's scaler and softmax regression. It unpickles and pickles its model for each
    request, so a small model suits it best.
    """
    import dill
    from river import linear_model, preprocessing

    port = free_port()
    command = ["gunicorn", "--bind", f"127.0.0.1:{port}", f"{__name__}:chantilly_app()"]
    with RedisServer(folder) as redis:
        storage = {"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(redis.port), "REDIS_DB": "0"}
        with (
            _Server(folder, port, command, STORAGE_BACKEND="redis", **storage) as server,
            httpx.Client(base_url=f"{server.url}/api", trust_env=False) as http,
        ):
            model = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
            http.post("/init", json={"flavor": "multiclass"}).raise_for_status()
            http.post("/model", content=dill.dumps(model)).raise_for_status()
            yield server


def chantilly_app():
    import river.metrics

    river.metrics.Metric = river.metrics.base.Metric  # River has moved it since chantilly 0.3.0
    import chantilly

    return chantilly.create_app()
