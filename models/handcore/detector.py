"""Where the hands in a picture are, round any backend that runs the finder's network.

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
FinderBackend = Callable[[np.ndarray], np.ndarray]
STRIDE = 8
HAND_PX = (18, 84)  # the sizes that the network learns
SURE = 0.7  # the score at which a hand is reported

_SEARCH_PX = (288, 160, 80)  # the picture's longer side at each scale of a search
_DOUBTS, _NEEDED = (0.11, 0.18, 0.3), (SURE, 0.97, 0.99)  # mean expected errors in hand lengths, and scores
_PROPOSED = 0.3
_LOOK_PX, _LOOK_HAND_PX = 96, 48
_REACH = 0.5  # how far from its middle a look finds a hand, in hand sizes
_MOST_PROPOSALS = 12
_SAME_HAND = 0.55


@dataclass(frozen=True, eq=False)
class Sighting:
    place: np.ndarray
    score: float


def place_of(box_px: np.ndarray) -> np.ndarray:
    return np.append((box_px[:2] + box_px[2:]) / 2, max((box_px[2:] - box_px[:2]).max(), 2))


def box_of(place: np.ndarray) -> np.ndarray:
    return np.concatenate([place[:2] - place[2] / 2, place[:2] + place[2] / 2])


def apart(places: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The distance in sizes of the larger hand, plus a little for unlike sizes."""
    offsets = np.linalg.norm(places[..., :2] - place[:2], axis=-1) / np.maximum(places[..., 2], place[2])
    return offsets + 0.15 * np.abs(np.log(places[..., 2] / place[2]))


def doubt(hand: Hand) -> float:
    """The mean error that the pose model expects, in hand lengths; 0 if it predicts none."""
    if hand.expected_error_mm is None:
        return 0.0
    return float(np.nan_to_num(hand.expected_error_mm.mean() / max(hand_length_of(hand.joints_mm), 1e-9)))


def credible(score: float, hand: Hand) -> bool:
    """Whether to report a sighting. The more a pose model doubts its own answer, the surer the finder has to be."""
    return bool(score >= np.interp(doubt(hand), _DOUBTS, _NEEDED))


def distinct(sightings: Sequence[Sighting], within: float = _SAME_HAND) -> list[Sighting]:
    """The best sighting of each hand, best first."""
    kept: list[Sighting] = []
    for one in sorted(sightings, key=lambda one: -one.score):
        if all(apart(other.place, one.place) > within for other in kept):
            kept.append(one)
    return kept


@dataclass(frozen=True)
class Finder:
    backend: FinderBackend

    def find(self, image: np.ndarray, besides: Sequence[np.ndarray] = ()) -> list[Sighting]:
        """The hands in an RGB picture, surest first, except those at the places `besides`."""

        def new(sightings: list[Sighting], least: float) -> list[Sighting]:
            wanted = (one for one in sightings if one.score >= least and one.place[2] >= HAND_PX[0])
            return distinct([one for one in wanted if all(apart(at, one.place) > _SAME_HAND for at in besides)])

        sightings = new(self._proposals(image), _PROPOSED)[:_MOST_PROPOSALS]
        sightings = new(self.look(image, [one.place for one in sightings]), _PROPOSED)
        return new([self._confirmed(image, one.place) for one in sightings], SURE)

    def look(self, image: np.ndarray, places: Sequence[np.ndarray]) -> list[Sighting]:
        """The likeliest hand near each place, however unlikely."""
        if not len(places):
            return []
        views = [_view(image, place) for place in places]
        found = map(_nearest, self.backend(np.stack([view[0] for view in views])))
        return [Sighting(_in_source(at, *view[1:]), score) for (at, score), view in zip(found, views, strict=True)]

    def _confirmed(self, image: np.ndarray, place: np.ndarray) -> Sighting:
        """A hand is a hand any way up. The best false match in a picture seldom is."""
        view, origin, scale = _view(image, place)
        views = np.stack([view, view[::-1, ::-1], view.swapaxes(0, 1)])
        (upright, score), *others = map(_nearest, self.backend(views))
        return Sighting(
            _in_source(upright, origin, scale), float(np.prod([score, *(one[1] for one in others)]) ** (1 / 3))
        )

    def _proposals(self, image: np.ndarray) -> list[Sighting]:
        found, longer, small = [], max(image.shape[:2]), image
        for side in _SEARCH_PX:
            size = np.maximum(np.round(np.array(image.shape[1::-1]) * side / longer), 1).astype(int)
            small, spare = _resized(small, size), -size % 32
            canvas = np.zeros((*(size + spare)[::-1], 3), np.uint8)
            left, top = spare // 2
            canvas[top : top + size[1], left : left + size[0]] = small
            cells = self.backend(canvas[None])[0]
            peaks = (cells[..., 0] >= _PROPOSED) & (cells[..., 0] == cv2.dilate(cells[..., 0], np.ones((3, 3))))
            cells, scale = cells.reshape(-1, 4).astype(float), longer / side
            for at in np.flatnonzero(peaks).tolist():
                found.append(Sighting(_in_source(_agreed(cells, at), -(spare // 2) * scale, scale), cells[at, 0]))
        return found


def _nearest(grid: np.ndarray) -> tuple[np.ndarray, float]:
    """The place and score of the likeliest hand near the middle of a look."""
    cells = grid.reshape(-1, 4).astype(float)
    off = np.linalg.norm(cells[:, 1:3] - (_LOOK_PX - 1) / 2, axis=1) / (_REACH * _LOOK_HAND_PX)
    nearby = cells[:, 0] * (off < 1)
    best = int(np.argmax(nearby * (1 - 0.5 * off**2)))
    return _agreed(cells, best), float(nearby[best])


def _agreed(cells: np.ndarray, best: int) -> np.ndarray:
    """The mean place of the cells that see the same hand, which jumps less than the best cell's."""
    weights = (cells[:, 0] ** 2 + 1e-12) * (apart(cells[:, 1:], cells[best, 1:]) < 0.2)
    return weights @ cells[:, 1:] / weights.sum()


def _in_source(place: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    """In whole pixels, or each further look would amplify the differences between two runtimes."""
    return np.append(origin + (place[:2] + 0.5) * scale - 0.5, max(place[2] * scale, 2)).round()


def _resized(image: np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """Averaging every pixel of a video frame would take longer than the network does, so this averages four."""
    width, height = size
    if image.shape[1] < 1.5 * width:
        return cv2.resize(image, (width, height))
    return cv2.resize(cv2.resize(image, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)


def _view(image: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The square round a place, black outside the picture; its corner and its scale in the picture."""
    scale = place[2] / _LOOK_HAND_PX
    origin, dense = place[:2] + 0.5 - scale * _LOOK_PX / 2, 2 if scale > 1.5 else 1
    step, side = scale / dense, _LOOK_PX * dense
    back = np.c_[step * np.eye(2), origin + step / 2 - 0.5]
    view = cv2.warpAffine(image, back, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(view, (_LOOK_PX, _LOOK_PX), interpolation=cv2.INTER_AREA), origin, scale
