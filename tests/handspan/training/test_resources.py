import pytest
import yaml

from handcore.errors import InputError
from handspan.cluster.sizes import Capacity
from handspan.config.recipe import Train
from handspan.training.resources import Placement, place
from helpers import ROOT

HEAD = [{"CPU": 8}]


@pytest.mark.parametrize(
    ("cpus", "workers", "asked", "given"),
    [
        ([2], 1, None, (2, 2, 1)),
        ([2], 2, None, (1, 1, 1)),
        ([2], 3, None, None),
        ([2], 4, 0.5, (0.5, 1, 1)),
        ([16], 1, None, (16, 12, 4)),
        ([0, 16, 16], 3, None, (8, 6, 2)),
        ([0, 3, 3], 2, 2, (2, 2, 1)),
        ([2, 2], 1, 3, None),
        ([3, 3], 3, 2, None),
    ],
)
def test_workers_fit_their_nodes_with_their_loaders(cpus, workers, asked, given):
    train, capacity = Train(workers=workers, cpus_per_worker=asked), Capacity([{"CPU": count} for count in cpus])
    if given:
        assert place(train, capacity) == Placement(workers, False, *given)
    else:
        with pytest.raises(InputError, match="too few CPUs"):
            place(train, capacity)


@pytest.fixture
def aws():
    """`ray_cluster.yaml` with no worker up, and its resources filled in as `ray up` does."""
    config = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    sizes = {"2xlarge": {"CPU": 8}, "4xlarge": {"CPU": 16}, "12xlarge": {"CPU": 48}}
    for kind in config["available_node_types"].values():
        family, size = kind["node_config"]["InstanceType"].split(".")
        kind["resources"] = sizes[size] | ({"GPU": 4 if size == "12xlarge" else 1} if family[0] == "g" else {})
    return Capacity.of(HEAD, config)


def test_the_documented_commands_get_gpus_from_zero_workers(aws):
    assert place(Train(), aws) == Placement(1, True, 12, 1, 10)
    assert place(Train(workers=4), aws).gpu
    assert place(Train(device="cpu"), aws) == Placement(1, False, 8, 6, 2)  # which rents nothing
    with pytest.raises(InputError, match="needs 99, and there can be 14"):
        place(Train(workers=99), aws)
    assert aws.without_renting_gpus().slots(cpus=1) == 8 + 4 * 16


def test_node_types_can_be_stated(monkeypatch):
    with pytest.raises(InputError, match=r"there are 0.*HANDSPAN_NODE_TYPES"):
        place(Train(device="gpu"), Capacity.of(HEAD, {}))
    with pytest.raises(InputError, match="does not tell what it can grow to"):
        place(Train(), Capacity.of(HEAD, None))
    assert not place(Train(device="cpu"), Capacity.of(HEAD, None)).gpu
    monkeypatch.setenv("HANDSPAN_NODE_TYPES", "[{cpu: 2, GPU: 4, max_workers: 2}]")
    assert place(Train(workers=8), Capacity.of(HEAD, None)) == Placement(8, True, 0.5, 1, 1)
    for text in ("8", "{GPU: 1}", "[{GPU: 1}]", "[{GPU: one, max_workers: 1}]", "[{GPUs: 1, max_workers: 1}]", "[{"):
        monkeypatch.setenv("HANDSPAN_NODE_TYPES", text)
        with pytest.raises(InputError, match="must list the worker node types"):
            Capacity.of(HEAD, {})
