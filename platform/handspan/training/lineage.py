"""The lineage of what a run trains."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from handcore.lineage import DatasetUse, Lineage, StartingWeights, TrainingRun
from handspan.env import release
from handspan.store.datasets import Dataset
from handspan.training.inputs import StageInputs
from handspan.training.record import RunRecord


def code_version() -> dict[str, str]:
    """The release, a hash of the source that is running and, in a checkout, its commit. A submitted job has none."""
    digest = hashlib.sha256()
    for folder in release.package_folders():
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    version, commit = {"handspan": release.__version__, "source_sha256": digest.hexdigest()}, release.own_commit()
    return version | ({"git_commit": commit} if commit else {})


def full_config(record: RunRecord) -> dict[str, Any]:
    return record.recipe | {"model": record.model}


def lineage_of(record: RunRecord, part: str, settings: Any, stages: Mapping[str, StageInputs]) -> Lineage:
    """Of a part with these settings. With no `stages` of its own, it is the parent's, unchanged."""
    taken = record.inherited.get(part)
    inherited = Lineage.from_json(taken["lineage"]).named(str(record.parent_name)) if taken else Lineage()
    if not stages:
        return inherited
    weights = () if taken else StartingWeights.of(asdict(settings))
    run = TrainingRun(record.run_id, None, full_config(record), code_version(), weights, tuple(_datasets(stages)))
    sources = [source for stage in stages.values() for source in stage.sources]
    return inherited.then(run, (group for source in sources for group in source.groups))


def _datasets(stages: Mapping[str, StageInputs]) -> Iterator[DatasetUse]:
    def use(dataset: Dataset, stage: str, role: str) -> DatasetUse:
        manifest = dataset.manifest
        return DatasetUse(str(dataset), stage, role, dataset.rows, manifest.content_hash, **asdict(manifest.origin))

    for name, stage in stages.items():
        yield from (use(source, name, "train") for source in stage.sources)
        yield from (use(one.dataset, name, "val" if one.objective else "watch") for one in stage.scored)
