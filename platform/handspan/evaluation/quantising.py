"""`export --int8`: quantising a model's pose network, and refusing it if it scores much worse."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from handcore.backends import STATE, Arrays, OnnxBackend
from handcore.cards import POSE
from handcore.errors import InputError, RunError
from handcore.estimator import PoseEstimator
from handcore.lineage import Lineage
from handcore.requests import CropRequest
from handdata.protocols import first_supported, score
from handdata.sample import Row
from handdata.sheets import evenly
from handdata.walk import Walk, crop_requests_of
from handnets.packaging.folder import Part, entries_of
from handnets.packaging.int8 import halved, quantised
from handspan.env.settings import Settings
from handspan.export.folder import Packed
from handspan.readers import synthetic
from handspan.store.datasets import Store
from handspan.store.reading import read_rows, spread
from handspan.store.regions import to_row

_SCORED_ROWS, _CALIBRATION_ROWS = 256, 48
_UNSEEN_SEED = 2**32  # above that of any run's renders
_SPLITS = ("val", "test", "train")


@dataclass(frozen=True)
class Int8:
    """A `Packer`. Parts other than the pose network are small, and are stored in float16."""

    data: str
    rows: Sequence[Row]
    max_loss_percent: float

    @classmethod
    def on(cls, data: str | None, lineage: Lineage, max_loss_percent: float) -> "Int8":
        """Checked on `data`, or else on the model's own validation set if it is at hand, or else on rendered hands."""
        store = Store(Settings.from_environment().storage)
        dataset = store.open(data, _SPLITS) if data else None
        for used in () if dataset else lineage.validation_sets()[:1]:
            with suppress(InputError):
                dataset = store.open(used, _SPLITS)
        if dataset:
            return cls(str(dataset), read_rows(spread(dataset.row_groups, _SCORED_ROWS)), max_loss_percent)
        rows = (to_row(at, item) for at, item in enumerate(synthetic.read(_SCORED_ROWS, _UNSEEN_SEED, clip_share=0)))
        return cls("newly rendered hands", [row for row in rows if isinstance(row, Row)], max_loss_percent)

    def __call__(self, name: str, part: Part, graph: bytes) -> Packed:
        if name != POSE:
            return Packed(halved(graph), "fp16")
        samples = [row.sample for row in self.rows]
        protocol = first_supported(samples, self.data)
        exact = PoseEstimator.described(OnnxBackend(graph), entries_of({name: part})[name])
        requests = crop_requests_of(self.rows, exact.crop, protocol)
        small = quantised(graph, _inputs(exact, requests))
        before, after = (
            score(Walk(estimator).predictions(requests, samples), samples, protocol).numbers[protocol.objective]
            for estimator in (exact, replace(exact, backend=OnnxBackend(small, batches=False)))
        )
        if not after <= before * (1 + self.max_loss_percent / 100):
            raise RunError(
                f"int8 raises {protocol.objective} on {self.data} from {before:.2f} to {after:.2f}, which is over the "
                f"limit of {self.max_loss_percent:g}%. Export without --int8, or raise --max-loss."
            )
        check = {
            "data": self.data,
            "rows": len(samples),
            "objective": protocol.objective,
            "fp32": before,
            "int8": after,
        }
        return Packed(small, "int8", {"int8": check})


def _inputs(estimator: PoseEstimator, requests: Sequence[CropRequest]) -> Iterator[Arrays]:
    state = {STATE + name: row[None] for name, row in estimator.start.items()}
    for at in evenly(_CALIBRATION_ROWS, len(requests)):
        yield {"crops": np.ascontiguousarray(requests[at].pixels[0][None]), **state}
