import pytest

from handcore.errors import InputError
from handspan.config.recipe import Train
from handspan.training.resources import place


@pytest.mark.parametrize(
    ("cpus", "workers", "asked", "given"),
    [
        ([2], 1, None, 1),
        ([2], 2, None, None),
        ([2], 2, 0.5, 0.5),
        ([16], 1, None, 12),
        ([0, 3, 3], 2, 2, 2),
        ([0, 2, 2], 2, 1.5, None),  # one CPU is left, but in halves
        ([1, 2, 2], 2, 2, 2),
        ([2, 2], 1, 3, None),
        ([3, 3], 3, 2, None),
    ],
)
def test_workers_fit_their_nodes_and_leave_a_whole_cpu_for_data(cpus, workers, asked, given):
    train, nodes = Train(workers=workers, cpus_per_worker=asked), [{"CPU": count} for count in cpus]
    if given:
        assert place(train, nodes).cpus == given
    else:
        with pytest.raises(InputError, match="too few CPUs"):
            place(train, nodes)


def test_a_cluster_that_grows_is_judged_by_its_limits():
    head, limits = [{"CPU": 8}], {"CPU": 136, "GPU": 8}
    assert place(Train(workers=8), head, limits).gpu
    with pytest.raises(InputError, match="too few GPUs"):
        place(Train(workers=9), head, limits)
