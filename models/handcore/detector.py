"""Hand detection, round any backend that runs the detector's network.

The network is a single-stage, anchor-free one in the manner of CenterNet (Zhou et al., 2019). A search runs it on an
image pyramid, refines each proposal at the size that the network sees best, and scores it again under flips.

A `box_xys` is x, y and size in pixels: the centre of the tight box round a hand's joints, and that box's longer side.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from handcore.backends import Backend
from handcore.odds import logit
from handcore.skeleton import lengths_of

STRIDE = 8
HAND_PX = (18, 84)  # the sizes that the network learns

_BATCH = 32  # views in one run of the network

_PYRAMID_PX = (288, 160, 80)  # the picture's longer side at each level
_PADDED_TO_PX = 32
_REFINE_PX = 96  # a refinement's view
_REFINE_HAND_PX = 48  # the proposal's size in it
_MIN_SIZE_PX = 2
_ALIASING_SHRINK = 1.5  # past this, plain bilinear sampling skips pixels

_SAME_OVERLAP = 0.35

# Distances are in hand sizes.
_VOTING_DISTANCE = 0.2
_REFINE_RADIUS = 0.5
_LOG_SIZE_WEIGHT = 0.15  # the distance between boxes whose sizes differ by a factor of e
_OFF_CENTRE_PENALTY = 0.5  # the share of its score that a hand at the refinement's radius loses in the ranking


@dataclass(frozen=True, eq=False)
class Detection:
    box_xys: np.ndarray
    score: float


def xys_of(box_px: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = box_px.tolist()
    return np.array([(x1 + x2) / 2, (y1 + y2) / 2, max(x2 - x1, y2 - y1, _MIN_SIZE_PX)])


def xyxy_of(box_xys: np.ndarray) -> np.ndarray:
    x, y, size = box_xys.tolist()
    return np.array([x - size / 2, y - size / 2, x + size / 2, y + size / 2])


def centre_distance(boxes_xys: np.ndarray, box_xys: np.ndarray) -> np.ndarray:
    """From [..., 3] boxes to one: between centres, in sizes of the larger hand, plus a little for unlike sizes."""
    offsets = lengths_of(boxes_xys[..., :2] - box_xys[:2]) / np.maximum(boxes_xys[..., 2], box_xys[2])
    return offsets + _LOG_SIZE_WEIGHT * np.abs(np.log(boxes_xys[..., 2] / box_xys[2]))


def overlap(boxes_xys: np.ndarray, box_xys: np.ndarray) -> np.ndarray:
    """The intersection over the union, of [..., 3] boxes and one."""
    sides, side = boxes_xys[..., 2:], box_xys[2]
    shared = np.clip((sides + side) / 2 - np.abs(boxes_xys[..., :2] - box_xys[:2]), 0, np.minimum(sides, side))
    return shared.prod(axis=-1) / (sides[..., 0] ** 2 + side**2 - shared.prod(axis=-1))


def nms(detections: Sequence[Detection]) -> list[Detection]:
    """Greedy non-maximum suppression, best first. It is by overlap, so a box round two hands hides neither."""
    ranked = sorted(detections, key=lambda one: -one.score)
    boxes_xys = np.array([one.box_xys for one in ranked])
    kept, free = [], np.ones(len(ranked), bool)
    for at, one in enumerate(ranked):
        if free[at]:
            kept.append(one)
            free &= overlap(boxes_xys, one.box_xys) < _SAME_OVERLAP
    return kept


@dataclass(frozen=True)
class DetectorThresholds:
    """They are stored with the model."""

    score: float = 0.7  # at which it speaks neither for a hand nor against
    proposal: float = 0.3  # at which a cell is worth a close look


@dataclass(frozen=True)
class Detector:
    backend: Backend
    thresholds: DetectorThresholds = DetectorThresholds()

    @classmethod
    def described(cls, backend: Backend, facts: Mapping[str, Any]) -> "Detector":
        """From its entry in a model's card."""
        return cls(backend, DetectorThresholds(**facts.get("thresholds", {})))

    def cells(self, pictures: np.ndarray) -> np.ndarray:
        """[N, H / STRIDE, W / STRIDE, 4]: each cell's probability of being a hand's centre, and that hand's box."""
        return self.backend(pictures, {})["cells"]

    def find(self, image: np.ndarray) -> list[Detection]:
        """The hands that it would report by itself."""
        return [one for one in self.search(image) if one.score >= self.thresholds.score]

    def search(
        self, image: np.ndarray, besides: Sequence[np.ndarray] = (), proposals: int | None = None
    ) -> list[Detection]:
        """What may be hands in an RGB picture, surest first, except those in the boxes `besides`.

        It looks closely at the best `proposals`, or by default at all. The pyramid's cells bound their number.
        """
        proposed = self._kept(self._proposals(image), besides)[:proposals]
        return self.examine(image, [one.box_xys for one in proposed], besides)

    def examine(
        self, image: np.ndarray, boxes_xys: Sequence[np.ndarray], besides: Sequence[np.ndarray] = ()
    ) -> list[Detection]:
        """As `search`, but only near these boxes."""
        refined = self._kept(self.refine(image, boxes_xys), besides)
        return self._kept(self._score_with_flips(image, [one.box_xys for one in refined]), besides)

    def refine(self, image: np.ndarray, boxes_xys: Sequence[np.ndarray]) -> list[Detection]:
        """The likeliest hand near each box, however low its score."""
        views = [_View.around(image, box_xys) for box_xys in boxes_xys]
        found = self._central_hands([view.pixels for view in views])
        return [Detection(view.to_source(one.box_xys), one.score) for one, view in zip(found, views, strict=True)]

    def log_odds(self, detection: Detection) -> float:
        """Above zero, the detection speaks for a hand."""
        return logit(detection.score) - logit(self.thresholds.score)

    def _kept(self, detections: Sequence[Detection], besides: Sequence[np.ndarray]) -> list[Detection]:
        likely = [one for one in detections if one.box_xys[2] >= HAND_PX[0] and one.score >= self.thresholds.proposal]
        return nms([one for one in likely if all(overlap(box, one.box_xys) < _SAME_OVERLAP for box in besides)])

    def _score_with_flips(self, image: np.ndarray, boxes_xys: Sequence[np.ndarray]) -> list[Detection]:
        """For each box, the geometric mean of the scores of a view, its half turn and its transpose.

        A hand scores well in all three. A false match seldom does, since it was picked for its score in the first.
        """
        views = [_View.around(image, box_xys) for box_xys in boxes_xys]
        flips = [one for view in views for one in (view.pixels, view.pixels[::-1, ::-1], view.pixels.swapaxes(0, 1))]
        found = self._central_hands(flips)
        scores = np.reshape([one.score for one in found], (-1, 3)).prod(axis=1) ** (1 / 3)
        return [
            Detection(view.to_source(one.box_xys), float(score))
            for view, one, score in zip(views, found[::3], scores, strict=True)
        ]

    def _central_hands(self, pictures: Sequence[np.ndarray]) -> list[Detection]:
        batches = (np.stack(pictures[at : at + _BATCH]) for at in range(0, len(pictures), _BATCH))
        return [_most_central(grid) for batch in batches for grid in self.cells(batch)]

    def _proposals(self, image: np.ndarray) -> list[Detection]:
        """The local maxima of the score at each level of the pyramid."""
        proposals = []
        for view in _pyramid(image):
            grid = self.cells(view.pixels[None])[0]  # [h, w, 4]
            scores = grid[..., 0]
            peaks = (scores >= self.thresholds.proposal) & (scores == cv2.dilate(scores, np.ones((3, 3))))
            cells = grid.reshape(-1, 4).astype(float)
            for at in np.flatnonzero(peaks).tolist():
                proposals.append(Detection(view.to_source(_box_voting(cells, at)), cells[at, 0]))
        return proposals


