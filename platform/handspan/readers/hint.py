"""HInt: 2D joints that people placed on hands in New Days, Epic-Kitchens VISOR and Ego4D frames."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handcore.skeleton import JOINTS
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.readers.files import find_root, or_skip, read_json, shaped, visible

ORIGIN = Origin(
    "hint",
    "the terms of Hands23, Epic-Kitchens VISOR and Ego4D, for their pictures",
    "Pavlakos, Shan et al., UC Berkeley and University of Michigan",
)
_FOLDERS = {
    "pictures": "*_img",
    "newdays": "newdays_img",
    "epick": "epick_img",
    "ego4d": "ego4d_img",
    "ego4d-seq": "ego4d_seq",
}
SUBSETS = tuple(_FOLDERS)
_SPLITS = {"TRAIN": "train", "VAL": "val", "TEST": "test"}
# ND_VIDEO_frame008373_l, EK_0064_VIDEO_frame_0000000249_r, or CLIP_ACTION_505_pnr_frame_r
_VIDEO = re.compile(r"ND_(.+)_frame|EK_[0-9]+_(.+)_frame|([^_]+)")


def read(source: Path, subset: str = SUBSETS[0]) -> Iterator[Item | Skip]:
    markers = [f"{part}_{folders}/*.json" for part in _SPLITS for folders in ("*_img", "*_seq")]
    root = find_root(source, "HInt (folders such as TEST_newdays_img/)", *markers)
    for part, split in _SPLITS.items():
        for labels in visible(root, f"{part}_{_FOLDERS[subset]}/*.json"):
            yield from or_skip(str(labels), _items, labels, split)


def _items(labels: Path, split: str) -> list[Item]:
    picture, origin = labels.with_suffix(".jpg"), labels.parent.name.split("_")[1]
    video = next(filter(None, found.groups())) if (found := _VIDEO.match(labels.stem)) else labels.stem
    [hand] = read_json(labels)
    joints_px = shaped(hand["keypoints"], "keypoints", JOINTS, 2)
    placed = shaped(hand.get("existence", [1] * JOINTS), "existence", JOINTS) > 0
    joints_px[~placed] = np.nan
    hidden = (shaped(hand["occlusion"], "occlusion", JOINTS) > 0) & placed
    occlusion = "most" if 2 * hidden.sum() > placed.sum() else "some" if hidden.any() else "none"
    sample = Sample(
        source=f"{picture.parent.name}/{picture.name}",
        group=f"hint/{origin}/{video}",
        split=split,
        side="left" if labels.stem.endswith("_l") else "right" if labels.stem.endswith("_r") else "unknown",
        joints_px=joints_px,
        box_px=shaped(hand["bbox"], "bbox", 4),
        box_from="publisher",
        labeller="people",
        columns={"origin": origin, "occlusion": occlusion},
    )
    return [Item(sample, str(picture))]
