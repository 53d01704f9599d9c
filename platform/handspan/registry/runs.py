"""One MLflow run. Only the driver writes to it."""

import hashlib
import json
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from handcore.errors import InputError
from handspan.config.documents import flattened
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.settings import DEFAULT_EXPERIMENT, Settings, redacted
from handspan.registry.provenance import provenance, ray_job
from handspan.registry.relocation import artifacts_uri

_IN_A_STORE = "/mlflow/artifacts"
_CONTINUES = "handspan.continues"
_RETRY_AFTER_S = 15


class StoredData(Protocol):
    """A dataset of the store, which prints as NAME@VERSION:SPLIT."""

    @property
    def folder(self) -> Location: ...

    @property
    def rows(self) -> int: ...

    @property
    def manifest(self) -> Any: ...


class RunLog:
    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client, self.run_id = client, run_id
        self._metrics: list[Metric] = []
        self._pictures: list[tuple[str, np.ndarray]] = []
        self._retry_at = 0.0

    @classmethod
    def start(cls, client: MlflowClient, settings: Settings, name: str, tags: Mapping[str, str]) -> "RunLog":
        run = client.create_run(_experiment(client, settings), run_name=name, tags={**provenance(), **tags})
        return cls(client, run.info.run_id)

    @classmethod
    def reopen(cls, client: MlflowClient, settings: Settings, run_id: str) -> "RunLog":
        """The run, to go on with. If its files belong to another copy of this store, its continuation here."""
        try:
            run = client.get_run(run_id)
            place = run.info.artifact_uri.removesuffix(f"/{run_id}/artifacts")
            if place.endswith(_IN_A_STORE) and place != artifacts_uri(settings.storage):
                run_id = _continuation(client, settings, run)
            client.log_batch(run_id, tags=[RunTag(*pair) for pair in ray_job().items()])
            client.update_run(run_id, status="RUNNING")
        except MlflowException as error:
            raise InputError(
                f"this run's MLflow run {run_id} cannot be reopened in {redacted(client.tracking_uri)} "
                f"({error.error_code}). Use the MLFLOW_TRACKING_URI that it started with, or another run.name."
            ) from None
        return cls(client, run_id)

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Ends the run with the status that the block earns."""
        status = "FAILED"
        try:
            yield
            status = "FINISHED"
        except (KeyboardInterrupt, SystemExit):
            status = "KILLED"
            raise
        finally:
            self.flush()
            self.client.set_terminated(self.run_id, status)

    def log_config(self, config: Mapping[str, Any]) -> None:
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in flattened(config).items()}
        self.client.log_batch(self.run_id, params=[Param(key, text[:6000]) for key, text in texts.items()])
        self.client.log_dict(self.run_id, dict(config), "config.yaml")

    def log_datasets(self, used: Iterable[tuple[StoredData, str]]) -> None:
        """As the run's inputs, each with what it is for: training, validation or evaluation."""
        self.client.log_inputs(self.run_id, [_input(data, context) for data, context in used])

    def log_file(self, name: str, data: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(data)
            self.client.log_artifacts(self.run_id, folder)

    def set_tag(self, key: str, value: str) -> None:
        self.client.set_tag(self.run_id, key, value)

    def last_step(self, metric: str) -> int:
        return max((point.step for point in self.client.get_metric_history(self.run_id, metric)), default=0)

    def log(self, step: int, metrics: Mapping[str, float], pictures: Mapping[str, np.ndarray] | None = None) -> None:
        """Logs now if MLflow answers, and otherwise with a later call: an outage must not stop training."""
        now_ms = int(time.time() * 1000)
        self._metrics += [Metric(key, value, now_ms, step) for key, value in metrics.items()]
        self._pictures += [(f"{name}/step-{step:07d}.png", image) for name, image in (pictures or {}).items()]
        if time.monotonic() >= self._retry_at:
            try:
                self.flush()
            except Exception as error:
                self._retry_at = time.monotonic() + _RETRY_AFTER_S
                say(f"MLflow did not take step {step} ({type(error).__name__}); it is kept and sent later")

    def flush(self) -> None:
        if self._metrics:
            self.client.log_batch(self.run_id, metrics=self._metrics)
            self._metrics = []
        while self._pictures:
            path, image = self._pictures[0]
            self.client.log_image(self.run_id, image, artifact_file=path)
            del self._pictures[0]


def _input(data: StoredData, context: str) -> DatasetInput:
    source = json.dumps({"uri": data.folder.uri})
    profile = json.dumps({"num_rows": data.rows, "licence": data.manifest.origin.licence})
    digest = data.manifest.content_hash[:32]  # MLflow holds no longer one
    dataset = Dataset(str(data), digest, "s3" if data.folder.remote else "local", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])


def _continuation(client: MlflowClient, settings: Settings, run: Run) -> str:
    """The id of a run in this store with the tags and curves of `run`. A server cannot move a run's files."""
    experiment, origin = _experiment(client, settings), run.info.run_id
    if earlier := client.search_runs([experiment], f"tags.`{_CONTINUES}` = '{origin}'"):
        return earlier[0].info.run_id
    run_id = client.create_run(experiment, tags=run.data.tags | {_CONTINUES: origin}).info.run_id
    points = [point for key in run.data.metrics for point in client.get_metric_history(origin, key)]
    client.log_batch(run_id, metrics=points, params=[Param(*pair) for pair in run.data.params.items()])
    client.log_inputs(run_id, run.inputs.dataset_inputs if run.inputs else [])
    return run_id


def _experiment(client: MlflowClient, settings: Settings) -> str:
    """An experiment whose artifacts lie under this storage. A server shared by several stores has one each.

    One that the user has made and named keeps its artifacts where they chose.
    """
    location, wanted = artifacts_uri(settings.storage), settings.experiment
    for name in (wanted, f"{wanted}-{hashlib.sha256(location.encode()).hexdigest()[:8]}"):
        if not (found := client.get_experiment_by_name(name)):
            try:
                return client.create_experiment(name, location)
            except MlflowException as error:
                if not (found := client.get_experiment_by_name(name)):  # another command may have just made it
                    raise InputError(f"the MLflow experiment {name!r:.80} cannot be made: {error.message}") from None
        users_own = wanted != DEFAULT_EXPERIMENT and not found.artifact_location.endswith(_IN_A_STORE)
        if (users_own or found.artifact_location == location) and found.lifecycle_stage == "active":
            return found.experiment_id
        if name == wanted != DEFAULT_EXPERIMENT:
            say(f"note: the MLflow experiment '{name}' is deleted or another store's, so this store has one beside it")
    raise InputError(f"the MLflow experiment '{name}' is deleted; restore it, or purge it with `mlflow gc`")
