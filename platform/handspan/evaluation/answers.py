"""Running a predictor over stored rows, in this process or across Ray Data."""

import pickle
from collections.abc import Iterator, Sequence

from handcore.predictor import Answer, Predictor, Query
from handspan import cluster
from handspan.console import progress
from handspan.settings import Settings
from handspan.store.datasets import Dataset
from handspan.store.reading import RowGroup, by_file, read_rows

_BATCH_ROWS = 32
# Starting a private Ray takes longer than predicting this many rows.
_FEW_ROWS = 2000


def answer_all(predictor: Predictor, queries: Sequence[Query]) -> list[Answer]:
    starts = range(0, len(queries), _BATCH_ROWS)
    return [answer for start in starts for answer in predictor.answer(queries[start : start + _BATCH_ROWS])]


def answer_dataset(predictor: Predictor, dataset: Dataset, settings: Settings) -> list[Answer]:
    """An answer for every row, in order."""
    files = by_file(dataset.row_groups)
    here = dataset.rows <= _FEW_ROWS and not settings.ray_address
    answers: list[Answer] = []
    with progress(f"predict {dataset}", dataset.rows) as bar:
        for part in (_answer_file(predictor, file) for file in files) if here else _on_ray(predictor, files, settings):
            answers += part
            bar.update(len(answers))
    return answers


def _answer_file(predictor: Predictor, groups: Sequence[RowGroup]) -> list[Answer]:
    return answer_all(predictor, [Query.of_row(row, predictor.crop) for row in read_rows(groups)])


def _on_ray(predictor: Predictor, files: list[list[RowGroup]], settings: Settings) -> Iterator[list[Answer]]:
    with cluster.connected(settings):
        import ray

        cluster.require_shared_storage(settings)
        gpus = hasattr(predictor.backend, "model") and ray.available_resources().get("GPU", 0) >= 1
        shared = ray.put((predictor, files))

        def run(row: dict[str, int]) -> dict[str, bytes]:
            mine, all_files = ray.get(shared)
            if gpus:
                mine.backend.model.cuda()
            return {"answers": pickle.dumps(_answer_file(mine, all_files[row["id"]]))}

        parts = ray.data.range(len(files), override_num_blocks=len(files)).map(run, num_gpus=0.25 if gpus else 0)
        for batch in parts.iter_batches(batch_size=None):
            yield from map(pickle.loads, batch["answers"])
