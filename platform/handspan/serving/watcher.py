"""The one process that watches the registry. Replicas get their model from it, so they need neither MLflow nor S3."""

import asyncio
import logging
import os
import time

import ray
from ray import serve

from handspan import cluster
from handspan.cluster import ray_internals
from handspan.env.settings import Settings
from handspan.registry.models import resolve
from handspan.serving.bundles import Bundle, ModelCache
from handspan.serving.following import Failure
from handspan.serving.metrics import Snapshot

POLL_S = 1.0
_SILENT_S = 30  # a replica that has not called for this long is gone

log = logging.getLogger("ray.serve")


@serve.deployment(ray_actor_options={"num_cpus": 0}, max_ongoing_requests=1000)
class AliasWatcher:
    async def __init__(self, model: str, settings: Settings, cache: ModelCache) -> None:  # type: ignore[misc]
        ray_internals.bind_replica_to_node()
        os.environ |= {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
        self._model = model
        self._settings = settings
        self._cache = cache
        self._bundle: Bundle | None = None
        self._problem: str | None = None
        self._failure: Failure | None = None
        self._heard: dict[str, tuple[float, Snapshot]] = {}
        await self._check_alias()
        if self._bundle is None:
            raise RuntimeError(self._problem)
        self._watching = asyncio.create_task(self._watch())

    async def poll(self, replica: str, has: str | None, snapshot: Snapshot) -> tuple[Bundle | None, str | None]:
        """The model to move to, unless the replica `has` it, and what is wrong with the alias, if anything."""
        self._heard[replica] = (time.monotonic(), snapshot)
        self._heard = {key: heard for key, heard in self._heard.items() if heard[0] > time.monotonic() - _SILENT_S}
        return self._bundle if self._bundle and self._bundle.name != has else None, self._problem

    async def snapshots(self) -> dict[str, Snapshot]:
        return {replica: snapshot for replica, (_, snapshot) in self._heard.items()}

    async def _watch(self) -> None:
        while self._model.startswith("models:") and not self._model.rpartition("/")[2].isdecimal():
            await asyncio.sleep(POLL_S)
            await self._check_alias()

    async def _check_alias(self) -> None:
        try:
            name = self._model
            if name.startswith("models:"):
                name, _ = await asyncio.to_thread(resolve, name, self._settings)
            if self._bundle is None or self._bundle.name != name:
                self._bundle = await self._prepared(name)
                log.info("now serving %s", name)
            problem = None
        except Exception as error:
            problem = str(error)
        if problem and problem != self._problem:
            log.warning("cannot follow %s: %s", self._model, problem)
        self._problem = problem

    async def _prepared(self, name: str) -> Bundle:
        if self._failure and self._failure.version == name and not self._failure.due:
            raise RuntimeError(self._failure.cause)
        if bundle := await asyncio.to_thread(self._cache.get, name):
            return bundle
        try:
            await _prepare.options(label_selector=cluster.this_node()).remote(self._cache, name, self._settings)
        except Exception as error:
            self._failure = Failure.of(name, cluster.cause_of(error))
            raise RuntimeError(self._failure.cause) from error
        return await self._prepared(name)


@ray.remote(num_cpus=0, max_calls=1, max_retries=0)
def _prepare(cache: ModelCache, name: str, settings: Settings) -> None:
    """In a process of its own, which takes torch's memory with it and yields the CPU to requests."""
    os.nice(5)
    cache.prepare(name, settings)
