"""The runs and model versions of a registry, newest first. A SQLite one is read without MLflow's slow import."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handspan.env.settings import DEFAULT_EXPERIMENT, Settings
from handspan.registry.client import client_for
from handspan.registry.relocation import artifacts_uri, relocate

# Of the registered weights, of an evaluation, and of the latest validation.
_ERRORS = ("best/mpjpe_mm", "mpjpe_mm", "val/mpjpe_mm")
_ACTIVE = "lifecycle_stage = 'active'"


@dataclass(frozen=True)
class RunEntry:
    run_id: str
    name: str
    experiment: str
    status: str
    started_ms: int
    tags: Mapping[str, str]
    metrics: Mapping[str, float]

    @property
    def mpjpe_mm(self) -> float | None:
        return next((self.metrics[key] for key in _ERRORS if key in self.metrics), None)


@dataclass(frozen=True)
class VersionEntry:
    name: str
    version: int
    run_id: str | None
    created_ms: int
    aliases: list[str]
    tags: Mapping[str, str]

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


def listed(settings: Settings) -> tuple[list[RunEntry], list[VersionEntry]]:
    """The runs of this store, or of the experiment that is named; and every version."""
    relocate(settings)

    def wanted(name: str, location: str) -> bool:
        is_ours = location == artifacts_uri(settings.storage)
        named = name == settings.experiment or (is_ours and name.rpartition("-")[0] == settings.experiment)
        return is_ours if settings.experiment == DEFAULT_EXPERIMENT else named

    if settings.tracking_file and not settings.tracking_file.exists():
        return [], []
    found = None
    if settings.tracking_file:
        with suppress(sqlite3.Error):  # such as another release's tables
            found = _from_file(settings.tracking_file, wanted)
    runs, versions = found or _from_mlflow(settings, wanted)
    return sorted(runs, key=lambda run: -run.started_ms), sorted(versions, key=lambda one: -one.created_ms)


def _from_file(database: Path, wanted: Callable[[str, str], bool]) -> tuple[list[RunEntry], list[VersionEntry]]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:

        def rows(query: str) -> list[Any]:
            return connection.execute(f"SELECT {query}").fetchall()

        def pairs(query: str) -> dict[Any, dict[str, Any]]:
            """The last two columns, by the others."""
            found: dict[Any, dict[str, Any]] = defaultdict(dict)
            for *owner, key, value in rows(query):
                found[tuple(owner)][key] = value
            return found

        places = rows(f"experiment_id, name, artifact_location FROM experiments WHERE {_ACTIVE}")
        experiments = {number: name for number, name, location in places if wanted(name, location)}
        tags = pairs("run_uuid, key, value FROM tags")
        metrics = pairs(f"run_uuid, key, value FROM latest_metrics WHERE key IN {_ERRORS} AND NOT is_nan")
        runs = [
            RunEntry(run_id, name, experiments[number], status, started or 0, tags[run_id,], metrics[run_id,])
            for run_id, name, number, status, started in rows(
                f"run_uuid, name, experiment_id, status, start_time FROM runs WHERE {_ACTIVE}"
            )
            if number in experiments
        ]
        aliases = pairs("name, version, alias, 1 FROM registered_model_aliases")
        tags = pairs("name, version, key, value FROM model_version_tags")
        return runs, [
            VersionEntry(name, version, run_id, created, sorted(aliases[name, version]), tags[name, version])
            for name, version, run_id, created in rows(
                "name, version, run_id, creation_time FROM model_versions WHERE current_stage != 'Deleted_Internal'"
            )
        ]


def _from_mlflow(settings: Settings, wanted: Callable[[str, str], bool]) -> tuple[list[RunEntry], list[VersionEntry]]:
    client = client_for(settings)
    experiments = {
        one.experiment_id: one.name
        for one in _paged(client.search_experiments)
        if wanted(one.name, one.artifact_location)
    }
    runs = []
    for run in _paged(client.search_runs, list(experiments)) if experiments else ():
        info, metrics = run.info, {key: value for key, value in run.data.metrics.items() if key in _ERRORS}
        experiment = experiments[info.experiment_id]
        runs.append(
            RunEntry(info.run_id, info.run_name, experiment, info.status, info.start_time or 0, run.data.tags, metrics)
        )
    aliases = defaultdict(list)  # a search gives versions without them
    for model in _paged(client.search_registered_models):
        for alias, version in sorted(model.aliases.items()):
            aliases[model.name, int(version)].append(alias)
    return runs, [
        VersionEntry(
            one.name,
            int(one.version),
            one.run_id,
            one.creation_timestamp,
            aliases[one.name, int(one.version)],
            one.tags,
        )
        for one in _paged(client.search_model_versions)
    ]


def _paged(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))
