"""Running a predictor over stored rows, in this process or across Ray Data."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice

from handcore.estimator import Prediction
from handcore.predictor import Predictor
from handdata.protocols import Protocol
from handdata.walk import Walk, crop_requests_of, track_order
from handspan import cluster
from handspan.env.console import progress
from handspan.env.settings import Settings
from handspan.export.runtimes import for_workers
from handspan.store.datasets import Dataset
from handspan.store.reading import RowGroup, by_file, iter_rows, read_rows

_GROUPS_AT_ONCE = 16
# Starting a private Ray takes longer than predicting this many rows.
_FEW_ROWS = 2000


def on_ray(dataset: Dataset, settings: Settings) -> bool:
    return settings.use_ray and (dataset.rows > _FEW_ROWS or bool(settings.ray_address))


def predict_dataset(predictor: Predictor, dataset: Dataset, protocol: Protocol, settings: Settings) -> list[Prediction]:
    """A prediction for every row, in order."""
    groups = dataset.row_groups
    shares = _by_track(groups) if predictor.pose.start else by_file(groups)
    predictions: list[Prediction] = []
    with progress(f"predict {dataset}", dataset.rows) as bar, ExitStack() as stack:
        parts: Iterator[list[Prediction]] = map(partial(_predict_share, predictor, protocol), shares)
        if on_ray(dataset, settings):
            stack.enter_context(cluster.connected(settings))
            cluster.require_shared_storage(settings)
            sent, to_gpu = for_workers(predictor, cluster.uses_gpus(settings.device))
            parts = cluster.ordered_map(partial(_predict_share, sent, protocol), shares, to_gpu=to_gpu)
        for part in parts:
            predictions += part
            bar.update(len(predictions))
    # Back from the order of the shares to that of the dataset.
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
        within_track = track is not None and firsts[at].track == track
        if not shares or (len(shares[-1]) >= _GROUPS_AT_ONCE and not within_track):
            shares.append([])
        shares[-1].append(groups[at])
        track = firsts[at].track
    return shares


def _predict_share(predictor: Predictor, protocol: Protocol, groups: Sequence[RowGroup]) -> list[Prediction]:
    walk = Walk(predictor.pose)
    predictions = []
    for start in range(0, len(groups), _GROUPS_AT_ONCE):
        rows = read_rows(groups[start : start + _GROUPS_AT_ONCE])
        requests = crop_requests_of(rows, predictor.pose.crop, protocol)
        predictions += walk.predictions(requests, [row.sample for row in rows])
    return predictions
