"""Where the hands in a picture are, round any backend that runs the detector's network.

A place is x, y and side in pixels: the centre of the tight box round a hand's joints, and that box's longer side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from handcore.hand import Hand
from handcore.skeleton import hand_length_of

# [N, H, W, 3] uint8 pictures to [N, H / STRIDE, W / STRIDE, 4]: each cell's probability of lying at the centre of a
# hand, and that hand's place.
DetectorBackend = Callable[[np.ndarray], np.ndarray]
STRIDE = 8
HAND_PX = (18, 84)  # the sizes that the network learns
SCORE_THRESHOLD = 0.7  # the score at which a hand is reported

_SEARCH_PX = (288, 160, 80)  # the picture's longer side at each scale of a search
_RELATIVE_ERRORS, _SCORE_THRESHOLDS = (
    (0.11, 0.18, 0.3),
    (SCORE_THRESHOLD, 0.97, 0.99),
)  # mean expected errors in hand lengths, and scores
_PROPOSAL_THRESHOLD = 0.3
_REFINE_PX, _REFINE_HAND_PX = 96, 48
_REACH = 0.5  # how far from its middle a look finds a hand, in hand sizes
_MOST_PROPOSALS = 12
_NMS_DISTANCE = 0.55


@dataclass(frozen=True, eq=False)
class Detection:
    box_xys: np.ndarray
    score: float


def xys_of(box_px: np.ndarray) -> np.ndarray:
    return np.append((box_px[:2] + box_px[2:]) / 2, max((box_px[2:] - box_px[:2]).max(), 2))


def xyxy_of(box_xys: np.ndarray) -> np.ndarray:
    return np.concatenate([box_xys[:2] - box_xys[2] / 2, box_xys[:2] + box_xys[2] / 2])


def centre_distance(boxes_xys: np.ndarray, box_xys: np.ndarray) -> np.ndarray:
    """The distance in sizes of the larger hand, plus a little for unlike sizes."""
    offsets = np.linalg.norm(boxes_xys[..., :2] - box_xys[:2], axis=-1) / np.maximum(boxes_xys[..., 2], box_xys[2])
    return offsets + 0.15 * np.abs(np.log(boxes_xys[..., 2] / box_xys[2]))


def relative_error(hand: Hand) -> float:
    """The mean error that the pose model expects, in hand lengths; 0 if it predicts none."""
    if hand.expected_error_mm is None:
        return 0.0
    return float(np.nan_to_num(hand.expected_error_mm.mean() / max(hand_length_of(hand.joints_mm), 1e-9)))


def passes_threshold(score: float, hand: Hand) -> bool:
    """Whether to report a detection. The more a pose model doubts its own answer, the surer the detector has to be."""
    return bool(score >= np.interp(relative_error(hand), _RELATIVE_ERRORS, _SCORE_THRESHOLDS))


def nms(detections: Sequence[Detection], within: float = _NMS_DISTANCE) -> list[Detection]:
    """The best detection of each hand, best first."""
    kept: list[Detection] = []
    for one in sorted(detections, key=lambda one: -one.score):
        if all(centre_distance(other.box_xys, one.box_xys) > within for other in kept):
            kept.append(one)
    return kept


@dataclass(frozen=True)
class Detector:
    backend: DetectorBackend

    def find(self, image: np.ndarray, besides: Sequence[np.ndarray] = ()) -> list[Detection]:
        """The hands in an RGB picture, surest first, except those at the places `besides`."""

        def new(detections: list[Detection], least: float) -> list[Detection]:
            wanted = (one for one in detections if one.score >= least and one.box_xys[2] >= HAND_PX[0])
            return nms(
                [one for one in wanted if all(centre_distance(at, one.box_xys) > _NMS_DISTANCE for at in besides)]
            )

        detections = new(self._proposals(image), _PROPOSAL_THRESHOLD)[:_MOST_PROPOSALS]
        detections = new(self.refine(image, [one.box_xys for one in detections]), _PROPOSAL_THRESHOLD)
        return new([self._score_with_flips(image, one.box_xys) for one in detections], SCORE_THRESHOLD)

    def refine(self, image: np.ndarray, boxes_xys: Sequence[np.ndarray]) -> list[Detection]:
        """The likeliest hand near each place, however unlikely."""
        if not len(boxes_xys):
            return []
        views = [_view(image, box_xys) for box_xys in boxes_xys]
        found = map(_nearest, self.backend(np.stack([view[0] for view in views])))
        return [Detection(_in_source(at, *view[1:]), score) for (at, score), view in zip(found, views, strict=True)]

    def _score_with_flips(self, image: np.ndarray, box_xys: np.ndarray) -> Detection:
        """A hand is a hand any way up. The best false match in a picture seldom is."""
        view, origin, scale = _view(image, box_xys)
        views = np.stack([view, view[::-1, ::-1], view.swapaxes(0, 1)])
        (upright, score), *others = map(_nearest, self.backend(views))
        return Detection(
            _in_source(upright, origin, scale), float(np.prod([score, *(one[1] for one in others)]) ** (1 / 3))
        )

    def _proposals(self, image: np.ndarray) -> list[Detection]:
        found, longer, small = [], max(image.shape[:2]), image
        for side in _SEARCH_PX:
            size = np.maximum(np.round(np.array(image.shape[1::-1]) * side / longer), 1).astype(int)
            small, spare = _resized(small, size), -size % 32
            canvas = np.zeros((*(size + spare)[::-1], 3), np.uint8)
            left, top = spare // 2
            canvas[top : top + size[1], left : left + size[0]] = small
            cells = self.backend(canvas[None])[0]
            peaks = (cells[..., 0] >= _PROPOSAL_THRESHOLD) & (
                cells[..., 0] == cv2.dilate(cells[..., 0], np.ones((3, 3)))
            )
            cells, scale = cells.reshape(-1, 4).astype(float), longer / side
            for at in np.flatnonzero(peaks).tolist():
                found.append(Detection(_in_source(_box_voting(cells, at), -(spare // 2) * scale, scale), cells[at, 0]))
        return found


def _nearest(grid: np.ndarray) -> tuple[np.ndarray, float]:
    """The place and score of the likeliest hand near the middle of a look."""
    cells = grid.reshape(-1, 4).astype(float)
    off = np.linalg.norm(cells[:, 1:3] - (_REFINE_PX - 1) / 2, axis=1) / (_REACH * _REFINE_HAND_PX)
    nearby = cells[:, 0] * (off < 1)
    best = int(np.argmax(nearby * (1 - 0.5 * off**2)))
    return _box_voting(cells, best), float(nearby[best])


def _box_voting(cells: np.ndarray, best: int) -> np.ndarray:
    """The mean place of the cells that see the same hand, which jumps less than the best cell's."""
    weights = (cells[:, 0] ** 2 + 1e-12) * (centre_distance(cells[:, 1:], cells[best, 1:]) < 0.2)
    return weights @ cells[:, 1:] / weights.sum()


def _in_source(box_xys: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    """In whole pixels, or each further look would amplify the differences between two runtimes."""
    return np.append(origin + (box_xys[:2] + 0.5) * scale - 0.5, max(box_xys[2] * scale, 2)).round()


def _resized(image: np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """Averaging every pixel of a video frame would take longer than the network does, so this averages four."""
    width, height = size
    if image.shape[1] < 1.5 * width:
        return cv2.resize(image, (width, height))
    return cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)


def _view(image: np.ndarray, box_xys: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The square round a place, black outside the picture; its corner and its scale in the picture."""
    scale = box_xys[2] / _REFINE_HAND_PX
    origin, dense = box_xys[:2] + 0.5 - scale * _REFINE_PX / 2, 2 if scale > 1.5 else 1
    step, side = scale / dense, _REFINE_PX * dense
    back = np.c_[step * np.eye(2), origin + step / 2 - 0.5]
    view = cv2.warpAffine(image, back, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(view, (_REFINE_PX, _REFINE_PX), interpolation=cv2.INTER_AREA), origin, scale
