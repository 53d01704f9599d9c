"""Which rows each batch of a run draws."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from handcore.crop import CropSettings
from handdata.batches import Augmentation
from handnets.pose.batches import Crops
from handspan.training.plan import Plan
from handspan.training.stream import BatchStream


def test_every_batch_has_its_share_of_sources_a_hundred_times_apart():
    plan = Plan(
        [np.full(1000, 16), np.full(10, 16), np.array([3, 1])], [5, 3, 2], batch_size=40, seed=1, window_steps=50
    )
    sources = np.concatenate([plan.window(index)[..., 0] for index in range(5)])
    counts = np.array([np.bincount(batch) for batch in sources])
    np.testing.assert_allclose(counts.mean(axis=0) / 40, [0.5, 0.3, 0.2], atol=0.001)
    assert np.abs(counts - [20, 12, 8]).max() <= 2


def test_a_pass_shows_each_row_once_in_an_order_that_follows_the_seed():
    sizes = np.array([16] * 250 + [7, 9] * 6)  # 4096 rows: two windows
    plan = Plan([sizes], [1], batch_size=32, seed=1, window_steps=64)
    passes = [np.concatenate([plan.window(2 * n), plan.window(2 * n + 1)]).reshape(-1, 3) for n in range(2)]
    for draws in passes:
        assert sorted(map(tuple, draws[:, 1:])) == [(group, row) for group, n in enumerate(sizes) for row in range(n)]
    assert not np.array_equal(*passes)
    assert len(set(plan.window(0)[0, :, 1])) > 28
    assert np.array_equal(plan.window(3), replace(plan).window(3))
    assert not np.array_equal(plan.window(3), replace(plan, seed=2).window(3))


@pytest.mark.parametrize(("batch_size", "frames"), [(16, 1), (96, 1), (768, 1), (2048, 1), (16, 16), (64, 2)])
def test_batches_from_long_videos_are_well_mixed(batch_size, frames):
    """A row group is sixteen neighbouring frames."""
    groups = Plan([np.full(60_000, 16)], [1], batch_size, 0, 128, frames).window(1)[..., 1]
    assert min(len(set(batch)) for batch in groups) == batch_size
    assert np.mean([np.isin(after, before).mean() for before, after in pairwise(groups)]) < 0.14
    assert np.bincount(groups.ravel()).max() == 16 // frames


def test_each_worker_reads_its_own_row_groups():
    groups = Plan([np.full(9000, 16), np.full(900, 13)], [3, 1], 96, 0, 72).window(2)[..., :2] @ (10_000, 1)
    assert sum(len(np.unique(share)) for share in np.split(groups, 8, axis=1)) < 1.25 * len(np.unique(groups))


@pytest.mark.parametrize("frames", [1, 3])
def test_batches_depend_on_neither_the_workers_nor_where_a_run_resumed(hands, frames):
    crops = Crops(CropSettings(32, 1.5), Augmentation(frames=frames, views=2))
    stream = BatchStream.of([hands.row_groups], [1], crops, steps=7, batch_size=6, seed=0)
    stream = replace(stream, plan=replace(stream.plan, window_steps=3))
    shares = [stream.batches(2, stream.columns(rank, 3)) for rank in range(3)]
    for whole, *parts in zip(list(stream.batches())[2:], *shares, strict=True):
        assert whole["crops"].nbytes == 6 * crops.row_bytes
        for key, array in whole.items():
            np.testing.assert_array_equal(np.concatenate([part[key] for part in parts]), array)


def test_large_pictures_shorten_the_window(hands, monkeypatch):
    def steps():
        crops = Crops(CropSettings(32, 1.5), Augmentation())
        return BatchStream.of([hands.row_groups], [1], crops, steps=1, batch_size=96, seed=0).plan.window_steps

    assert steps() == 128
    monkeypatch.setattr("handspan.training.stream.stored_bytes_per_row", lambda groups: 100_000)
    assert steps() == 27
