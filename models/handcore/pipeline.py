"""One picture to its hands, in three steps that a server can take apart: crop, estimate, choose."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handcore.depth import DepthPicture, with_depth
from handcore.detector import Detection, Detector, xys_of, xyxy_of
from handcore.estimator import PoseEstimator, Prediction
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import Picture
from handcore.odds import logit
from handcore.requests import CropRequest, checked_image, given_request, request_at, side_in_picture
from handcore.skeleton import WRIST, lengths_of, tight_box

_BATCH = 16  # hands in one run of the network, so that a crowd takes no more memory
_SAME_HAND = 0.3  # the mean distance between two poses' joints, in hand sizes, within which they are of one hand
_PART = 0.6  # of a hand's size: anything smaller, in its box or this near its wrist, is taken for a part of it


def hands_in(
    rgb_array: np.ndarray, hints: Hints, pose: PoseEstimator, detector: Detector | None, depth: Picture = None
) -> list[Hand]:
    image = checked_image(rgb_array)
    measured, requests = DepthPicture.beside(image, depth, hints), crop_requests(image, hints, pose, detector)
    batches = (requests[at : at + _BATCH] for at in range(0, len(requests), _BATCH))
    return hands_of([one for batch in batches for one in pose.estimate(batch)], hints, pose, measured)


def crop_requests(
    rgb_array: np.ndarray, hints: Hints, pose: PoseEstimator, detector: Detector | None
) -> list[CropRequest]:
    """Checks one picture and crops each of its hands, so that a bad one fails before it joins a batch."""
    image = checked_image(rgb_array)
    hints.camera_for(image)  # so that wrong intrinsics are refused whether or not a hand is in view
    if hints.box is not None or not detector:
        return [given_request(image, hints, pose.crop)]
    return [detected_request(image, one, hints, pose, detector) for one in detector.search(image)]


def detected_request(
    image: np.ndarray, detection: Detection, hints: Hints, pose: PoseEstimator, detector: Detector
) -> CropRequest:
    """For either side, even if one was asked for: the detector's hand may be the other."""
    request = request_at(image, xyxy_of(detection.box_xys), replace(hints, side="unknown"), pose.crop)
    assumed = {key: text for key, text in request.assumed.items() if key != "side" or hints.side == "unknown"}
    return replace(request, detector_odds=detector.log_odds(detection), assumed=assumed)


def hands_of(
    predictions: Sequence[Prediction], hints: Hints, pose: PoseEstimator, depth: DepthPicture | None = None
) -> list[Hand]:
    """From the predictions for one picture's `crop_requests`. The hand in a caller's box is never dropped."""
    kept = list(predictions) if hints.box is not None else accepted(predictions, hints)
    if len(kept) == 2 and kept[0].hand.side == kept[1].hand.side:
        weaker = int(kept[1].side_odds <= kept[0].side_odds)
        if kept[weaker].mirror and (odds := pose.thresholds.opposite_sides - kept[weaker].side_odds) > 0:
            kept[weaker] = kept[weaker].turned().with_side_odds(odds)
    hands = [with_depth(one.hand, depth, hints)[0] if depth else one.hand for one in kept[: hints.max_hands]]
    return [hand.unmirrored() for hand in hands] if hints.mirrored else hands


def accepted(predictions: Sequence[Prediction], hints: Hints) -> list[Prediction]:
    """One for each hand, surest first. If a side was asked for, only the one that looks most like it."""
    hands: list[Prediction] = []
    for one in sorted(predictions, key=lambda one: -one.hand_odds):
        if passes(one, hints) and not any(same_hand(one, surer) for surer in hands):
            hands.append(one)
    if hints.side == "unknown":
        return hands
    of_that_side = [one for one in hands if one.hand.side == side_in_picture(hints)]
    return sorted(of_that_side, key=lambda one: one.side_odds)[-1:]


def passes(prediction: Prediction, hints: Hints) -> bool:
    return prediction.hand_odds >= logit(hints.min_score)


def same_hand(prediction: Prediction, surer: Prediction) -> bool:
    """Whether it is of the surer one's hand, or of a part of it. Joints tell, since interlaced hands have one box."""
    one, other = prediction.hand.joints_px, surer.hand.joints_px
    size = max(xys_of(tight_box(joints_px))[2] for joints_px in (one, other))
    return is_part(prediction, surer) or bool(lengths_of(one - other).mean() < _SAME_HAND * size)


def is_part(prediction: Prediction, whole: Prediction) -> bool:
    """Whether it is far smaller, and lies on the other's fingers or on its arm, which may point at the camera."""
    (x, y, size), box = xys_of(tight_box(prediction.hand.joints_px)), tight_box(whole.hand.joints_px)
    reach = _PART * xys_of(box)[2]
    inside = box[0] < x < box[2] and box[1] < y < box[3]
    return bool(size < reach and (inside or math.dist((x, y), whole.hand.joints_px[WRIST]) < reach))
