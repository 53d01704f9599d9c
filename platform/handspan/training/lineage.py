"""Where a model came from: config, code, data and ancestors. It is stored with the model."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import handcore
import handnets
import handspan
from handspan.store.datasets import Dataset
from handspan.training.inputs import StageInputs
from handspan.training.record import RunRecord


def code_version() -> dict[str, str]:
    """The release, and a hash of the source that is running: a submitted job has no git history to ask."""
    digest = hashlib.sha256()
    for package in (handcore, handnets, handspan):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return {"handspan": handspan.__version__, "source_sha256": digest.hexdigest()}


def full_config(record: RunRecord) -> dict[str, Any]:
    return record.recipe | {"model": record.model}


def lineage_of(record: RunRecord, stages: Mapping[str, StageInputs]) -> dict[str, Any]:
    """`training_groups` and `licences` include every ancestor's."""
    inherited = dict(record.parent["lineage"]) if record.parent else {}
    groups, licences = set(inherited.pop("training_groups", ())), set(inherited.get("licences", ()))
    ancestors = inherited.pop("ancestors", [])
    datasets = []
    for name, stage in stages.items():
        for source in stage.sources:
            groups |= source.groups
            licences.add(source.manifest.origin.licence)
            datasets.append(_described(source, name, "train"))
        datasets += [_described(one.dataset, name, "val" if one.objective else "watch") for one in stage.scored]
    return {
        "run_id": record.run_id,
        "config": full_config(record),
        "code": code_version(),
        "datasets": datasets,
        "licences": sorted(licences),
        "ancestors": [{"model": record.parent["name"], **inherited}, *ancestors] if record.parent else [],
        "training_groups": sorted(groups),
    }


def _described(dataset: Dataset, stage: str, role: str) -> dict[str, Any]:
    facts = {"name": str(dataset), "stage": stage, "role": role, "rows": dataset.rows}
    return facts | {"content_hash": dataset.manifest.content_hash, **asdict(dataset.manifest.origin)}
