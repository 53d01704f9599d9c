"""Draws the pictures in docs/pictures, from rendered hands. With no arguments, only the README's.

handspan train general-clean finder=null train.steps=1800 train.batch_size=32
handspan ingest synthetic --name unseen --rows 600 --seed 1 --clip-share 0 --split val
python scripts/doc_pictures.py models:/general-clean/1 unseen
"""

import sys
from pathlib import Path

import numpy as np

import handspan
from handcore.images import encode_jpeg
from handdata.protocols import PROTOCOLS
from handdata.rendering.scene import Scene
from handspan.env.settings import Settings
from handspan.evaluation import charts
from handspan.evaluation.results import evaluate, labels_of
from handspan.store.datasets import Store

_OUT = Path(__file__).parents[1] / "docs/pictures"
_HANDS, _SEED = 6, 2028


def hands() -> bytes:
    """The first scenes of a seed, with the hand that `builtin` is surest of."""
    model, pictures = handspan.load(), [Scene(_SEED, number).render() for number in range(_HANDS)]
    found = [model.predict(picture, max_hands=1) for picture in pictures]
    rows = [[handspan.draw(*pair, mesh=mesh) for pair in zip(pictures, found, strict=True)] for mesh in (False, True)]
    return encode_jpeg(np.vstack(list(map(np.hstack, rows))), 88)


def calibration(model: str, data: str) -> bytes:
    settings = Settings.from_environment()
    dataset = Store(settings.storage).open(data)
    return charts.calibration(
        evaluate(handspan.load(model), dataset, labels_of(dataset), PROTOCOLS["default"], settings)
    )


if __name__ == "__main__":
    (_OUT / "hands.jpg").write_bytes(hands())
    if sys.argv[1:]:
        (_OUT / "calibration.png").write_bytes(calibration(*sys.argv[1:]))
