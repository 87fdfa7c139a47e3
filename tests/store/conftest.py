import uuid

import pytest

from elmstream.settings import Settings
from elmstream.store.keys import Keys
from elmstream.store.store import Store


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def open_store(redis_server):
    """Opens a `Store` with the settings given: by default, an empty one on the shared Redis."""
    stores = []

    def open_one(**settings):
        settings = {"redis_url": redis_server.url, "prefix": uuid.uuid4().hex, **settings}
        stores.append(Store(Settings(**settings)))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.redis.close()


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def keys(prefix):
    return Keys(prefix, "m")


@pytest.fixture
def redis(redis_server):
    return redis_server.client
