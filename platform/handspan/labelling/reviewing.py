"""A dataset's least certain hands, written for CVAT and Label Studio.

Each picture has one hand, since Label Studio's COCO export merges all the keypoints of a picture.
"""

import heapq
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from handcore.drawing import FINGER_COLOURS, WHITE
from handcore.errors import InputError
from handcore.images import encode_jpeg
from handcore.skeleton import BONES, JOINT_NAMES
from handdata.sample import Row
from handspan.store.datasets import Dataset
from handspan.store.reading import iter_rows, rows_at

ANNOTATIONS = "annotations/person_keypoints_default.json"  # CVAT knows the format by this name
IMAGES = "images/default"
ROW_IN_NAME = re.compile(r"row([0-9]+)-([0-9a-f]{8})")  # editors add to a file's name, before it and after
_CATEGORIES = {"right": "right_hand", "left": "left_hand", "unknown": "hand"}


def name_of(row: Row) -> str:
    """It leads back to the row in any corrected version, and to none of another dataset."""
    key = zlib.crc32(f"{row.sample.source}/{row.picture_crc}".encode())
    return f"row{row.id}-{key:08x}"


def shown(row: Row) -> np.ndarray:
    """Which joints an editor is given: those in the picture."""
    return np.asarray(((row.sample.joints_px > 0) & (row.sample.joints_px < row.size)).all(axis=1))


def least_certain(dataset: Dataset, count: int, skip: int = 0) -> list[Row]:
    rows = enumerate(iter_rows(dataset.row_groups, pictures=False))
    rated = (
        (row.sample.confidence.mean(), at) for at, row in rows if row.sample.confidence is not None and _is_open(row)
    )
    if not (least := heapq.nsmallest(skip + count, rated)[skip:]):
        raise InputError(
            f"{dataset} has no {'more ' * bool(skip)}rows with a confidence that people have not corrected"
        )
    return rows_at(dataset.row_groups, [at for _, at in least])


def _is_open(row: Row) -> bool:
    return not (row.sample.labeller or "").endswith("people")


def write_review(rows: list[Row], folder: Path) -> None:
    files = {f"{IMAGES}/{name_of(row)}.jpg": encode_jpeg(_picture(row)) for row in rows}
    files[ANNOTATIONS] = json.dumps(_coco(rows)).encode()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    with zipfile.ZipFile(folder / "cvat.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    (folder / "label-studio.json").write_text(json.dumps([_task(row) for row in rows]))
    (folder / "label-studio.xml").write_text(_labelling_config())


def _picture(row: Row) -> np.ndarray:
    """The stored region in its place, so that pixels are those of the source picture."""
    return cv2.warpAffine(row.image(), row.to_region, row.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _coco(rows: list[Row]) -> dict[str, Any]:
    names = [
        name for side, name in _CATEGORIES.items() if side != "unknown" or any(r.sample.side == side for r in rows)
    ]
    # To CVAT, a class with a supercategory is a part of that one.
    layout = {"supercategory": "", "keypoints": JOINT_NAMES, "skeleton": (np.array(BONES) + 1).tolist()}
    images, annotations = [], []
    for number, row in enumerate(rows, 1):
        images.append({"id": number, "file_name": f"{name_of(row)}.jpg", "width": row.size[0], "height": row.size[1]})
        points = zip(row.sample.joints_px.round(2).tolist(), shown(row), strict=True)
        (x, y), (width, height) = row.box_px[:2].round(2).tolist(), (row.box_px[2:] - row.box_px[:2]).round(2).tolist()
        annotations.append(
            {
                **{"id": number, "image_id": number, "category_id": names.index(_CATEGORIES[row.sample.side]) + 1},
                "keypoints": [value for point, inside in points for value in ((*point, 2) if inside else (0, 0, 0))],
                "num_keypoints": int(shown(row).sum()),
                **{"bbox": [x, y, width, height], "area": round(width * height, 2), "iscrowd": 0, "segmentation": []},
            }
        )
    categories = [{"id": number, "name": name, **layout} for number, name in enumerate(names, 1)]
    return {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}


def _task(row: Row) -> dict[str, Any]:
    """Label Studio's own converter for COCO would drop the joints' names."""
    points = zip(JOINT_NAMES, (100 * row.sample.joints_px / row.size).tolist(), shown(row), strict=True)
    common = {"type": "keypointlabels", "from_name": "joints", "to_name": "image", "image_rotation": 0}
    common |= {"original_width": row.size[0], "original_height": row.size[1]}
    results = [
        {"id": name, **common, "value": {"x": x, "y": y, "width": 0.5, "keypointlabels": [name]}}
        for name, (x, y), inside in points
        if inside
    ]
    return {
        "data": {"image": f"/data/local-files/?d={IMAGES}/{name_of(row)}.jpg"},
        "annotations": [{"result": results}],
    }


def _labelling_config() -> str:
    """Its COCO export orders keypoints by `model_index`."""
    colours = ["#{:02x}{:02x}{:02x}".format(*one) for one in (WHITE, *(c for c in FINGER_COLOURS for _ in range(4)))]
    labels = "".join(
        f'    <Label value="{name}" model_index="{at}" background="{colours[at]}"/>\n'
        for at, name in enumerate(JOINT_NAMES)
    )
    return (
        f'<View>\n  <KeyPointLabels name="joints" toName="image">\n{labels}  </KeyPointLabels>\n'
        '  <Image name="image" value="$image" zoom="true" zoomControl="true"/>\n</View>\n'
    )
