"""Hands to be scored, as arrays, whether a model or a file gave them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from handcore.estimator import Prediction
from handcore.hand import Hand
from handcore.skeleton import JOINTS

NO_ANSWER = -1  # as a place among the hands


@dataclass(frozen=True)
class Answers:
    """N hands. What was not given is NaN, or empty text."""

    joints_px: np.ndarray  # [N, 21, 2]
    joints_mm: np.ndarray  # [N, 21, 3] in the camera's axes; from the wrist where `wrist_mm` is given
    wrist_mm: np.ndarray  # [N, 3] in the camera's frame
    side: np.ndarray  # [N]
    track_id: np.ndarray  # [N], as text
    intermediate_mm: dict[str, np.ndarray] = field(default_factory=dict)  # a network's earlier poses
    may_miss: bool = True  # if not, a NaN is a network's failure, whose error is infinite

    @classmethod
    def of_hands(cls, hands: Sequence[Hand]) -> "Answers":
        return cls(
            np.reshape([hand.joints_px for hand in hands], (-1, JOINTS, 2)),
            np.reshape([hand.joints_mm for hand in hands], (-1, JOINTS, 3)),
            np.reshape([hand.wrist_mm for hand in hands], (-1, 3)),
            np.array([hand.side for hand in hands], object),
            np.array(["" if hand.track_id is None else str(hand.track_id) for hand in hands], object),
        )

    @classmethod
    def of(cls, predictions: Sequence[Prediction]) -> "Answers":
        names = predictions[0].intermediate_mm
        early = {name: np.array([one.intermediate_mm[name] for one in predictions]) for name in names}
        return replace(cls.of_hands([one.hand for one in predictions]), intermediate_mm=early, may_miss=False)

    def __len__(self) -> int:
        return len(self.side)

    def at(self, places: np.ndarray) -> "Answers":
        """Those hands, and a blank one for each `NO_ANSWER`."""
        given = places != NO_ANSWER

        def taken(values: np.ndarray, blank: float | str = np.nan) -> np.ndarray:
            out = np.full((len(places), *values.shape[1:]), blank, object if blank == "" else float)
            out[given] = values[places[given]]
            return out

        return Answers(
            *(taken(self.joints_px), taken(self.joints_mm), taken(self.wrist_mm)),
            *(taken(self.side, ""), taken(self.track_id, "")),
            intermediate_mm={name: taken(pose) for name, pose in self.intermediate_mm.items()},
            may_miss=self.may_miss,
        )
