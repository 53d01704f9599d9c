"""Which cameras agree: on one hand, and over a whole recording."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handcore.skeleton import Side, hand_length_of
from handcore.triangulation import View, triangulate
from handcore.world_hand import WorldHand

# A camera's miss is the median distance from its rays to the triangulated joints.
_MOST_MISS_MM = 12.0
_MOST_KNOWN_MISS_MM = 20.0  # for the last two views of a hand that has been followed: one alone would be worse
_MOST_JOINT_MISS_MM = 20.0
_HALF_CONFIDENCE_MM = 10.0
_SIZES = (0.55, 1.6)  # of a triangulated hand, over the size that the model sees
# Over a recording, a camera is named if its miss is typically this large, and this many times the others'.
_NAMED_MM, _NAMED_TIMES = 7.0, 2.2
_LEAST_MOMENTS, _MOSTLY_UNMATCHED = 3, 4
_FAR_MM = 100  # the miss of a camera that shows no hand where it should


@dataclass(frozen=True, eq=False)
class Fit:
    """A hand, and the views that agree on it. A camera may have given several."""

    joints_mm: np.ndarray
    free_mm: np.ndarray  # the same without steady bones, which are measured on these
    side: Side
    views: Sequence[View]
    misses_mm: dict[str, float]  # of every camera that was asked

    @cached_property
    def cameras(self) -> dict[str, list[View]]:
        return _by_camera(self.views)

    @property
    def is_3d(self) -> bool:
        return len(self.cameras) > 1

    @cached_property
    def confidence(self) -> np.ndarray:
        """For each joint, from 0 to 1: high where many rays pass close. One camera alone earns a tenth."""
        support = 1 / (1 + (self._joint_misses_mm / _HALF_CONFIDENCE_MM) ** 2)
        return support.mean(axis=0) * (1 - 0.9 / len(support) ** 2)

    @property
    def score(self) -> float:
        return float(self.confidence.mean())

    @cached_property
    def _joint_misses_mm(self) -> np.ndarray:
        return np.array([_misses_mm(views, self.joints_mm) for views in self.cameras.values()])

    def distance_mm(self, joints_mm: np.ndarray) -> float:
        return float(np.linalg.norm(self.joints_mm - joints_mm, axis=1).mean())

    def world_hand(self, track_id: int) -> WorldHand:
        errors_px = {
            name: np.linalg.norm(
                views[0].calibration.project(self.joints_mm) - np.mean([view.hand.joints_px for view in views], axis=0),
                axis=1,
            )
            for name, views in self.cameras.items()
        }
        return WorldHand(
            joints_world_mm=self.joints_mm,
            side=self.side,
            score=self.score,
            reprojection_px=np.mean(list(errors_px.values()), axis=0),
            views=np.maximum((self._joint_misses_mm < _MOST_JOINT_MISS_MM).sum(axis=0), 1),
            cameras={name: float(errors.mean()) for name, errors in errors_px.items()},
            confidence=self.confidence,
            track_id=track_id,
        )


def fit_of(
    views: Sequence[View],
    side: Side,
    bones_mm: np.ndarray | None = None,
    asked: Collection[str] = (),
    known: bool = False,
) -> Fit | None:
    """Leaves out the worst camera until the rest agree. None if two do not, or if what they see is no hand's size."""
    cameras = _by_camera(view for view in views if np.isfinite(view.points_mm).all())
    kept = dict(cameras)
    while kept:
        agreeing = [view for own in kept.values() for view in own]
        free_mm = triangulate(agreeing)
        misses = {name: float(np.median(_misses_mm(own, free_mm))) for name, own in cameras.items()}
        if misses[worst := max(kept, key=misses.__getitem__)] > (
            _MOST_KNOWN_MISS_MM if known and len(kept) == 2 else _MOST_MISS_MM
        ):
            kept = {name: own for name, own in kept.items() if name != worst and len(kept) > 2}
            continue
        joints_mm = free_mm if bones_mm is None else triangulate(agreeing, bones_mm)
        size = hand_length_of(free_mm) / np.mean([hand_length_of(view.hand.joints_mm) for view in agreeing])
        in_front = all((view.calibration.to_camera(joints_mm)[:, 2] > 0).all() for view in agreeing)
        if in_front and _SIZES[0] < size < _SIZES[1]:
            return Fit(joints_mm, free_mm, side, agreeing, dict.fromkeys(asked, float(_FAR_MM)) | misses)
        break
    return None


def _by_camera(views: Iterable[View]) -> dict[str, list[View]]:
    cameras: dict[str, list[View]] = {}
    for view in views:
        cameras.setdefault(view.calibration.name, []).append(view)
    return cameras


def _misses_mm(views: Sequence[View], joints_mm: np.ndarray) -> np.ndarray:
    return np.mean([view.misses_mm(joints_mm) for view in views], axis=0)


class Agreement:
    """Each camera's misses over a recording, as a count for each millimetre."""

    def __init__(self) -> None:
        self._counts: dict[str, np.ndarray] = {}
        self._unmatched: Counter[str] = Counter()

    def add(self, fit: Fit) -> None:
        for name, miss_mm in fit.misses_mm.items() if fit.is_3d else ():
            self._of(name)[min(round(miss_mm), _FAR_MM)] += 1

    def add_unmatched(self, names: Collection[str]) -> None:
        """These cameras each see a hand, and no two of them the same one."""
        self._unmatched.update(names if len(names) > 1 else ())

    def merge(self, other: "Agreement") -> None:
        for name, counts in other._counts.items():
            self._of(name)[:] += counts
        self._unmatched += other._unmatched

    def faults(self, names: Sequence[str]) -> list[str]:
        """For each of these cameras that disagrees with the others, a sentence that says so."""
        typical = {
            name: int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
            for name, counts in self._counts.items()
            if counts.sum() >= _LEAST_MOMENTS
        }
        # A room with no hand in it can be mistaken for a while, so these count only if they are nearly all there is.
        for name, count in self._unmatched.items():
            if count >= max(_LEAST_MOMENTS, _MOSTLY_UNMATCHED * self._of(name).sum()):
                typical[name] = _FAR_MM
        faults = {}
        for name in names if typical else ():
            others = np.median([miss for other, miss in typical.items() if other != name] or [0])
            if name not in typical and not self._of(name).any():
                faults[name] = "it never has the hand in view"
            elif (miss := typical.get(name, 0)) == _FAR_MM:
                faults[name] = "it mostly shows no hand where they see one"
            elif miss > min(max(_NAMED_MM, _NAMED_TIMES * others), _MOST_MISS_MM):
                faults[name] = f"its rays typically miss their joints by {miss} mm"
        advice = "Check that it has not moved, and that its name and its start are right"
        return [f"camera {name} disagrees with the others: {fault}. {advice}" for name, fault in faults.items()]

    def _of(self, name: str) -> np.ndarray:
        return self._counts.setdefault(name, np.zeros(_FAR_MM + 1, int))
