"""Where a run's curves go: to MLflow or, without it, to files in the run's folder."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import numpy as np

from handcore.images import encode_png
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.store.datasets import Dataset
from handspan.training.inputs import StageInputs

_METRICS = "metrics.jsonl"
_LOCAL = "local-"  # begins the id of a run that MLflow does not know


class Log(Protocol):
    run_id: str

    def log(
        self, step: int, metrics: Mapping[str, float], pictures: Mapping[str, np.ndarray] | None = None
    ) -> None: ...

    def log_config(self, config: Mapping[str, Any]) -> None: ...

    def log_datasets(self, used: Iterable[tuple[Dataset, str]]) -> None: ...

    def log_file(self, name: str, data: bytes) -> None: ...

    def set_tag(self, key: str, value: str) -> None: ...

    def last_step(self, metric: str) -> int: ...

    def flush(self) -> None: ...

    def closing(self) -> AbstractContextManager[None]: ...


def in_mlflow(run_id: str) -> bool:
    return not run_id.startswith(_LOCAL)


def open_log(settings: Settings, folder: Location, name: str, tags: Mapping[str, str], run_id: str | None) -> Log:
    """A new log, or that of the run which has `run_id`. A run that began without MLflow joins it where it resumes."""
    if not settings.use_mlflow:
        return FileLog(folder, run_id or f"{_LOCAL}{uuid.uuid4().hex}")
    from handspan.registry.client import client_for
    from handspan.registry.runs import RunLog

    if run_id and in_mlflow(run_id):
        return RunLog.reopen(client_for(settings), settings, run_id)
    return RunLog.start(client_for(settings), settings, name, tags)


def log_inputs(log: Log, stages: Mapping[str, StageInputs]) -> None:
    used = {str(one.dataset): (one.dataset, "validation") for stage in stages.values() for one in stage.scored}
    used |= {str(source): (source, "training") for stage in stages.values() for source in stage.sources}
    log.log_datasets(used.values())


class FileLog:
    def __init__(self, folder: Location, run_id: str) -> None:
        self.run_id, self._folder = run_id, folder
        self._points = [json.loads(line) for line in (folder.read(_METRICS) or b"").splitlines()]

    def log(self, step: int, metrics: Mapping[str, float], pictures: Mapping[str, np.ndarray] | None = None) -> None:
        self._points.append({"step": step, **metrics})
        for name, image in (pictures or {}).items():
            self.log_file(f"{name}/step-{step:07d}.png", encode_png(image))
        if pictures:  # at each validation: storage cannot append, so each flush writes every point again
            self.flush()

    def log_config(self, config: Mapping[str, Any]) -> None:
        """`run.json` has it."""

    def log_datasets(self, used: Iterable[tuple[Dataset, str]]) -> None:
        """`run.json` has their versions."""

    def log_file(self, name: str, data: bytes) -> None:
        self._folder.write(name, data)

    def set_tag(self, key: str, value: str) -> None:
        """Tags serve MLflow's search."""

    def last_step(self, metric: str) -> int:
        return max((point["step"] for point in self._points if metric in point), default=0)

    def flush(self) -> None:
        self.log_file(_METRICS, "".join(json.dumps(point) + "\n" for point in self._points).encode())

    @contextmanager
    def closing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.flush()
