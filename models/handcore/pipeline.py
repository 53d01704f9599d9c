"""One picture to its hands, in three steps that a server can take apart: crop, estimate, choose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from handcore.detector import Detection, Detector, passes_threshold, xyxy_of
from handcore.estimator import PoseEstimator, Prediction
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.requests import CropRequest, checked_image, given_request, request_at, side_in_picture

_BATCH = 16  # hands in one run of the network, so that a crowd takes no more memory


def hands_in(rgb_array: np.ndarray, hints: Hints, pose: PoseEstimator, detector: Detector | None) -> list[Hand]:
    requests = crop_requests(rgb_array, hints, pose, detector)
    batches = (requests[at : at + _BATCH] for at in range(0, len(requests), _BATCH))
    return hands_of([one for batch in batches for one in pose.estimate(batch)], hints, pose)


def crop_requests(
    rgb_array: np.ndarray, hints: Hints, pose: PoseEstimator, detector: Detector | None
) -> list[CropRequest]:
    """Checks one picture and crops each of its hands, so that a bad one fails before it joins a batch."""
    image = checked_image(rgb_array)
    hints.camera_for(image)  # so that wrong intrinsics are refused whether or not a hand is in view
    if hints.box is not None or not detector:
        return [given_request(image, hints, pose.crop)]
    return [detected_request(image, one, hints, pose) for one in detector.find(image)]


def detected_request(image: np.ndarray, detection: Detection, hints: Hints, pose: PoseEstimator) -> CropRequest:
    """For either side, even if one was asked for: the detector's hand may be the other."""
    request = request_at(image, xyxy_of(detection.box_xys), replace(hints, side="unknown"), pose.crop)
    assumed = {key: text for key, text in request.assumed.items() if key != "side" or hints.side == "unknown"}
    return replace(request, score=detection.score, assumed=assumed)


def hands_of(predictions: Sequence[Prediction], hints: Hints, pose: PoseEstimator) -> list[Hand]:
    """From the predictions for one picture's `crop_requests`. The hand in a caller's box is never dropped."""
    kept = predictions if hints.box is not None else accepted(predictions, hints, pose)
    return [one.hand.unmirrored() if hints.mirrored else one.hand for one in kept[: hints.max_hands]]


def accepted(predictions: Sequence[Prediction], hints: Hints, pose: PoseEstimator) -> list[Prediction]:
    """Those that are hands. If a side was asked for, only the one that looks most like it."""
    hands = [one for one in predictions if is_hand(one, pose)]
    if hints.side == "unknown":
        return hands
    of_that_side = [one for one in hands if one.hand.side == side_in_picture(hints)]
    return sorted(of_that_side, key=lambda one: one.side_logit)[-1:]


def is_hand(prediction: Prediction, pose: PoseEstimator) -> bool:
    if prediction.presence is None:
        return passes_threshold(prediction.score, prediction.hand)
    return prediction.presence >= pose.thresholds.presence
