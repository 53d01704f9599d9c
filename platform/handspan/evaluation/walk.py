"""Answering labelled rows. A model with a memory walks each track in order, and forgets at every gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from handcore.predictor import Answer, Predictor, Query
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
    _last: tuple[Sample, Answer] | None = None

    def answers(self, queries: Sequence[Query], samples: Sequence[Sample]) -> list[Answer]:
        """In the order given, without their states."""
        walked = [at for at in track_order(samples) if samples[at].track and self.predictor.start]
        alone = sorted(set(range(len(queries))).difference(walked))
        found: dict[int, Answer] = {}
        for start in range(0, len(alone), _BATCH_ROWS):
            places = alone[start : start + _BATCH_ROWS]
            found.update(zip(places, self.predictor.answer([queries[at] for at in places]), strict=True))
        for at in walked:
            previous = self._last[1] if self._last and samples[at].follows(self._last[0]) else None
            [found[at]] = self.predictor.answer([queries[at].after(previous)])
            self._last = (samples[at], found[at])
        return [replace(found[at], state={}) for at in range(len(queries))]
