"""The rig's shape that a hand's joints speak for, from distances that no pose changes."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations

import numpy as np

from handcore.rig import ADULT_MM, PROPORTIONS, SHAPE_DIRECTIONS, SHAPE_REACH, STRETCHES, Armature, Rig
from handcore.skeleton import BONES, JOINTS, WRIST, lengths_of

# Every bone, and the spans between the digits' bases.
_FROM, _TO = np.array([*BONES, *combinations(range(1, JOINTS, 4), 2)]).T
# A shape's numbers are those of `Rig.shaped`: its directions, its length, and its width and depth.
_LENGTHS_MM = (0.8 * ADULT_MM, 1.2 * ADULT_MM)
_LEAST, _MOST = np.c_[np.outer((-1, 1), [SHAPE_REACH] * SHAPE_DIRECTIONS), PROPORTIONS, _LENGTHS_MM, STRETCHES]
_MEAN, _SPREAD = (_LEAST + _MOST) / 2, (_MOST - _LEAST) / 2
_MOST_SPREADS = 2.5  # beyond them the mesh no longer looks like a hand
_FLOOR_MM, _SHARE_OF_ERROR = 1.0, 0.2  # of a span's error; its two ends are mostly wrong together
_LEAST_SIZE = 0.05
_USUAL_ERROR_MM = 0.5  # for joints that come with no expected error, which are then followed closely


@dataclass(frozen=True, eq=False)
class Shape:
    numbers: np.ndarray

    @property
    def length_mm(self) -> float:
        return float(self.numbers[-3])

    @cached_property
    def armature(self) -> Armature:
        return Armature.of(self.numbers[:-3], *self.numbers[-3:])

    @cached_property
    def rig(self) -> Rig:
        return Rig.shaped(self.numbers[:-3], *self.numbers[-3:])


@dataclass(frozen=True)
class Spans:
    """Weighted sums of those distances, over one or more sightings of a hand."""

    sums_mm: np.ndarray
    weights: np.ndarray
    count: int = 1

    @classmethod
    def of(cls, joints_mm: np.ndarray, errors_mm: np.ndarray) -> "Spans":
        weights = (_FLOOR_MM + _SHARE_OF_ERROR * np.maximum(errors_mm.take(_FROM), errors_mm.take(_TO))) ** -2
        return cls(_spans_mm(joints_mm) * weights, weights)

    def __add__(self, other: "Spans") -> "Spans":
        return Spans(self.sums_mm + other.sums_mm, self.weights + other.weights, self.count + other.count)

    @property
    def size(self) -> float:
        """As a multiple of the mean adult's."""
        mean_mm = _linearised()[0]
        return max(float(self.sums_mm @ mean_mm / (self.weights @ mean_mm**2)), _LEAST_SIZE)

    def shape(self) -> Shape:
        """The likeliest among rendered hands' proportions. A model repeats its errors, so sightings count as one."""
        (mean_mm, slopes), size = _linearised(), self.size
        weighted = slopes * (self.weights / self.count)
        misses_mm = self.sums_mm / (self.weights * size) - mean_mm
        spreads = np.linalg.solve(weighted @ slopes.T + np.eye(len(slopes)), weighted @ misses_mm)
        numbers = _MEAN + _SPREAD * np.minimum(np.maximum(spreads, -_MOST_SPREADS), _MOST_SPREADS)
        numbers[-3] *= size
        return Shape(numbers)


def errors_of(expected_error_mm: np.ndarray | None) -> np.ndarray:
    """[21] for weighing joints. The wrist's is zero only because the others are measured from it."""
    if expected_error_mm is None:
        return np.full(JOINTS, _USUAL_ERROR_MM)
    errors_mm = expected_error_mm.copy()
    errors_mm[WRIST] = errors_mm[1::4].sum() / 5
    return errors_mm


def _spans_mm(joints_mm: np.ndarray) -> np.ndarray:
    return lengths_of(joints_mm.take(_TO, axis=0) - joints_mm.take(_FROM, axis=0))


@cache
def _linearised() -> tuple[np.ndarray, np.ndarray]:
    """The mean shape's spans, and what one spread of each number adds to them."""
    mean_mm, *moved_mm = (_spans_mm(Shape(one).armature.joints_mm) for one in (_MEAN, *(_MEAN + np.diag(_SPREAD))))
    return mean_mm, np.array(moved_mm) - mean_mm
