"""What `handspan.load` gives: a model that finds hands in pictures, and makes trackers and streams."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from handcore import images, pipeline
from handcore.depth import DepthPicture, with_depth
from handcore.detector import Detector
from handcore.errors import InputError
from handcore.estimator import FINE_BUDGET, PoseEstimator, Prediction
from handcore.hand import Hand
from handcore.hints import MIN_SCORE, Hints
from handcore.images import Picture, pixels_of
from handcore.lineage import Lineage
from handcore.requests import checked_image, given_request
from handcore.tracker import Tracker


@dataclass(frozen=True)
class Predictor:
    """It keeps no state, so threads may share it."""

    pose: PoseEstimator
    detector: Detector | None = None
    name: str = ""  # the registered version or folder that was loaded
    lineage: Lineage = field(default_factory=Lineage, repr=False)
    decode: Callable[[bytes], np.ndarray] = field(default=images.decode, repr=False)  # a picture file's bytes

    def predict(
        self,
        rgb_array: Picture,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
        mirrored: bool = False,
        max_hands: int | None = None,
        min_score: float = MIN_SCORE,
        depth: Picture = None,
    ) -> list[Hand]:
        """The hands in a picture, surest first. It is an [H, W, 3] uint8 RGB array, a PIL image or a file's path.

        `box` is x1, y1, x2, y2, tight round one hand's joints. Without it the model's detector looks for hands; if it
        has none, one hand must fill the picture. `intrinsics` is fx, fy, cx, cy or a 3x3 matrix. `side` is the person's
        own "left" or "right", and asks for one hand. `hand_length`, in millimetres from the wrist to the tip of the
        straight middle finger, fixes the scale. `mirrored` says that the picture is flipped, as a selfie is.
        `max_hands` keeps only the surest, and `min_score` only those with that `score`; the hand in a `box` is always
        kept. Intrinsics may end with the width and height that they are for. `depth` is an aligned depth picture, in
        16-bit millimetres or floating-point metres, which fixes each hand's distance and size; it needs `intrinsics`.
        """
        hints = Hints.of(box, intrinsics, side, hand_length, mirrored, max_hands, min_score)
        return pipeline.hands_in(pixels_of(rgb_array, self.decode), hints, self.pose, self.detector, depth)

    def tracker(self, **options: Any) -> Tracker:
        """For one video. The options are those of `handcore.tracker.Tracker`."""
        return Tracker(self, **options)

    def stream(self) -> "Stream":
        return Stream(self.pose)

    def with_fine_budget(self, share: float) -> "Predictor":
        """The same model, running its fine encoder on at most about this share of a stream's frames."""
        if FINE_BUDGET not in self.pose.start:
            raise InputError(f"{self.name or 'this model'} does the same work on every frame, so it has no fine budget")
        if not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise InputError(f"the fine budget is a share of the frames, from 0 to 1, not {share!r:.80}")
        start = self.pose.start | {FINE_BUDGET: np.array([share], np.float32)}
        return replace(self, pose=replace(self.pose, start=start))


@dataclass
class Stream:
    """One hand, frame after frame, in boxes that the caller knows. Make one for each hand and each video."""

    pose: PoseEstimator
    last: Prediction | None = None

    def predict(
        self,
        rgb_array: np.ndarray,
        box: Any = None,
        intrinsics: Any = None,
        side: str | None = None,
        hand_length: float | None = None,
        mirrored: bool = False,
        depth: Picture = None,
    ) -> list[Hand]:
        """As `Predictor.predict`, for the next frame."""
        hints = Hints.of(box, intrinsics, side, hand_length, mirrored)
        image = checked_image(rgb_array)
        measured, request = DepthPicture.beside(image, depth, hints), given_request(image, hints, self.pose.crop)
        [self.last] = self.pose.estimate([self.last.followed_by(request) if self.last else request])
        hand = with_depth(self.last.hand, measured, hints)[0] if measured else self.last.hand
        return [hand.unmirrored() if hints.mirrored else hand]
