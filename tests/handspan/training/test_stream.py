"""Which rows each batch of a run draws."""

from dataclasses import replace

import numpy as np

from handspan.training.plan import Plan


def test_every_batch_has_its_share_of_sources_a_hundred_times_apart():
    plan = Plan([np.full(1000, 16), np.full(10, 16), np.array([3, 1])], [5, 3, 2], batch_size=40, seed=1)
    sources = np.concatenate([plan.window(index)[..., 0] for index in range(5)])
    counts = np.array([np.bincount(batch) for batch in sources])
    np.testing.assert_allclose(counts.mean(axis=0) / 40, [0.5, 0.3, 0.2], atol=0.001)
    assert np.abs(counts - [20, 12, 8]).max() <= 1


def test_a_pass_shows_each_row_once_in_an_order_that_follows_the_seed():
    sizes = np.array([16] * 250 + [7, 9] * 6)  # 4096 rows: two windows
    plan = Plan([sizes], [1], batch_size=32, seed=1)
    passes = [np.concatenate([plan.window(2 * n), plan.window(2 * n + 1)]).reshape(-1, 3) for n in range(2)]
    for draws in passes:
        assert sorted(map(tuple, draws[:, 1:])) == [(group, row) for group, n in enumerate(sizes) for row in range(n)]
    assert not np.array_equal(*passes)
    assert len(set(plan.window(0)[0, :, 1])) > 20
    assert np.array_equal(plan.window(3), replace(plan).window(3))
    assert not np.array_equal(plan.window(3), replace(plan, seed=2).window(3))
