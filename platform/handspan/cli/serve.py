"""handspan serve"""

from typing import Annotated

import typer

from handspan.cli.output import Model, quiet_stdout


def serve(
    model: Model = "builtin",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs HANDSPAN_TOKEN.")] = "127.0.0.1",
    min_replicas: Annotated[int, typer.Option(min=1)] = 1,
    max_replicas: Annotated[int | None, typer.Option(min=1, help="By default, half the CPUs or all the GPUs.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="For each replica; by default 2, if they fit.")] = None,
    gpus: Annotated[float, typer.Option(min=0, max=1, help="The share of a GPU for each replica.")] = 0,
    queue: Annotated[int, typer.Option(min=1, help="Requests that may wait in each replica; more get 503.")] = 32,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="https://SITE, whose pages may open a stream. It can be repeated.")
    ] = None,
) -> None:
    """Answer HTTP requests until stopped. Given an alias, follow it from version to version."""
    from handspan.env.settings import Settings
    from handspan.serving.run import serve_model

    replicas = {"min_replicas": min_replicas, "max_replicas": max_replicas, "cpus": cpus, "gpus": gpus}
    with quiet_stdout():
        serve_model(host, port, Settings.announced(), model=model, queue=queue, origins=allow_origin or (), **replicas)
