"""Running a predictor over stored rows, in this process or across Ray Data."""

import pickle
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.predictor import CropRequest, Prediction, Predictor
from handdata.protocols import Protocol
from handdata.sample import Row
from handnets.packaging.backend import TorchBackend
from handspan import cluster
from handspan.env.console import progress
from handspan.env.settings import Settings
from handspan.evaluation.walk import Walk, track_order
from handspan.store.datasets import Dataset
from handspan.store.reading import RowGroup, by_file, iter_rows, read_rows

_GROUPS_AT_ONCE = 16
# Starting a private Ray takes longer than predicting this many rows.
_FEW_ROWS = 2000


def crop_requests_of(rows: Sequence[Row], settings: CropSettings, protocol: Protocol) -> list[CropRequest]:
    def cut(row: Row, crop: Crop) -> np.ndarray:
        pixels = row.pixels(crop)
        if protocol.occluded:
            _occlude(pixels, settings.size / settings.margin, np.random.default_rng(row.id))
        return pixels

    return [
        CropRequest.around(row.box_px, row.camera, settings, partial(cut, row), row.sample.side, {}) for row in rows
    ]


def _occlude(pixels: np.ndarray, box_px: float, rng: np.random.Generator) -> None:
    """Two plain discs, each 35% of the box across, at random places in it."""
    for _ in range(2):
        centre = (len(pixels) / 2 + rng.uniform(-0.35, 0.35, 2) * box_px).round().astype(int)
        cv2.circle(pixels, centre.tolist(), round(0.175 * box_px), rng.integers(256, size=3).tolist(), -1)


def on_ray(dataset: Dataset, settings: Settings) -> bool:
    return settings.use_ray and (dataset.rows > _FEW_ROWS or bool(settings.ray_address))


def predict_dataset(predictor: Predictor, dataset: Dataset, protocol: Protocol, settings: Settings) -> list[Prediction]:
    """An answer for every row, in order."""
    groups = dataset.row_groups
    shares = _by_track(groups) if predictor.start else by_file(groups)
    here = not on_ray(dataset, settings)
    predictions: list[Prediction] = []
    with progress(f"predict {dataset}", dataset.rows) as bar:
        for part in (
            (_predict_share(predictor, share, protocol) for share in shares)
            if here
            else _distributed(predictor, shares, protocol, settings)
        ):
            predictions += part
            bar.update(len(predictions))
    flat = iter(predictions)
    by_group = {group: list(islice(flat, group.rows)) for share in shares for group in share}
    return [prediction for group in groups for prediction in by_group[group]]


def _by_track(groups: Sequence[RowGroup]) -> list[list[RowGroup]]:
    """Shares of the work that each hold whole tracks, in order, wherever those are stored."""
    samples = (row.sample for row in iter_rows(groups, pictures=False))
    firsts = [min(islice(samples, group.rows), key=lambda sample: sample.frame) for group in groups]
    shares: list[list[RowGroup]] = []
    track = None
    for at in track_order(firsts):
        if not shares or (len(shares[-1]) >= _GROUPS_AT_ONCE and (track is None or firsts[at].track != track)):
            shares.append([])
        shares[-1].append(groups[at])
        track = firsts[at].track
    return shares


def _predict_share(predictor: Predictor, groups: Sequence[RowGroup], protocol: Protocol) -> list[Prediction]:
    walk, predictions = Walk(predictor), []
    for start in range(0, len(groups), _GROUPS_AT_ONCE):
        rows = read_rows(groups[start : start + _GROUPS_AT_ONCE])
        predictions += walk.predictions(crop_requests_of(rows, predictor.crop, protocol), [row.sample for row in rows])
    return predictions


def _distributed(
    predictor: Predictor, shares: list[list[RowGroup]], protocol: Protocol, settings: Settings
) -> Iterator[list[Prediction]]:
    with cluster.connected(settings):
        import ray

        cluster.require_shared_storage(settings)
        gpus = isinstance(predictor.backend, TorchBackend) and ray.available_resources().get("GPU", 0) >= 1
        shared = ray.put((predictor, shares))

        def run(row: dict[str, int]) -> dict[str, bytes]:
            mine, all_shares = ray.get(shared)
            if gpus and isinstance(mine.backend, TorchBackend):
                mine.backend.model.cuda()
            return {"answers": pickle.dumps(_predict_share(mine, all_shares[row["id"]], protocol))}

        parts = ray.data.range(len(shares), override_num_blocks=len(shares)).map(run, num_gpus=0.25 if gpus else 0)
        for batch in parts.iter_batches(batch_size=None):
            yield from map(pickle.loads, batch["answers"])
