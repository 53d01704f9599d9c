"""`handspan serve`: check, start the application, and keep it up until stopped."""

import logging
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from handcore.errors import InputError, RunError
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.cluster.sizes import Capacity
from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.serving.bundles import ModelCache
from handspan.serving.guard import TOKEN_VARIABLE, is_loopback, token_digest

_APPLICATION = "handspan"
_REPLICA_CPUS = 2  # a lone request then has two threads


def serve_model(host: str, port: int, settings: Settings, **given: Any) -> None:
    """`given` are the `Options`. `cpus` and `max_replicas` may be None, to follow the cluster's size."""
    if not is_loopback(host) and token_digest() is None:
        raise InputError(
            f"--host {host} is reachable from other machines, so it needs a bearer token: set {TOKEN_VARIABLE} to a "
            "secret, such as the output of `openssl rand -hex 32`"
        )
    if given["max_replicas"] is not None and given["max_replicas"] < given["min_replicas"]:
        raise InputError("--max-replicas must be at least --min-replicas")
    if not settings.ray_address:  # a private Ray counts its GPUs only once it runs
        _room(Capacity([{"CPU": cluster.local_cores()}]), given["cpus"] or 1, 0, given["min_replicas"])
    ray_internals.tune_serve()

    with _bound(host, port) as listener, tempfile.TemporaryDirectory(prefix="handspan-serve-") as folder:
        cache = ModelCache(Path(folder), given["gpus"] > 0)
        name = cache.prepare(given["model"], settings)
        with cluster.connected(settings), ExitStack() as stack:
            import ray
            from ray import serve

            from handspan.serving.app import Options, build
            from handspan.serving.direct import lending

            options = Options.model_validate(given | _sizes(given))
            if serve.status().proxies:
                raise InputError("Ray Serve already runs on this cluster: use a Serve config, or `serve shutdown`")
            alone = not settings.ray_address and options.max_replicas == 1 and hasattr(socket, "send_fds")
            lent = stack.enter_context(lending(listener)) if alone else None
            if not alone:
                listener.close()  # for the proxy
            logging.getLogger("ray.serve").setLevel(logging.ERROR)
            stack.callback(serve.shutdown)
            proxies, http = "Disabled" if alone else "HeadOnly", {"host": host, "port": port}
            serve.start(proxy_location=proxies, http_options=http, logging_config={"enable_access_log": False})
            with suppress(KeyboardInterrupt):  # a replica answers a moment before `run` returns
                try:
                    serve.run(build(options, cache, ray.util.get_node_ip_address(), lent), name=_APPLICATION)
                except RuntimeError as error:
                    raise RunError(f"the server did not start: {error}") from None
                say(f"serving {name} at http://{f'[{host}]' if ':' in host else host}:{port}/")
                while True:
                    time.sleep(1)


def _sizes(given: Mapping[str, Any]) -> dict[str, int]:
    """`cpus` and `max_replicas`: as given, or else as the cluster has room for."""
    nodes = cluster.capacity() if given["gpus"] else cluster.capacity().without_renting_gpus()
    roomy = nodes.slots(_REPLICA_CPUS) >= given["min_replicas"]
    cpus = given["cpus"] or (_REPLICA_CPUS if roomy else 1)
    room = _room(nodes, cpus, given["gpus"], given["min_replicas"])
    return {"cpus": cpus, "max_replicas": given["max_replicas"] or room}


def _bound(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}. Give another --host or --port.") from None


def _room(nodes: Capacity, cpus: int, gpus: float, least: int) -> int:
    """The most replicas to scale to. Ray itself would wait forever for ones that do not fit."""
    fit = nodes.slots(cpus, gpus)
    if fit < least:
        raise InputError(
            f"the cluster has room for {fit:g} replicas of --cpus {cpus} and --gpus {gpus:g}, and --min-replicas is "
            f"{least}. Lower them, or set RAY_ADDRESS to a larger cluster."
        )
    # On CPUs, half is left for the proxy, the clients and other work.
    return int(max(fit if gpus else fit // 2, least))
