"""The platform's way to Ray."""

from handspan.cluster.connection import (
    capacity,
    cause_of,
    configure_data,
    connected,
    local_cores,
    on_node,
    require_shared_storage,
    this_node,
    waiting_for,
)
from handspan.cluster.mapping import ordered_map, uses_gpus

__all__ = [
    "capacity",
    "cause_of",
    "configure_data",
    "connected",
    "local_cores",
    "on_node",
    "ordered_map",
    "require_shared_storage",
    "this_node",
    "uses_gpus",
    "waiting_for",
]
