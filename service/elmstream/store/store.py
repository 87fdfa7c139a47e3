"""All the models in one Redis deployment."""

import asyncio

from elmstream.errors import Conflict, InvalidInput
from elmstream.settings import Settings
from elmstream.store.connection import Connection, Script
from elmstream.store.model_store import ModelStore
from elmstream.store.records import Head
from elmstream.store.schedule import Schedule

NAMES_CHECKED = 100

_NAME = Script("name")


class Store:
    """Lists, counts and deletes models, by a set of their names.

    On a Cluster that set is in another slot than the models, so it is only a hint: it may hold a
    name that has no model, and each checkpoint puts back one that was lost.
    """

    def __init__(self, settings: Settings) -> None:
        self.redis = Connection(settings)
        self._settings = settings
        self._names = f"{settings.prefix}:models"
        self.fitter_schedule = Schedule(self.redis, f"{settings.prefix}:fits")
        self.worker_schedule = Schedule(self.redis, f"{settings.prefix}:tasks")

    def model(self, name: str) -> ModelStore:
        return ModelStore(self.redis, self._settings, name)

    async def check_room(self, name: str) -> None:
        most = self._settings.max_models
        if await self.redis.command("ZCARD", self._names) < most:
            return
        if await self.redis.command("ZSCORE", self._names, name) is not None:
            return
        # A first commit that failed leaves a name that no one sees, so no one would delete it.
        for other in await self.redis.command("ZRANDMEMBER", self._names, NAMES_CHECKED):
            if not await self.model(other.decode()).exists():
                await self._remove_name(other.decode())
        if await self.redis.command("ZCARD", self._names) >= most:
            raise InvalidInput(
                "too_many_models",
                f"This service already holds {most:,} models. "
                "Delete one, or raise ELMSTREAM_MAX_MODELS.",
            )

    async def add_name(self, name: str, durable: bool = False) -> None:
        await self.redis.run(_NAME, [self._names], [name], durable)

    async def delete(self, name: str) -> bool:
        """Return whether there was such a model."""
        existed = await self.model(name).delete()
        await self._remove_name(name)
        await self.fitter_schedule.remove(name)
        await self.worker_schedule.remove(name)
        self.redis.erase_deleted()
        return existed

    async def page(self, limit: int, after: str | None) -> tuple[dict[str, Head], str | None]:
        """Up to `limit` models in the order of their names, and where the next page starts."""
        start = f"({after}" if after else "-"
        found = await self.redis.command(
            "ZRANGEBYLEX", self._names, start, "+", "LIMIT", 0, limit + 1
        )
        names = [name.decode() for name in found[:limit]]
        heads = await asyncio.gather(*map(self._readable_head, names))
        page = {name: head for name, head in zip(names, heads, strict=True) if head.token}
        return page, names[-1] if len(found) > limit else None

    async def _remove_name(self, name: str) -> None:
        await self.redis.command("ZREM", self._names, name)
        if await self.model(name).exists():  # created in the meantime
            await self.add_name(name)

    async def _readable_head(self, name: str) -> Head:
        try:
            return await self.model(name).head()
        except Conflict:  # one model in a newer format must not hide the others
            return Head()
