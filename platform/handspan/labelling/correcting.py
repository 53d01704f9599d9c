"""Reading back the COCO keypoints that people corrected, as changes to a dataset's rows."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS, Side, known, tight_box, unknown_joints
from handdata.items import Skip
from handdata.sample import Row, Sample
from handspan.env.console import say
from handspan.labelling.reviewing import ROW_IN_NAME, name_of, shown
from handspan.readers.coco import NO_KEYPOINTS, CocoFile
from handspan.readers.files import read_json, reading, walk
from handspan.readers.joints import joints_in
from handspan.readers.names import listed, lowered, side_named
from handspan.store.datasets import Dataset
from handspan.store.reading import iter_rows

CORRECTED = "corrected by people"
_ROUNDING_PX = 0.75  # Label Studio exports whole pixels
_NUDGE = 0.1  # of the box: a joint that is moved no further keeps its depth
_MOST_BYTES = 200_000_000

Hands = list[dict[str, Any]]  # a picture's annotations, under a table's names


def changes_in(path: Path, dataset: Dataset) -> tuple[dict[int, Sample | None], int]:
    """New labels by row id, None where the hand was deleted; and how many rows the file has."""
    pictures = _pictures(path)
    rows = [row for row in iter_rows(dataset.row_groups, pictures=False) if name_of(row) in pictures]
    if not rows:
        raise InputError(f"no picture in {path} is a row of {dataset}. Keep the names that `handspan review` gave them")
    if others := pictures.keys() - {name_of(row) for row in rows}:
        say(f"{path}: not rows of {dataset}, so left out: {listed(sorted(others))}")
    samples = ((row, _corrected(row, pictures[name_of(row)])) for row in rows)
    return {row.id: sample for row, sample in samples if sample is not row.sample}, len(rows)


def _pictures(path: Path) -> dict[str, Hands]:
    def key(name: Any) -> str:
        return found[0] if (found := ROW_IN_NAME.search(str(name))) else str(name)

    pictures: dict[str, Hands] = {}
    with reading(path):
        for document in _documents(path):
            own: dict[str, Hands] = {key(lowered(image)["file_name"]): [] for image in document["images"]}
            for record in CocoFile(path, document).records():
                if not isinstance(record, Skip):
                    own[key(record.fields["image"])].append(record.fields)
                elif record.reason != NO_KEYPOINTS:  # or a fault in the file would delete a row
                    raise InputError(f"{record.reason}: {record.source}")
            pictures |= own
    return pictures


def _documents(path: Path) -> list[dict[str, Any]]:
    """From a JSON file, or from an editor's export as a ZIP file or unpacked."""
    if not path.exists():
        raise InputError("there is no such file")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [
                one for one in archive.infolist() if one.filename.endswith(".json") and "/._" not in one.filename
            ]
            if sum(one.file_size for one in members) > _MOST_BYTES:
                raise InputError(f"its JSON files are over the limit of {_MOST_BYTES // 10**6} MB")
            parsed = [json.loads(archive.read(one)) for one in members]
    else:
        parsed = [
            read_json(one) for one in (walk(path) if path.is_dir() else [path]) if one == path or one.suffix == ".json"
        ]
    documents = [one for one in (lowered(one) for one in parsed if isinstance(one, dict)) if "images" in one]
    if not any("keypoints" in lowered(category) for one in documents for category in one.get("categories", ())):
        raise InputError("it has no COCO keypoints. Export 'COCO Keypoints' from CVAT, or 'COCO' from Label Studio")
    return [{"annotations": []} | one for one in documents]


def _corrected(row: Row, hands: Hands) -> Sample | None:
    """The row's own sample if nothing was changed. Where a second hand was added, the nearer is the row's."""
    sample, box_side = row.sample, (row.box_px[2:] - row.box_px[:2]).max()
    found = [(px, hand) for hand in hands if known(px := _pixels(hand, row)).sum() > 1]
    if not found:
        return None
    joints_px, hand = min(found, key=lambda one: np.abs(tight_box(one[0]) - row.box_px).sum())
    named = side_named(hand.get("side", hand.get("named_side")))
    side: Side = sample.side if named == "unknown" else named
    moves = np.abs(joints_px - sample.joints_px).max(axis=1)
    same = (moves < _ROUNDING_PX) | ~(shown(row) | known(joints_px))
    if same.all() and side == sample.side:
        return sample
    joints_px = np.where(same[:, None], sample.joints_px, joints_px)
    nudged = np.where(
        (moves < _NUDGE * box_side)[:, None], row.camera.rays(joints_px) * sample.joints_mm[:, 2:], np.nan
    )
    return replace(
        sample,
        side=side,
        joints_px=joints_px,
        joints_mm=np.where(same[:, None], sample.joints_mm, nudged) if side == sample.side else unknown_joints(3),
        box_px=tight_box(joints_px) if known(joints_px).sum() >= JOINTS - 3 else row.box_px,
        confidence=known(joints_px).astype(float),
        labeller=sample.labeller
        if CORRECTED in str(sample.labeller)
        else ", ".join(filter(None, (sample.labeller, CORRECTED))),
    )


def _pixels(hand: dict[str, Any], row: Row) -> np.ndarray:
    """In the source picture, though the editor's copy was resized."""
    scale = np.divide(row.size, hand.get("size", row.size))
    return (
        (joints_in({"joints_px": hand["joints_px"]}, True).px + 0.5) * scale - 0.5
        if "joints_px" in hand
        else unknown_joints(2)
    )
