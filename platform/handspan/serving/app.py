"""The Ray Serve application: replicas that answer HTTP, and the watcher that gives them their model."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field
from ray import serve
from ray.serve.config import BackpressureConfig

from handcore.predictor import Predictor
from handspan.cluster import ray_internals
from handspan.env.settings import Settings
from handspan.registry.models import is_folder
from handspan.serving import direct
from handspan.serving.admission import STREAMS
from handspan.serving.api import build_api
from handspan.serving.bundles import Bundle, ModelCache
from handspan.serving.following import Follower
from handspan.serving.guard import token_digest
from handspan.serving.metrics import Snapshot
from handspan.serving.service import Reply, Request, Service
from handspan.serving.watcher import POLL_S, AliasWatcher

_BATCH = 8
_PATIENCE_S = 2


class Options(BaseModel):
    """The `args` of a Serve config, and the flags of `handspan serve`."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    model: str
    min_replicas: int = Field(default=1, ge=1)
    max_replicas: int = Field(default=1, ge=1)
    cpus: int = Field(default=2, ge=1)  # for each replica
    gpus: float = Field(default=0, ge=0, le=1)
    queue: int = Field(default=32, ge=1)  # requests that may wait in each replica, behind a batch
    origins: tuple[str, ...] = ()  # of other sites' pages that may open a stream

    @property
    def capacity(self) -> int:
        return self.queue + _BATCH


def build(
    options: Options, cache: ModelCache | None = None, node: str | None = None, port: str | None = None
) -> serve.Application:
    """`node` has `cache`, and any files and database that the model is in. By default it is the head.

    `port` is where the replica can borrow the listening socket, if there is no proxy.
    """
    cache = cache or ModelCache(Path(tempfile.mkdtemp(prefix="handspan-serve-")), options.gpus > 0)
    # A folder goes by its absolute path, in the cache and in replies.
    model = str(Path(options.model).expanduser().resolve()) if is_folder(options.model) else options.model
    options = options.model_copy(update={"model": model})
    on_node = {"num_cpus": 0, "resources": {f"node:{node}" if node else ray_internals.HEAD_NODE: 0.001}}
    watcher: Any = AliasWatcher
    endpoint: Any = Endpoint
    return endpoint.options(
        ray_actor_options={"num_cpus": options.cpus, "num_gpus": options.gpus},
        max_ongoing_requests=options.capacity + STREAMS + _BATCH,  # the spare places refuse, and answer /healthz
        max_queued_requests=options.queue,
        autoscaling_config={
            "min_replicas": options.min_replicas,
            "max_replicas": max(options.max_replicas, options.min_replicas),
            "target_ongoing_requests": _BATCH // 2,
            "look_back_period_s": 15,
            "upscale_delay_s": 5,
            "downscale_delay_s": 300,
        },
    ).bind(
        watcher.options(ray_actor_options=on_node).bind(options.model, Settings.from_environment(), cache),
        options,
        token_digest(),
        port,
    )


def from_config(options: Options) -> serve.Application:
    """What a Serve config's `import_path` names."""
    return build(options)


class _Replica(Service):
    def __init__(self, predictor: Predictor, options: Options, watcher: Any, name: str) -> None:
        super().__init__(predictor, options.model, options.cpus)
        self._watcher = watcher
        self._name = name

    async def snapshots(self) -> dict[str, Snapshot]:
        try:
            others = await asyncio.wait_for(self._watcher.snapshots.remote(), _PATIENCE_S)
        except Exception:
            others = {}
        return {**others, self._name: self.metrics.snapshot()}


@serve.deployment(
    backpressure_config=BackpressureConfig(status_code=503, retry_after_s=1),
    health_check_period_s=2,
    logging_config={"enable_access_log": False},
)
@serve.ingress()
class Endpoint:
    async def __init__(self, watcher: Any, options: Options, digest: str | None, port: str | None) -> None:  # type: ignore[misc]
        ray_internals.bind_replica_to_node()
        cv2.setNumThreads(1)
        self._watcher = watcher
        self._options = options
        self._name = serve.get_replica_context().replica_id.unique_id
        bundle, _ = await watcher.poll.remote(self._name, None, [])
        self._service = _Replica(await self._loaded(bundle), options, watcher, self._name)
        self._service.submit = self._batched
        self._following = asyncio.create_task(self._follow())
        self._api = build_api(self._service, digest, options.capacity, options.origins)
        if port:
            self._server = direct.server_of(self._api)
            self._answering = asyncio.create_task(self._server.serve([direct.borrowed(port)]))

    async def __del__(self) -> None:
        """Ray Serve calls this as it stops the replica."""
        if hasattr(self, "_answering"):
            self._server.should_exit = True
            await self._answering

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api

    # With no wait, a lone request runs at once, and those that come while it runs make the next batch.
    @serve.batch(max_batch_size=_BATCH, batch_wait_timeout_s=0)
    async def _batched(self, requests: list[Request]) -> list[Reply]:
        return await self._service.run(requests)

    async def _loaded(self, bundle: Bundle) -> Predictor:
        return await asyncio.to_thread(bundle.load, self._options.gpus > 0, self._options.cpus)

    async def _follow(self) -> None:
        follower = Follower(self._service, partial(self._watcher.poll.remote, self._name), self._loaded)
        while True:
            await asyncio.sleep(POLL_S)
            await follower.look()
