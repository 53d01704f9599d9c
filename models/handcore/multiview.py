"""Following hands through the moments of a calibrated rig.

A hand starts where two cameras' detections meet in space. From then on every camera is cropped where the triangulated
joints fall in it, so a camera that the detector missed still has its say. The detector only looks for more hands.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from handcore.agreement import Agreement, Fit, fit_of
from handcore.calibration import Calibration
from handcore.crop import Crop
from handcore.detector import centre_distance, xys_of
from handcore.errors import InputError
from handcore.estimator import Prediction
from handcore.hints import MIN_SCORE, Hints
from handcore.pipeline import accepted, detected_request
from handcore.requests import CropRequest, checked_image
from handcore.skeleton import Side, bone_lengths, other_side, tight_box
from handcore.tracker import Networks
from handcore.triangulation import View
from handcore.world_hand import WorldHand

# A crop's roll in degrees, and its scale. The network draws a hand a little small, and each result frames the next
# crop, so tighter ones would shrink it further.
_ONE_CROP, _TWO_CROPS = ((0.0, 1.06),), ((-12.0, 1.0), (12.0, 1.12))
_FEW_CAMERAS = 3  # up to this many, each is cropped twice
_ROUNDS = 3  # of cropping and triangulating
_SETTLED_MM = 18.0  # joints that moved less than this were framed well enough
_SAME_HAND_MM = 40.0
_PRESENCE = 0.5
_KNOWN_SIDE = 0.3  # added to each of its side scores
_SAME_BOX = 0.5  # in hand sizes
_SEARCH_EVERY = 5  # moments
_TRACK_REACH_MM = 400.0
_TRACK_PATIENCE = 30  # moments
_BONES_FROM, _BONES_OVER = 5, 150  # moments


@dataclass(eq=False)
class _Track:
    id: int
    fit: Fit
    seen: int = 0  # the moment
    bones_mm: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=_BONES_OVER))


class RigTracker:
    def __init__(
        self,
        predictor: Networks,
        cameras: Sequence[Calibration],
        *,
        max_hands: int = 2,
        steady_bones: bool = True,
        min_score: float = MIN_SCORE,
    ) -> None:
        """The cameras' translations are in millimetres. `min_score` is for the detections that begin a hand."""
        if predictor.detector is None:
            raise InputError("a rig needs a model that finds hands. Give this one a finder with `handspan attach`")
        self._pose, self._detector = predictor.pose, predictor.detector
        self._cameras, self._most, self._steady_bones = cameras, max_hands, steady_bones
        self._min_score = min_score
        self._pictures: dict[Calibration, np.ndarray] = {}
        self._tracks: list[_Track] = []
        self._moment = self._last_id = 0
        self.agreement = Agreement()
        self.views: list[View] = []  # all that the cameras saw in the last moment, whether or not they agreed

    def update(self, pictures: Sequence[np.ndarray | None]) -> list[WorldHand]:
        """The hands of the next moment, surest first, from an RGB picture for each camera that has one."""
        given = [(one, checked_image(rgb)) for one, rgb in zip(self._cameras, pictures, strict=True) if rgb is not None]
        self._pictures = {one.for_size((rgb.shape[1], rgb.shape[0])): rgb for one, rgb in given}
        self._moment += 1
        self.views = []
        self._tracks = [track for track in self._tracks if self._moment - track.seen <= _TRACK_PATIENCE]
        current = [track for track in self._tracks if track.seen == self._moment - 1]
        fits: list[Fit] = []
        steady = bool(current)
        for track in current:
            fit = self._refined(track.fit, track) if track.fit.is_3d else None
            added = self._add(fit, fits)
            steady = steady and added and fits[-1].distance_mm(track.fit.joints_mm) < _SAME_HAND_MM
        if len(fits) < self._most and (not steady or self._moment % _SEARCH_EVERY == 0):
            self._search(fits)
        fits = sorted(fits, key=lambda fit: -fit.score)[: self._most]
        for fit in fits:
            self.agreement.add(fit)
        return [fit.world_hand(self._track_of(fit).id) for fit in fits]

    def _bones(self, track: _Track | None) -> np.ndarray | None:
        known = track and self._steady_bones and len(track.bones_mm) >= _BONES_FROM
        return np.median(track.bones_mm, axis=0) if track and known else None

    @staticmethod
    def _add(fit: Fit | None, fits: list[Fit]) -> bool:
        """If it is triangulated, and not a hand that is there already."""
        if fit and fit.is_3d and all(fit.distance_mm(other.joints_mm) > _SAME_HAND_MM for other in fits):
            fits.append(fit)
            return True
        return False

    def _refined(self, seed: Fit, track: _Track | None) -> Fit | None:
        """The hand near the seed, from every camera that should see it. A known hand has the benefit of a doubt."""
        fit, joints_mm, side, bones_mm = None, seed.joints_mm, seed.side, self._bones(track)
        known = bool(track and len(track.bones_mm) >= _BONES_FROM)
        for _ in range(_ROUNDS):
            requests = self._requests(joints_mm)
            side, predictions = self._likelier_side([request for _, request in requests], side, known)
            pairs = zip(requests, predictions, strict=True)
            views = [View(camera, one.hand) for (camera, _), one in pairs if shows_hand(one)]
            self.views += views
            fit = fit_of(views, side, bones_mm, {camera.name for camera, _ in requests}, known)
            if not (fit and fit.is_3d) or fit.distance_mm(joints_mm) < _SETTLED_MM:
                break
            joints_mm = fit.joints_mm
        return fit

    def _requests(self, joints_mm: np.ndarray) -> list[tuple[Calibration, CropRequest]]:
        seeing = [camera for camera in self._pictures if camera.sees(joints_mm)]
        requests = []
        for camera in seeing:
            for roll_deg, scale in _TWO_CROPS if len(seeing) <= _FEW_CAMERAS else _ONE_CROP:
                crop = Crop.along(camera.project(joints_mm), camera.camera, self._pose.crop, roll_deg, scale)
                requests.append((camera, CropRequest.of(crop, crop.pixels(self._pictures[camera]), "unknown", {})))
        return requests

    def _likelier_side(self, requests: Sequence[CropRequest], side: Side, known: bool) -> tuple[Side, list[Prediction]]:
        """The cameras vote. The other side is tried only if they doubt this one."""
        tried, votes = {}, {}
        for one in (side, other_side(side)):
            tried[one] = self._pose.estimate([request.as_side(one, {}) for request in requests])
            votes[one] = sum(prediction.hand.side_score - 0.5 for prediction in tried[one])
            votes[one] += _KNOWN_SIDE * len(requests) * (known and one == side)
            if votes[one] >= 0:
                break
        side = max(votes, key=votes.__getitem__)
        return side, tried[side]

    def _search(self, fits: list[Fit]) -> None:
        """Adds the hands that the detector sees: those whose views meet, best first, and then those of one view."""
        views = [view for camera in self._pictures for view in self._detected(camera, fits)]
        self.views += views
        pairs = [(a, b) for a, b in combinations(views, 2) if a.calibration is not b.calibration]
        met = [fit for pair in pairs if (fit := fit_of(pair, pair[0].hand.side)) and fit.is_3d]
        alone = [fit for view in views if (fit := fit_of([view], view.hand.side))]
        for seed in [*sorted(met, key=lambda fit: -fit.score), *alone]:
            if len(fits) < self._most and not any(_explains(fit, view) for fit in fits for view in seed.views):
                refined = self._refined(seed, self._nearest(seed))
                self._add(refined if refined and refined.is_3d else seed, fits)
        triangulated = bool(fits)
        if not triangulated:
            self.agreement.add_unmatched({view.calibration.name for view in views})
        for seed in sorted(alone, key=lambda fit: fit.views[0].error_mm.mean()):
            track = self._nearest(seed)
            # Beside a hand that several cameras see, one that the others deny is more likely a mistake.
            believed = not triangulated or (track and track.bones_mm)
            if believed and not any(fit.side == seed.side or _explains(fit, seed.views[0]) for fit in fits):
                fits.append(fit_of(seed.views, seed.side, self._bones(track)) or seed)

    def _detected(self, camera: Calibration, fits: Sequence[Fit]) -> Iterator[View]:
        rgb, hints = self._pictures[camera], Hints.of(intrinsics=camera, min_score=self._min_score)
        known = [xys_of(tight_box(camera.project(fit.joints_mm))) for fit in fits if camera.sees(fit.joints_mm)]
        found = self._detector.search(rgb, known)[: 2 * self._most]
        predictions = self._pose.estimate(
            [detected_request(rgb, one, hints, self._pose, self._detector) for one in found]
        )
        return (View(camera, one.hand) for one in accepted(predictions, hints))

    def _nearest(self, fit: Fit) -> _Track | None:
        """Of the tracks of its side that have no hand yet in this moment."""
        free = [track for track in self._tracks if track.seen < self._moment and track.fit.side == fit.side]
        track = min(free, key=lambda track: fit.distance_mm(track.fit.joints_mm), default=None)
        return track if track and fit.distance_mm(track.fit.joints_mm) < _TRACK_REACH_MM else None

    def _track_of(self, fit: Fit) -> _Track:
        if (track := self._nearest(fit)) is None:
            self._last_id += 1
            self._tracks.append(track := _Track(self._last_id, fit))
        track.fit, track.seen = fit, self._moment
        if fit.is_3d:
            track.bones_mm.append(bone_lengths(fit.free_mm))
        return track


def shows_hand(prediction: Prediction) -> bool:
    """For a crop where a hand is expected, which needs less proof than one that the detector proposes."""
    return prediction.presence is None or prediction.presence >= _PRESENCE


def _explains(fit: Fit, view: View) -> bool:
    """Whether that detection lies where this hand does."""
    if not view.calibration.sees(fit.joints_mm):
        return False
    boxes = (xys_of(tight_box(px)) for px in (view.calibration.project(fit.joints_mm), view.hand.joints_px))
    return bool(centre_distance(*boxes) < _SAME_BOX)
