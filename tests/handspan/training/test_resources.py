import pytest

from handcore.errors import InputError
from handspan.config.recipe import Train
from handspan.training.resources import Placement, place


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


def test_workers_are_placed_with_a_cpu_to_spare():
    assert place(Train(), [{"CPU": 2}]) == Placement(1, False, 1, 2)
    assert place(Train(workers=3), [{"CPU": 0}, {"CPU": 16}, {"CPU": 16}]) == Placement(3, False, 7, 7)
    assert place(Train(workers=2, cpus_per_worker=0.5), [{"CPU": 2}]).cpus == 0.5
    assert place(Train(workers=8), [{"CPU": 2}], limits={"CPU": 66, "GPU": 8}).gpu
    for train, nodes, cause in [
        (Train(workers=2), [{"CPU": 2}], "--num-cpus 3"),
        (Train(), [{"CPU": 1}], "--num-cpus 2"),
        (Train(cpus_per_worker=4), [{"CPU": 3}, {"CPU": 3}], "on one node"),
        (Train(workers=2), [{"CPU": 8, "GPU": 1}], "too few GPUs"),
    ]:
        with pytest.raises(InputError, match=cause):
            place(train, nodes)
