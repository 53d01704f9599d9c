"""The pose part, as `handnets.part_code.PartCode` describes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handcore.backends import Backend
from handcore.estimator import PoseEstimator, PoseThresholds
from handdata.batches import Augmentation
from handdata.probe import probe_pose
from handnets.contract import PoseModel
from handnets.part_code import Signature
from handnets.pose.batches import Crops
from handnets.pose.facts import facts
from handnets.pose.validation import Validator

__all__ = ["THRESHOLDS", "TOLERANCE", "batch_maker", "facts", "probe", "signature", "validator"]

THRESHOLDS = PoseThresholds()
TOLERANCE = 0.1  # millimetres
_NO_HAND, _FIRST_LOOK = 0.06, 0.2  # shares of the rows

validator = Validator


def batch_maker(network: PoseModel, augmentation: Augmentation, rendered: Sequence[bool], seed: int) -> Crops:
    """A network with presence would unlearn it, and its first look, in a run that has no crops for them."""
    if network.gives_presence:
        no_hand, first_look = augmentation.no_hand or _NO_HAND, augmentation.first_look or _FIRST_LOOK
        augmentation = replace(augmentation, no_hand=no_hand, first_look=first_look if network.crop.upright else 0)
    return Crops(network.crop, augmentation)


def signature(network: PoseModel) -> Signature:
    return Signature("crops", (network.crop.size, network.crop.size))


def probe(backend: Backend, facts: Mapping[str, Any]) -> np.ndarray:
    return probe_pose(PoseEstimator.described(backend, facts))
