"""Prometheus metrics. Each replica counts its own, and any of them can report for all."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest

Snapshot = list[Metric]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter("handspan_requests", "Replies to /v1/predict", ["status"], registry=registry)
        self.seconds = Histogram("handspan_request_seconds", "Time in the replica, upload included", registry=registry)
        self.batch = Histogram("handspan_batch_size", "Requests in a batch", buckets=(1, 2, 4, 8), registry=registry)
        self.frames = Counter("handspan_stream_frames", "Pictures sent to /v1/stream", ["outcome"], registry=registry)
        self.model = Gauge("handspan_model_info", "The version that answers", ["model"], registry=registry)
        self.stale = Gauge("handspan_model_stale", "1 while the alias cannot be followed", registry=registry)

    def snapshot(self) -> Snapshot:
        return list(self._registry.collect())


def exposition(snapshots: Mapping[str, Snapshot]) -> bytes:
    """The text that Prometheus scrapes, with each series labelled by its replica."""
    families: dict[str, Metric] = {}
    for replica, snapshot in snapshots.items():
        for theirs in snapshot:
            family = families.setdefault(theirs.name, Metric(theirs.name, theirs.documentation, theirs.type))
            kept = (sample for sample in theirs.samples if not sample.name.endswith("_created"))
            family.samples += [sample._replace(labels={**sample.labels, "replica": replica}) for sample in kept]
    return generate_latest(_Collected(list(families.values())))


@dataclass
class _Collected:
    families: Snapshot

    def collect(self) -> Iterable[Metric]:
        return self.families
