"""YOLO pose, as Ultralytics lays it out. `flip_idx` is ignored: mirroring a hand permutes no joint."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from handcore.errors import InputError
from handcore.skeleton import JOINTS
from handdata.items import Item, Origin, Skip
from handdata.sample import SPLIT_NAMES, Sample
from handspan.readers import own
from handspan.readers.files import find_root, read_text, reading, visible

ORIGIN = Origin("yolo", own.LICENCE)
_PICTURES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


def read(source: Path) -> Iterator[Item | Skip]:
    if source.is_file():
        root, configs = source.parent, [source]
    else:
        markers = ["data.y*ml", "dataset.y*ml", "labels", *(f"{split}/labels" for split in SPLIT_NAMES)]
        root = find_root(source, "a YOLO dataset (data.yaml, or images/ beside labels/)", *markers)
        configs = visible(root, "data.y*ml") or visible(root, "*.y*ml")
        if len(configs) > 1:
            raise InputError(
                f"{root} has several YAML files ({', '.join(c.name for c in configs)}); give one as SOURCE"
            )
    config = _config(configs[0]) if configs else {}
    names, joint_names = (_by_class(config.get(key)) for key in ("names", "kpt_names"))
    seen = set()
    for split, picture in _pictures(root, config):
        if picture in seen:  # tutorials point `val` at the training pictures
            continue
        seen.add(picture)
        name = picture.relative_to(root).as_posix() if picture.is_relative_to(root) else str(picture)
        head, found, tail = picture.as_posix().rpartition("/images/")
        labels = Path(f"{head}/labels/{tail}" if found else picture).with_suffix(".txt")
        lines = read_text(labels).splitlines() if labels.exists() else []
        hands = [(number, line) for number, line in enumerate(lines, 1) if line.split("#")[0].strip()]
        if not hands:
            yield Skip("no hand in the label file" if labels.exists() else "missing labels", name)
        for number, line in hands:
            with reading(f"{labels}, line {number}"):
                kind, box, joints = _hand(line.split("#")[0])
            sample = Sample(
                source=name,
                group=own.picture_group(picture, root / "labels"),
                split=split,
                side=own.side_in(str(names.get(kind, ""))),
                joints_px=joints[own.order_of(joint_names.get(kind))],
                box_px=box,
                box_from="label",
            )
            yield Item(sample, str(picture), normalised=True)


def _config(path: Path) -> dict[str, Any]:
    with reading(path):
        try:
            document = yaml.safe_load(read_text(path))
        except yaml.YAMLError as error:
            raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
        if not isinstance(document, dict):
            raise InputError("it must hold `key: value` lines, such as `train: images/train`")
        config = own.lowered(document)
        if int(config.get("kpt_shape", [JOINTS])[0]) != JOINTS:
            raise InputError(f"kpt_shape is {config['kpt_shape']}, and a hand has {JOINTS} keypoints")
    return config


def _by_class(value: Any) -> dict[str, Any]:
    return {str(key): item for key, item in (value.items() if isinstance(value, dict) else enumerate(value or ()))}


def _pictures(root: Path, config: dict[str, Any]) -> Iterator[tuple[str, Path]]:
    """The pictures of each split: where the YAML file says, or else in folders named after splits."""
    places = []
    for key, split in SPLIT_NAMES.items():
        for entry in np.atleast_1d(config.get(key, [])).tolist():
            # `path` often names a folder on the author's machine, and Roboflow's entries start with "../".
            tried = [own.picture_path(own.picture_path(root, config.get("path", ".")), entry)]
            tried += [own.picture_path(root, text) for text in (entry, str(entry).removeprefix("../"))]
            places += [(split, place) for place in tried if place.exists()][:1]
    if not places:
        folders = [*visible(root, "images/*/"), *visible(root, "*/images/")]
        named = [(folder.parent.name if folder.name == "images" else folder.name).lower() for folder in folders]
        places = [
            (SPLIT_NAMES[name], folder) for name, folder in zip(named, folders, strict=True) if name in SPLIT_NAMES
        ]
    for split, place in sorted(places, key=lambda found: found[0] != "train") or [("train", root / "images")]:
        if place.is_file():
            pictures = [own.picture_path(place.parent, line) for line in read_text(place).splitlines() if line.strip()]
        else:
            pictures = [path for path in visible(place, "**/*") if path.suffix.lower() in _PICTURES]
        yield from ((split, picture) for picture in pictures)


def _hand(line: str) -> tuple[str, np.ndarray, np.ndarray]:
    """The class, box and joints on a line, the last two as shares of the picture's size."""
    cells = line.replace(";", " ").split()
    # Between spaces a comma is a decimal mark; otherwise it is the separator.
    spaced = len(cells) > 2 * JOINTS and not any(cell.endswith(",") for cell in cells)
    values = np.array([cell.replace(",", ".") for cell in cells] if spaced else line.replace(",", " ").split(), float)
    if len(values) - 5 not in (2 * JOINTS, 3 * JOINTS, 2 * JOINTS + 1, 3 * JOINTS + 1):
        raise InputError(
            f"{len(values)} numbers, and a hand has 68 or 47: class, box, and x y [visibility] of 21 joints"
        )
    points = values[5 : 5 + (len(values) - 5) // JOINTS * JOINTS].reshape(JOINTS, -1)  # a last number is a confidence
    joints = own.joints_of(points, "the line", 2)
    joints[(points[:, :2] == 0).all(axis=1)] = np.nan
    if (np.abs(values[1:5]) > 2).any() or (np.abs(joints) > 5).any():
        raise InputError("coordinates must be shares of the picture's size, from 0 to 1, not pixels")
    centre, size = values[1:3], values[3:5]
    return str(int(values[0])), np.concatenate([centre - size / 2, centre + size / 2]), joints
