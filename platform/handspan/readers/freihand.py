"""FreiHAND version 2, with or without the evaluation labels that were released later."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handdata.items import Item, Origin, Skip
from handdata.sample import Sample
from handspan.env.console import say
from handspan.readers.files import SEARCH_DEPTH, find_root, read_json, reading, shaped, visible

ORIGIN = Origin("freihand", "research only, no commercial use", "Zimmermann et al., University of Freiburg")
# The training pictures are four copies of this many, on different backgrounds, with one list of labels.
_LABELS = 32_560
# The publisher centres each hand in its 224-pixel picture; a typical one spans half of it.
_TYPICAL_BOX = (0.25, 0.25, 0.75, 0.75)


def read(source: Path) -> Iterator[Item | Skip]:
    first = _first_archive(source)
    # The evaluation labels came later, in an archive that repeats the evaluation pictures.
    roots = [first, *visible(first.parent, "[Ff]rei*_eval/"), *visible(source, "*/")]
    for part, split in (("training", "train"), ("evaluation", "test")):
        root = next((folder for folder in roots if (folder / part / "rgb").exists()), first)
        pictures = {int(p.stem): p for p in visible(root / part / "rgb", "*.jpg") if p.stem.isdecimal()}
        if not pictures:
            continue
        cameras = _listed(root / f"{part}_K.json", 3, 3)
        labelled = next((path for folder in (root, *roots) if (path := folder / f"{part}_xyz.json").exists()), None)
        if not labelled and split == "test":
            say(f"{root / part} has no labels: unpack FreiHAND_pub_v2_eval.zip beside {root.name} to score on it")
        joints_mm = None
        if labelled or split == "train":
            joints_mm = _listed(labelled or root / f"{part}_xyz.json", 21, 3) * 1000
            if len(joints_mm) != len(cameras):
                raise InputError(f"{labelled} has {len(joints_mm)} entries and {part}_K.json has {len(cameras)}")
        for number in sorted(pictures.keys() | range(len(cameras))):
            name, entry = f"{part}/rgb/{number:08d}.jpg", number % _LABELS
            if number not in pictures or entry >= len(cameras):
                yield Skip("missing labels" if number in pictures else "missing picture", name)
                continue
            with reading(root / f"{part}_K.json"):
                camera = Camera.of(cameras[entry])
            sample = Sample(
                source=name, group=f"freihand/{part}/{entry}", split=split, side="right", camera=camera, position=number
            )
            if joints_mm is None:
                sample.box_px, sample.box_from = np.array(_TYPICAL_BOX), "centre of the picture"
            else:
                sample.joints_mm = joints_mm[entry]
            yield Item(sample, str(pictures[number]), normalised=joints_mm is None)


def _first_archive(source: Path) -> Path:
    """The folder with the training pictures; failing that, the first with the evaluation pictures."""
    expected = "FreiHAND (training/rgb/ or evaluation/rgb/)"
    if any(visible(source, f"{'*/' * depth}training/rgb") for depth in range(SEARCH_DEPTH + 1)):
        return find_root(source, expected, "training/rgb")
    beside = visible(source, "*/evaluation/rgb")
    return beside[0].parents[1] if beside else find_root(source, expected, "evaluation/rgb")


def _listed(path: Path, *shape: int) -> np.ndarray:
    with reading(path):
        entries = read_json(path)
        return shaped(entries, "the list", len(entries), *shape)
