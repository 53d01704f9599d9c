"""Stores trained networks as the built-in models, and fits each model's expected error to a dataset of real photos.

A network that is not named stays as it is, and so do all thresholds but that one.

    python scripts/pack_builtin.py --fast models:/general-fast/2 --finder models:/general-finder/1 --calibrate mhp-train
"""

import argparse
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import handspan
import handweights
from handcore import cards
from handcore.cards import DETECTOR, POSE
from handcore.lineage import Lineage
from handcore.requests import CropRequest
from handnets.packaging.int8 import halved
from handspan.env.settings import Settings
from handspan.evaluation.quantising import Int8
from handspan.export.folder import Packed, Packer, export
from handspan.registry.builtin import ACCURATE, FAST, NAMES
from handspan.registry.models import open_model
from handspan.store.datasets import Store
from handspan.store.reading import read_rows, spread

_STORED = Path(handweights.__path__[0])
_CALIBRATION_ROWS = 320
_MAX_INT8_LOSS_PERCENT = 5


def entries_of(folder: Path) -> dict[str, Any]:
    return json.loads((folder / cards.EXPORT_CARD).read_bytes())["parts"] if cards.is_export(folder) else {}


def stored(model: str, part: str, folder: Path, pack: Packer) -> dict[str, Any]:
    """Puts the part's files in `folder`, and gives its entry."""
    loaded = open_model(model)
    with tempfile.TemporaryDirectory() as temporary:
        export(replace(loaded, parts={part: loaded.parts[part]}), Path(temporary), pack)
        folder.mkdir(exist_ok=True)
        for file in Path(temporary).glob(f"{part}.*"):
            shutil.copy(file, folder)
        entry = entries_of(Path(temporary))[part]
    return entry | {"thresholds": entry["thresholds"] | entries_of(folder).get(part, {}).get("thresholds", {})}


def in_fp16(name: str, part: Any, graph: bytes) -> Packed:
    return Packed(halved(graph), "fp16")


def error_scale(name: str, data: str) -> float:
    """The mean real error over the mean that the network itself expects, with boxes given and sides not."""
    pose, real, expected = handspan.load(name).pose, [], []
    for row in read_rows(spread(Store(Settings.from_environment().storage).open(data).row_groups, _CALIBRATION_ROWS)):
        [one] = pose.estimate([CropRequest.around(row.box_px, row.camera, pose.crop, row.pixels, "unknown", {})])
        real.append(np.linalg.norm(one.hand.joints_mm - (row.sample.joints_mm - row.sample.joints_mm[0]), axis=1))
        expected.append(one.hand.expected_error_mm / pose.thresholds.error_scale)
    print(f"{name} on {data}: {np.nanmean(real):.1f} mm, where the network expects {np.mean(expected):.1f}")
    return round(float(np.nanmean(real) / np.mean(expected)), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--accurate", metavar="MODEL", help="its pose network becomes builtin's, in int8")
    parser.add_argument("--fast", metavar="MODEL", help="its pose network becomes builtin-fast's, in fp16")
    parser.add_argument("--finder", metavar="MODEL", help="its finder becomes that of both, in fp16")
    parser.add_argument("--calibrate", metavar="DATASET", help="real photos with 3D labels")
    options = parser.parse_args()
    entries = {name: entries_of(_STORED / name) for name in NAMES}
    if options.accurate:
        int8 = Int8.on(None, Lineage(), _MAX_INT8_LOSS_PERCENT)
        entries[ACCURATE][POSE] = stored(options.accurate, POSE, _STORED / ACCURATE, int8)
    if options.fast:
        entries[FAST][POSE] = stored(options.fast, POSE, _STORED / FAST, in_fp16)
    if options.finder:
        entries[ACCURATE][DETECTOR] = stored(options.finder, DETECTOR, _STORED / ACCURATE, in_fp16)
    entries[FAST][DETECTOR] = entries[ACCURATE][DETECTOR]
    for name, parts in entries.items():
        cards.write(_STORED / name, cards.EXPORT_CARD, parts, model=name)
        if options.calibrate:
            parts[POSE]["thresholds"]["error_scale"] = error_scale(name, options.calibrate)
            cards.write(_STORED / name, cards.EXPORT_CARD, parts, model=name)


if __name__ == "__main__":
    main()
