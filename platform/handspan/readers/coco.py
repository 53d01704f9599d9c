"""COCO keypoints: a hand for each annotation, or the two hands of a whole body."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS
from handdata.items import Item, Origin, Skip
from handspan.readers import own
from handspan.readers.files import or_skip, read_json, reading, walk
from handspan.readers.joints import picked
from handspan.readers.names import hands_among, lowered, sides_of_classes
from handspan.readers.own import Record

ORIGIN = Origin("coco", own.LICENCE)
NO_KEYPOINTS = "no hand keypoints"
_WHOLE_BODY = {"lefthand": "left", "righthand": "right"}
_JOINT_KEYS = ("keypoints", "joints_mm", *(f"{hand}_kpts" for hand in _WHOLE_BODY))
# What is read here, and what COCO and its editors keep that says nothing about a hand.
_COCOS_OWN = {
    *("id", "image_id", "category_id", "keypoints", "bbox", "iscrowd", "width", "height", "attributes"),
    *("area", "segmentation", "num_keypoints", "license", "coco_url", "flickr_url", "date_captured"),
    *(f"{part}_{key}" for part in (*_WHOLE_BODY, "face", "foot") for key in ("kpts", "valid", "box")),
}


def read(source: Path) -> Iterator[Item | Skip]:
    if source.is_file():
        return own.read_all(source, [source], [], partial(_records, alone=True))
    paths = [path for path in walk(source) if path.suffix.lower() == ".json"]
    usual = {path: None for path in paths if source in path.parents[:2]}
    return own.read_all(source, [*usual], [path for path in paths if path not in usual], partial(_records, alone=False))


def _records(path: Path, alone: bool) -> Iterator[Record | Skip]:
    """A folder may hold other JSON files, and COCO's own has boxes and captions beside the keypoints."""
    with reading(path):
        parsed = read_json(path) if alone or b"annotations" in path.read_bytes().replace(b"\0", b"").lower() else None
        document = lowered(parsed) if isinstance(parsed, dict) else {}
        labels = (lowered(label) for label in document.get("annotations", ()) if isinstance(label, dict))
        if any(key in label for label in labels for key in _JOINT_KEYS):
            return CocoFile(path, document).records()
    raise own.NotLabelsError(f"{path} is not a COCO file with `images` and keypoint `annotations`")


class CocoFile:
    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        self._path, self._labels = path, document["annotations"]
        self._images = {str(image.get("id")): image for image in map(lowered, document["images"])}
        self._categories = {str(one.get("id")): one for one in map(lowered, document.get("categories", ()))}
        self._sides = sides_of_classes((str(one.get("name")) for one in self._categories.values()), path)
        self._names = {key: [*map(str, one.get("keypoints", ()))] for key, one in self._categories.items()}
        self._layouts = {
            key: hands_among(names, len(names), str(path)) for key, names in self._names.items() if len(names) > 0
        }

    def records(self) -> Iterator[Record | Skip]:
        for number, label in enumerate(self._labels):
            where = f"{self._path}, annotation {label.get('id', number) if isinstance(label, dict) else number}"
            yield from or_skip(where, self._records, where, label)

    def _records(self, where: str, annotation: Any) -> list[Record | Skip]:
        label = lowered(annotation)
        if (image := self._images.get(str(label["image_id"]))) is None:
            return [Skip("annotation of an unlisted image", f"image_id {label['image_id']}")]
        name = str(image["file_name"]).strip()
        attributes = label.get("attributes")  # where CVAT keeps what a project adds
        given = image | (lowered(attributes) if isinstance(attributes, dict) else {}) | label
        fields = {key: value for key, value in given.items() if key not in _COCOS_OWN} | {"image": name}
        del fields["file_name"]
        if image.get("width") and image.get("height"):
            fields["size"] = (int(image["width"]), int(image["height"]))
        hands = [] if int(label.get("iscrowd", 0)) else self._hands(label)
        return [Record(where, fields | hand) for hand in hands] or [Skip(NO_KEYPOINTS, name)]

    def _hands(self, label: dict[str, Any]) -> list[dict[str, Any]]:
        """Each hand's side, joints and box, under a table's names."""
        if any(f"{hand}_kpts" in label for hand in _WHOLE_BODY):
            # The publisher's flag says whether a hand is right. Its joints' scores are low even when it is.
            return [
                {"side": side, "joints_px": label[f"{hand}_kpts"], "min_confidence": 0, **_box(label, f"{hand}_box")}
                for hand, side in _WHOLE_BODY.items()
                if label.get(f"{hand}_valid", True) and np.any(label.get(f"{hand}_kpts", 0))
            ]
        category = str(label.get("category_id"))
        side = self._sides.get(str(self._categories.get(category, {}).get("name")))
        named = {"named_side": side} if side else {}
        values = np.array(label.get("keypoints", ()), dtype=float).ravel()
        if not values.any() and "joints_mm" not in label:
            return []
        count, layout = self._layout(category, values.size)
        hands = []
        for hand, places in layout.items():
            fields: dict[str, Any] = named | ({"named_side": hand} if hand in ("left", "right") else {})
            if values.any():
                fields["joints_px"] = picked(values.reshape(count, -1), places)
            if len(layout) == 1:
                fields |= _box(label, "bbox")
                if "joints_mm" in label and count == JOINTS:
                    joints = [[None] * 3 if joint is None else joint for joint in label["joints_mm"]]
                    fields["joints_mm"] = picked(np.array(joints, dtype=float).reshape(count, 3), places)
            elif not np.nan_to_num(fields.get("joints_px", np.zeros((1, 1)))[1:, -1]).any():
                continue
            hands.append(fields)
        return hands

    def _layout(self, category: str, size: int) -> tuple[int, dict[str, list[int]]]:
        """How many keypoints `size` numbers are, and where the hands are among them."""
        count = len(self._names.get(category, ()))
        if count and size in (0, 2 * count, 3 * count):
            return count, self._layouts[category]
        count = JOINTS if size in (0, 2 * JOINTS) else size // 3
        if size % 3 == 0 and (layout := hands_among((), count, "")):
            return count, layout
        raise InputError(f"keypoints has {size} numbers, and a hand has 63: x, y and visibility of 21 joints")


def _box(label: dict[str, Any], key: str) -> dict[str, Any]:
    x, y, width, height = np.array(label.get(key, (0, 0, 0, 0)), dtype=float).reshape(4)
    return {"box": (x, y, x + width, y + height)} if width else {}
