from contextlib import ExitStack

import pytest

from tests.support.models import ModelRoutes
from tests.support.processes import RedisServer, Service


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by all tests, so none may stop, fill or flush it."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def service(tmp_path_factory, redis_server):
    folder = tmp_path_factory.mktemp("service")
    with Service(folder, redis_url=redis_server.url, fitters=1) as running:
        yield running


@pytest.fixture(scope="session")
def replica(tmp_path_factory, redis_server):
    """A second process that serves the same models as `service`."""
    with Service(tmp_path_factory.mktemp("replica"), redis_url=redis_server.url) as running:
        yield running


@pytest.fixture
def model(service):
    """The routes of a model that doesn't exist yet."""
    routes = ModelRoutes(service.http)
    yield routes
    routes.request("DELETE")


@pytest.fixture
def started():
    """Starts a `RedisServer` or a `Service` of the test's own, and ends it afterwards."""
    with ExitStack() as stack:
        yield stack.enter_context


def pytest_make_parametrize_id(val, argname):
    """gzip and zip write the time into their bytes, and xdist's workers must agree on the ids."""
    return argname if isinstance(val, bytes) else None
