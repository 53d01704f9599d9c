"""Loading the ONNX graphs of an export or a model folder as a `Predictor`."""

from pathlib import Path

import cv2
import numpy as np

from handcore import cards
from handcore.backends import OnnxBackend
from handcore.predictor import Predictor


def graph_path(folder: Path, part: str) -> Path:
    return folder / f"{part}.onnx"


def has_graphs(folder: Path) -> bool:
    with cards.opened(folder) as card:
        return cards.is_export(folder) or all(graph_path(folder, part).is_file() for part in card["parts"])


def load(folder: str | Path, threads: int = 0) -> Predictor:
    """`threads` also bounds OpenCV's, of which a process has one count. 0 is every core."""
    folder = Path(folder)
    if threads:
        cv2.setNumThreads(min(threads, cv2.getNumThreads()))
    with cards.opened(folder) as card:
        backends = {
            part: OnnxBackend(graph_path(folder, part).read_bytes(), threads, entry.get("precision") != "int8")
            for part, entry in card["parts"].items()
        }
        predictor = cards.assembled(card["parts"], backends, card.get("model", str(folder)))
        # A graph that does not fit its card fails here, and not on the first picture.
        size, start = predictor.pose.crop.size, predictor.pose.start
        predictor.pose.backend(np.zeros((1, size, size, 3), np.uint8), {name: row[None] for name, row in start.items()})
        for backend in backends.values():
            assert backend.session
        return predictor
