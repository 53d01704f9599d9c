"""Do 95% intervals hold the truth 95% of the time, on simulated errors whose mean is known?"""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import stdtrit

from handdata.sample import Row, Sample
from handspan.evaluation.intervals import Units, interval, students_t

TRIALS = 1000


def units_of(count, **columns):
    def row(at):
        fields = {"source": str(at), "group": "one"} | {name: values[at] for name, values in columns.items()}
        return Row(at, Sample(**fields), np.zeros(4), (1, 1), b"", np.eye(2, 3))

    return Units.of([row(at) for at in range(count)], np.ones(count, bool))


def drifting(rng, count, memory):
    """With unit variance."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=count + 200))[200:]


def coverage(draw, units, truth, **options):
    rng = np.random.default_rng(0)
    low, high = np.transpose([interval(draw(rng)[:, None], units, **options) for _ in range(TRIALS)])
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


def test_independent_pictures_with_a_long_tail():
    covered, width = coverage(lambda rng: rng.lognormal(3, 0.8, 60), units_of(60, group=range(60)), np.exp(3.32))
    assert 0.92 <= covered <= 0.98
    assert width == pytest.approx(2 * 1.96 * np.exp(3.32) * np.sqrt((np.exp(0.64) - 1) / 60), rel=0.15)


@pytest.mark.parametrize("sizes", [[20] * 3, [5, 10, 20, 40, 80], [10] * 30])
def test_groups_that_differ_are_resampled_whole(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def draw(rng):
        return 30 + 5 * rng.normal(size=len(sizes))[groups] + rng.normal(size=len(groups))

    assert 0.92 <= coverage(draw, units_of(len(groups), group=groups), 30)[0] <= 0.99


@pytest.mark.parametrize("memory", [0, 0.8, 0.95])
def test_one_recording_is_resampled_in_blocks_of_time_across_its_cameras(memory):
    frames = np.tile(np.arange(400), 3)  # stored camera by camera
    units = units_of(1200, frame=frames, track=np.repeat(["a", "b", "c"], 400))
    covered, width = coverage(lambda rng: 30 + 5 * drifting(rng, 400, memory)[frames], units, 30)
    assert str(units) == "blocks of time in one group"
    assert 0.91 <= covered <= 0.98
    assert width < 1.7 * 2 * 1.96 * 5 * np.sqrt((1 + memory) / (1 - memory) / 400)


@pytest.mark.parametrize("groups", [["one"] * 1000, range(1000)], ids=["one group", "a group for each frame"])
def test_frames_with_no_times_are_resampled_with_their_neighbours(groups):
    assert 0.91 <= coverage(lambda rng: drifting(rng, 1000, 0.9), units_of(1000, group=groups), 0)[0] <= 0.98


def test_a_share_near_one_is_not_certain():
    units = units_of(50, group=range(50))
    assert coverage(lambda rng: 1.0 * (rng.random(50) < 0.97), units, 0.97, share=True)[0] >= 0.92
    assert interval(np.ones((50, 1)), units, share=True) == pytest.approx((0.929, 1), abs=1e-3)


def test_one_unit_or_an_infinite_error_has_no_interval():
    assert interval(np.array([[1.0], [np.nan]]), units_of(2)) is None
    assert interval(np.array([[1.0], [np.inf]]), units_of(2)) is None


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 7.5, 30, 1e3, 1e6])
def test_students_t_is_scipys(freedom):
    assert students_t(freedom) == pytest.approx(stdtrit(freedom, 0.975), rel=1e-3)
