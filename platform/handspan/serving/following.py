"""A replica's half of following an alias: it takes each version that the watcher offers."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from handcore.predictor import Predictor
from handspan.serving.bundles import Bundle
from handspan.serving.metrics import Snapshot
from handspan.serving.service import Service

RETRY_S = 60  # for a version that failed to load

log = logging.getLogger("ray.serve")


@dataclass(frozen=True)
class Failure:
    version: str
    cause: str
    retry_at: float

    @classmethod
    def of(cls, version: str, error: BaseException) -> "Failure":
        return cls(version, f"{version} failed to load: {error}", time.monotonic() + RETRY_S)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.retry_at


@dataclass
class Follower:
    service: Service
    poll: Callable[[str, Snapshot], Awaitable[tuple[Bundle | None, str | None]]]  # the watcher's
    load: Callable[[Bundle], Awaitable[Predictor]]
    failure: Failure | None = None

    async def look(self) -> None:
        service = self.service
        if self.failure and self.failure.due:
            self.failure = None
        has = self.failure.version if self.failure else service.predictor.name
        try:
            bundle, problem = await self.poll(has, service.metrics.snapshot())
        except Exception as error:
            bundle = None
            problem = f"the alias watcher does not answer: {type(error).__name__}"
        if bundle:
            try:
                service.use(await self.load(bundle))
                self.failure = None
            except Exception as error:
                log.exception("staying on %s", service.predictor.name)
                self.failure = Failure.of(bundle.name, error)
        service.problem = problem or (self.failure.cause if self.failure else None)
        service.metrics.stale.set(service.problem is not None)