@dataclass(frozen=True)
class _View:
    """Part of a picture, resized for the network and black outside the picture."""

    pixels: np.ndarray
    origin_px: np.ndarray  # its top left corner in the picture
    scale: float  # the picture's pixels for each of its own

    @classmethod
    def around(cls, image: np.ndarray, box_xys: np.ndarray) -> "_View":
        scale = box_xys[2] / _REFINE_HAND_PX
        origin_px = box_xys[:2] + 0.5 - scale * _REFINE_PX / 2
        oversampling = 2 if scale > _ALIASING_SHRINK else 1
        step = scale / oversampling
        to_source = np.c_[step * np.eye(2), origin_px + step / 2 - 0.5]
        side = _REFINE_PX * oversampling
        pixels = cv2.warpAffine(image, to_source, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return cls(cv2.resize(pixels, (_REFINE_PX, _REFINE_PX), interpolation=cv2.INTER_AREA), origin_px, scale)

    def to_source(self, box_xys: np.ndarray) -> np.ndarray:
        """In whole pixels, or each further refinement would amplify the differences between two runtimes."""
        centre_px = self.origin_px + (box_xys[:2] + 0.5) * self.scale - 0.5
        return np.append(centre_px, max(box_xys[2] * self.scale, _MIN_SIZE_PX)).round()


def _pyramid(image: np.ndarray) -> Iterator[_View]:
    """The whole picture at each size, each level made from the one before."""
    longer = max(image.shape[:2])
    level = image
    for side in _PYRAMID_PX:
        size = np.maximum(np.round(np.array(image.shape[1::-1]) * side / longer), 1).astype(int)
        level = _resized(level, *size.tolist())
        padding = -size % _PADDED_TO_PX
        left, top = padding // 2
        canvas = np.zeros((*(size + padding)[::-1], 3), np.uint8)
        canvas[top : top + size[1], left : left + size[0]] = level
        scale = longer / side
        yield _View(canvas, -(padding // 2) * scale, scale)


def _most_central(grid: np.ndarray) -> Detection:
    """The likeliest hand near the middle of a refinement's [h, w, 4] cells, in its view's pixels."""
    cells = grid.reshape(-1, 4).astype(float)
    middle_px = (_REFINE_PX - 1) / 2
    radii = np.linalg.norm(cells[:, 1:3] - middle_px, axis=1) / (_REFINE_RADIUS * _REFINE_HAND_PX)
    scores = cells[:, 0] * (radii < 1)
    best = int(np.argmax(scores * (1 - _OFF_CENTRE_PENALTY * radii**2)))
    return Detection(_box_voting(cells, best), float(scores[best]))


def _box_voting(cells: np.ndarray, best: int) -> np.ndarray:
    """The mean box of those of the [N, 4] cells that see the same hand, which jumps less than the best cell's.

    This is box voting (Gidaris and Komodakis, 2015), with squared scores for weights.
    """
    scores, boxes_xys = cells[:, 0], cells[:, 1:]
    weights = (scores**2 + 1e-12) * (centre_distance(boxes_xys, boxes_xys[best]) < _VOTING_DISTANCE)
    return weights @ boxes_xys / weights.sum()


def _resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Averaging every pixel of a video frame would take longer than the network does, so this averages four."""
    if image.shape[1] < _ALIASING_SHRINK * width:
        return cv2.resize(image, (width, height))
    return cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)
