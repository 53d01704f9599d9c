"""What a cluster has, and what it may grow to. Ray's API tells only the first."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from handcore.errors import InputError

NODE_TYPES_VARIABLE = "HANDSPAN_NODE_TYPES"
_EXAMPLE = "[{CPU: 16, GPU: 1, max_workers: 8}]"
_MOST_NODES = 10_000

Node = Mapping[str, float]  # its resources


@dataclass(frozen=True)
class Capacity:
    living: Sequence[Node]  # the head first
    rentable: Sequence[Node] = ()  # every worker node that an autoscaler may run, whether or not it runs now
    max_workers: int = _MOST_NODES  # of those, at once
    simulated: bool = False  # the nodes are Ray's fake ones, whose GPUs are only declared
    growth_unknown: bool = False

    @classmethod
    def of(cls, living: Sequence[Node], autoscaling: Mapping[str, Any] | None) -> "Capacity":
        """`autoscaling` is the autoscaler's config, empty if there is none, and None if it is out of reach."""
        if text := os.environ.get(NODE_TYPES_VARIABLE, "").strip():
            return cls(living, _stated_nodes(text))
        if autoscaling is None:
            return cls(living, growth_unknown=True)
        most = min(autoscaling.get("max_workers", _MOST_NODES), _MOST_NODES)
        rentable = [
            kind.get("resources") or {}
            for name, kind in autoscaling.get("available_node_types", {}).items()
            if name != autoscaling.get("head_node_type")
            for _ in range(min(kind.get("max_workers", most), most))
        ]
        provider = autoscaling.get("provider", {})
        return cls(living, rentable, most, "fake_multi" in provider.get("module", provider.get("type", "")))

    @property
    def nodes(self) -> list[Node]:
        return [*self.living, *self.rentable]

    def today(self) -> "Capacity":
        return replace(self, rentable=())

    def slots(self, cpus: float = 0, gpus: float = 0) -> int:
        """How many processes of that size fit, each on one node, once the cluster has grown as far as it may."""

        def fit(node: Node) -> int:
            wanted = {"CPU": cpus, "GPU": gpus}
            return min(math.floor(node.get(key, 0) / size + 1e-9) for key, size in wanted.items() if size)

        rented = sorted(map(fit, self.rentable), reverse=True)[: self.max_workers]
        return max(sum(map(fit, self.living)), sum(map(fit, self.living[:1])) + sum(rented))

    def without_renting_gpus(self) -> "Capacity":
        return replace(self, rentable=[node for node in self.rentable if not node.get("GPU")])


def _stated_nodes(text: str) -> list[Node]:
    try:
        kinds = [{key.upper(): float(value) for key, value in kind.items()} for kind in yaml.safe_load(text)]
        if not all(kind.keys() <= {"CPU", "GPU", "MAX_WORKERS"} and min(kind.values()) >= 0 for kind in kinds):
            raise ValueError
        return [node for kind in kinds for node in [kind] * min(int(kind.pop("MAX_WORKERS")), _MOST_NODES)]
    except (yaml.YAMLError, AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise InputError(f"{NODE_TYPES_VARIABLE}={text} must list the worker node types, as {_EXAMPLE}") from None
