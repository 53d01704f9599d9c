"""The platform's way to Ray."""

from handspan.cluster.connection import (
    autoscaling_limits,
    configure_data,
    connected,
    local_cores,
    nodes,
    require_shared_storage,
    this_node,
)

__all__ = [
    "autoscaling_limits",
    "configure_data",
    "connected",
    "local_cores",
    "nodes",
    "require_shared_storage",
    "this_node",
]
