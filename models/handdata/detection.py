"""How often a detector sees the labelled hand, and how often it reports one beside it."""

from collections.abc import Sequence

import cv2
import numpy as np

from handcore.detector import Detector, centre_distance, xys_of
from handdata.sample import Row

_CLEARANCE = 0.3  # round the box, in hand sizes
_LEAST_PX = 48


def beside(image: np.ndarray, box_px: np.ndarray) -> np.ndarray | None:
    """The largest part of a picture to one side of a hand, unless that is a sliver."""
    gap = _CLEARANCE * xys_of(box_px)[2]
    left, top, right, bottom = np.maximum(box_px + gap * np.array([-1, -1, 1, 1]), 0).astype(int)
    part = max(image[:, :left], image[:top], image[:, right:], image[bottom:], key=lambda part: min(part.shape[:2]))
    return np.ascontiguousarray(part) if min(part.shape[:2]) >= _LEAST_PX else None


def detector_scores(detector: Detector, rows: Sequence[Row]) -> dict[str, float]:
    """Shares of the rows. `found_beside` counts false hands, and any real ones that have no label."""
    found, others = [], []
    for row in rows:
        image, box = row.image(), cv2.transform(row.box_px.reshape(1, 2, 2), row.to_region).ravel()
        found.append(any(centre_distance(one.box_xys, xys_of(box)) < 0.35 for one in detector.find(image)))
        if (part := beside(image, box)) is not None:
            others.append(bool(detector.find(part)))
    return {"found": float(np.mean(found))} | ({"found_beside": float(np.mean(others))} if others else {})
