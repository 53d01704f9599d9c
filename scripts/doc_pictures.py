"""Draws the pictures in docs/pictures. Give a model that was trained on rendered hands alone, so that they are CC0.

handspan train general-clean finder=null train.steps=1800 train.batch_size=32
handspan ingest synthetic --name unseen --rows 600 --seed 1 --clip-share 0 --split val
python scripts/doc_pictures.py models:/general-clean/1 unseen
"""

import sys
from pathlib import Path

import handspan
from handcore import drawing
from handcore.crop import Crop
from handcore.images import encode_jpeg
from handdata import sheets
from handdata.protocols import PROTOCOLS
from handdata.sheets import evenly
from handspan.env.settings import Settings
from handspan.evaluation import charts
from handspan.evaluation.results import evaluate, labels_of
from handspan.store.datasets import Store
from handspan.store.reading import rows_at

_OUT = Path(__file__).parents[1] / "docs/pictures"
_HANDS = 12


def main(model: str, data: str) -> None:
    settings = Settings.from_environment()
    dataset = Store(settings.storage).open(data)
    result = evaluate(handspan.load(model), dataset, labels_of(dataset), PROTOCOLS["default"], settings)
    places, tiles = evenly(_HANDS, dataset.rows), []
    for at, row in zip(places, rows_at(dataset.row_groups, places), strict=True):
        crop = Crop.around(row.box_px, row.camera, sheets.TILE)
        tiles.append(row.pixels(crop))
        drawing.draw_skeleton(tiles[-1], crop.to_crop_px(result.predictions[at].hand.joints_px))
    _OUT.mkdir(exist_ok=True)
    (_OUT / "hands.jpg").write_bytes(encode_jpeg(sheets.sheet(tiles), 88))
    (_OUT / "calibration.png").write_bytes(charts.calibration(result))
    print(result.scores.numbers, result.extras)


if __name__ == "__main__":
    main(*sys.argv[1:])
