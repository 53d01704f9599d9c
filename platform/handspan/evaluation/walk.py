"""Answering labelled rows. A model with a memory walks each track in order, and forgets at every gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from handcore.predictor import CropRequest, Prediction, Predictor
from handdata.sample import Sample

_BATCH_ROWS = 32


def track_order(samples: Sequence[Sample]) -> list[int]:
    """Stills as they come, then each track by frame."""
    return sorted(
        range(len(samples)), key=lambda at: (samples[at].track, samples[at].frame) if samples[at].track else ()
    )


@dataclass
class Walk:
    """A track may go on from one call to the next."""

    predictor: Predictor
    _last: tuple[Sample, Prediction] | None = None

    def predictions(self, requests: Sequence[CropRequest], samples: Sequence[Sample]) -> list[Prediction]:
        """In the order given, without their states."""
        walked = [at for at in track_order(samples) if samples[at].track and self.predictor.start]
        alone = sorted(set(range(len(requests))).difference(walked))
        found: dict[int, Prediction] = {}
        for start in range(0, len(alone), _BATCH_ROWS):
            places = alone[start : start + _BATCH_ROWS]
            found.update(zip(places, self.predictor.predict_crops([requests[at] for at in places]), strict=True))
        for at in walked:
            previous = self._last[1] if self._last and samples[at].continues_track(self._last[0]) else None
            [found[at]] = self.predictor.predict_crops([requests[at].after(previous)])
            self._last = (samples[at], found[at])
        return [replace(found[at], state={}) for at in range(len(requests))]
