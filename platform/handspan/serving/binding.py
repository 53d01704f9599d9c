"""Keeps a replica's internal gRPC port on its node's own address, which for a private Ray is loopback.

Ray Serve opens that port on every interface, just after the replica's constructor, and has no setting for it.
"""

import ray
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica


def bind_to_node() -> None:
    address = build_address(ray.util.get_node_ip_address(), 0)
    vars(replica)["add_port_to_grpc_server"] = lambda server, _: add_port_to_grpc_server(server, address)
