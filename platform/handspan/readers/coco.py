"""COCO keypoints: 21 for each annotation, or COCO-WholeBody's two hands."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS, Side
from handdata.items import Item, Origin, Skip
from handspan.readers import own
from handspan.readers.files import read_json, reading, visible

ORIGIN = Origin("coco", own.LICENCE)
_WHOLE_BODY: dict[str, Side] = {"lefthand": "left", "righthand": "right"}


def read(source: Path) -> Iterator[Item | Skip]:
    paths = [source] if source.is_file() else visible(source, "*.json") + visible(source, "*/*.json")
    found = False
    for path in paths:
        document = read_json(path)
        document = own.lowered(document) if isinstance(document, dict) else {}
        # A folder may hold other JSON files, and COCO's own has boxes and captions beside the keypoints.
        with reading(path):
            labels = [own.lowered(label) for label in document.get("annotations", ())]
            if any(
                key in label
                for label in labels
                for key in ("keypoints", "joints_mm", "lefthand_kpts", "righthand_kpts")
            ):
                found = True
                yield from _items(path, document, labels)
    if not found:
        raise InputError(f"{source} is not, and does not hold, a COCO file with `images` and keypoint `annotations`")


def _items(path: Path, document: dict[str, Any], labels: list[dict[str, Any]]) -> Iterator[Item | Skip]:
    images = {str(image["id"]): image for image in map(own.lowered, document["images"])}
    categories = {str(category["id"]): category for category in map(own.lowered, document.get("categories", ()))}
    folder = _picture_folder(path, [image["file_name"] for image in images.values()])
    items = []
    for number, label in enumerate(labels):
        with reading(f"{path}, annotation {label.get('id', number)}"):
            image, category = images.get(str(label["image_id"])), categories.get(str(label.get("category_id")), {})
            if image is None:
                yield Skip("annotation of an unlisted image", f"image_id {label['image_id']}")
                continue
            name, picture = str(image["file_name"]).strip(), own.picture_path(folder, image["file_name"])
            size = (int(image["width"]), int(image["height"])) if image.get("width") and image.get("height") else None
            hands = [] if int(label.get("iscrowd", 0)) else _hands(label, category)
            if not hands:
                yield Skip("no hand keypoints", name)
            for side, fields in hands:
                sample = own.sample_of(image | label | fields, name, picture, path, side)
                order = own.order_of(category.get("keypoints"))
                sample.joints_px, sample.joints_mm = sample.joints_px[order], sample.joints_mm[order]
                items.append(Item(sample, str(picture), labelled_size=size))
    yield from sorted(items, key=lambda item: (item.sample.track or "", item.sample.frame))


def _hands(label: dict[str, Any], category: dict[str, Any]) -> list[tuple[Side, dict[str, Any]]]:
    """The side of each hand in an annotation, with its joints and box under a table's names."""

    def fields(points: Any, xywh: Any) -> dict[str, Any]:
        x, y, width, height = np.array(xywh or (0, 0, 0, 0), dtype=float).reshape(4)
        return ({"joints_px": points} if points else {}) | ({"box": (x, y, x + width, y + height)} if width else {})

    if any(f"{hand}_kpts" in label for hand in _WHOLE_BODY):
        valid = [(hand, side) for hand, side in _WHOLE_BODY.items() if label.get(f"{hand}_valid", True)]
        return [(side, fields(label[f"{hand}_kpts"], label.get(f"{hand}_box"))) for hand, side in valid]
    points = label.get("keypoints")
    if points and np.size(points) not in (2 * JOINTS, 3 * JOINTS):
        if len(category.get("keypoints", range(JOINTS))) != JOINTS:
            return []  # another kind of object
        raise InputError(
            f"keypoints has {np.size(points)} numbers, and a hand has 63: x, y and visibility of 21 joints"
        )
    if points and np.size(points) == 3 * JOINTS and not np.array(points, dtype=float).any():
        points = None
    if not points and "joints_mm" not in label:
        return []
    side = own.side_in(str(label.get("hand_type", category.get("name", ""))))
    return [(side, fields(points, label.get("bbox")))]


def _picture_folder(path: Path, names: list[Any]) -> Path:
    """Where the pictures are: of the usual places beside a COCO file, the one that has most of them."""
    split = path.stem.split("_")[-1]
    places = [
        top / sub
        for top in (path.parent, path.parent.parent)
        for sub in ("", f"images/{split}", split, "images", "data")
    ]
    tried = names[:: len(names) // 50 + 1]
    return max(places, key=lambda place: sum(own.picture_path(place, name).is_file() for name in tried))
