"""Running a predictor over stored rows, in this process or across Ray Data."""

import pickle
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from handcore.crop import Crop, CropSettings
from handcore.predictor import Answer, Predictor, Query
from handcore.protocols import Protocol
from handcore.sample import Row
from handnets.backend import TorchBackend
from handspan import cluster
from handspan.console import progress
from handspan.settings import Settings
from handspan.store.datasets import Dataset
from handspan.store.reading import RowGroup, by_file, read_rows

_BATCH_ROWS = 32
# Starting a private Ray takes longer than predicting this many rows.
_FEW_ROWS = 2000


def queries_of(rows: Sequence[Row], settings: CropSettings, protocol: Protocol) -> list[Query]:
    queries = []
    for row in rows:
        crop = Crop.around(row.box_px, row.camera, settings)
        pixels = row.pixels(crop)
        if protocol.occluded:
            _occlude(pixels, settings.size / settings.margin, np.random.default_rng(row.id))
        queries.append(Query.of(crop, pixels, row.sample.side, {}))
    return queries


def _occlude(pixels: np.ndarray, box_px: float, rng: np.random.Generator) -> None:
    """Two plain discs, each 35% of the box across, at random places in it."""
    for _ in range(2):
        centre = (len(pixels) / 2 + rng.uniform(-0.35, 0.35, 2) * box_px).round().astype(int)
        cv2.circle(pixels, centre.tolist(), round(0.175 * box_px), rng.integers(256, size=3).tolist(), -1)


def answer_all(predictor: Predictor, queries: Sequence[Query]) -> list[Answer]:
    starts = range(0, len(queries), _BATCH_ROWS)
    return [answer for start in starts for answer in predictor.answer(queries[start : start + _BATCH_ROWS])]


def on_ray(dataset: Dataset, settings: Settings) -> bool:
    return dataset.rows > _FEW_ROWS or bool(settings.ray_address)


def answer_dataset(predictor: Predictor, dataset: Dataset, protocol: Protocol, settings: Settings) -> list[Answer]:
    """An answer for every row, in order."""
    files = by_file(dataset.row_groups)
    here = not on_ray(dataset, settings)
    answers: list[Answer] = []
    with progress(f"predict {dataset}", dataset.rows) as bar:
        for part in (
            (_answer_file(predictor, file, protocol) for file in files)
            if here
            else _distributed(predictor, files, protocol, settings)
        ):
            answers += part
            bar.update(len(answers))
    return answers


def _answer_file(predictor: Predictor, groups: Sequence[RowGroup], protocol: Protocol) -> list[Answer]:
    return answer_all(predictor, queries_of(read_rows(groups), predictor.crop, protocol))


def _distributed(
    predictor: Predictor, files: list[list[RowGroup]], protocol: Protocol, settings: Settings
) -> Iterator[list[Answer]]:
    with cluster.connected(settings):
        import ray

        cluster.require_shared_storage(settings)
        gpus = isinstance(predictor.backend, TorchBackend) and ray.available_resources().get("GPU", 0) >= 1
        shared = ray.put((predictor, files))

        def run(row: dict[str, int]) -> dict[str, bytes]:
            mine, all_files = ray.get(shared)
            if gpus and isinstance(mine.backend, TorchBackend):
                mine.backend.model.cuda()
            return {"answers": pickle.dumps(_answer_file(mine, all_files[row["id"]], protocol))}

        parts = ray.data.range(len(files), override_num_blocks=len(files)).map(run, num_gpus=0.25 if gpus else 0)
        for batch in parts.iter_batches(batch_size=None):
            yield from map(pickle.loads, batch["answers"])
