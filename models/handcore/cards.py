"""A model's card: the JSON file of a model folder or an export, with an entry for each part."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handcore.backends import Backend
from handcore.detector import Detector
from handcore.errors import InputError
from handcore.estimator import PoseEstimator
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handcore.records import decode_record, encode_record

POSE, DETECTOR = "pose", "finder"  # the parts' stored names
MODEL_CARD, EXPORT_CARD = "model.json", "export.json"
FORMAT_VERSIONS = {
    MODEL_CARD: 2,  # 1 has one lineage for all parts, and no graphs
    EXPORT_CARD: 4,  # 3 has one lineage and no settings; 2 has no detector or upright crops; 1 has no state or cost
}

Entries = Mapping[str, Mapping[str, Any]]  # by part


def is_export(folder: Path) -> bool:
    return (folder / EXPORT_CARD).is_file()


@contextmanager
def opened(folder: Path) -> Iterator[dict[str, Any]]:
    """The card, for a block whose failures are the folder's fault. Each part has its `lineage`."""
    name, what = (EXPORT_CARD, "export") if is_export(folder) else (MODEL_CARD, "model folder")
    try:
        card = decode_record((folder / name).read_bytes(), FORMAT_VERSIONS[name], name)
        for entry in card["parts"].values():
            entry.setdefault("lineage", card["lineage"])
        yield card
    except ImportError:
        raise
    except Exception as error:  # the errors of ONNX Runtime and of safetensors share no narrower base
        raise InputError(f"{folder} is not a usable {what}: {error}") from error


def write(folder: Path, name: str, entries: Entries, **more: Any) -> None:
    """The whole model's `lineage` is for people to read; programs use each part's."""
    lineage = lineage_of(entries).to_json(groups=False)
    card = {**more, "lineage": lineage, "parts": entries}
    (folder / name).write_bytes(encode_record(card, FORMAT_VERSIONS[name], indent=1))


def lineage_of(entries: Entries) -> Lineage:
    return reduce(operator.or_, (Lineage.from_json(entry["lineage"]) for entry in entries.values()))


def assembled(entries: Entries, backends: Mapping[str, Backend], name: str) -> Predictor:
    pose = PoseEstimator.described(backends[POSE], entries[POSE])
    detector = Detector.described(backends[DETECTOR], entries[DETECTOR]) if DETECTOR in entries else None
    return Predictor(pose, detector, name, lineage_of(entries))


def backends_of(predictor: Predictor) -> dict[str, Backend]:
    return {POSE: predictor.pose.backend} | ({DETECTOR: predictor.detector.backend} if predictor.detector else {})


def with_backends(predictor: Predictor, change: Callable[[str, Backend], Backend]) -> Predictor:
    """The same model, with each part's network run another way."""
    pose, detector = predictor.pose, predictor.detector
    return replace(
        predictor,
        pose=replace(pose, backend=change(POSE, pose.backend)),
        detector=detector and replace(detector, backend=change(DETECTOR, detector.backend)),
    )
