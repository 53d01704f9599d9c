"""The platform's way to Ray."""

from handspan.cluster.connection import (
    cause_of,
    configure_data,
    connected,
    local_cores,
    nodes,
    on_node,
    require_shared_storage,
    this_node,
)
from handspan.cluster.mapping import has_gpus, ordered_map
from handspan.cluster.ray_internals import autoscaling_limits

__all__ = [
    "autoscaling_limits",
    "cause_of",
    "configure_data",
    "connected",
    "has_gpus",
    "local_cores",
    "nodes",
    "on_node",
    "ordered_map",
    "require_shared_storage",
    "this_node",
]
