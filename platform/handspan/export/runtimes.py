"""The same model on another runtime: ONNX Runtime for a CPU, torch for a GPU."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from handcore.backends import Backend, OnnxBackend
from handcore.cards import backends_of, with_backends
from handcore.errors import InputError
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handspan.registry.models import open_model

if TYPE_CHECKING:
    from handnets.contract import Network


def runs_on_onnx(predictor: Predictor) -> bool:
    return isinstance(predictor.pose.backend, OnnxBackend)


def on_onnx(predictor: Predictor, threads: int = 0) -> Predictor:
    """A model that was stored with no graphs is converted and checked, which takes seconds."""

    def converted(part: str, backend: Backend) -> Backend:
        if isinstance(backend, OnnxBackend):
            return replace(backend, threads=threads)
        from handnets.backend import TorchBackend
        from handnets.packaging.graph import checked_graph

        assert isinstance(backend, TorchBackend)
        return OnnxBackend(checked_graph(part, backend.network)[0], threads)

    return with_backends(predictor, converted)


def for_workers(predictor: Predictor, gpus: bool) -> tuple[Predictor, Callable[[], None] | None]:
    """The model as tasks on a cluster run it, each on one core. If they can use its GPUs, also the call to move it."""
    predictor = replace(predictor, lineage=Lineage())
    if gpus and (networks := _networks(predictor)):
        from handnets.backend import TorchBackend

        return with_backends(predictor, lambda part, _: TorchBackend(networks[part])), partial(_to_gpu, networks)
    return on_onnx(predictor, threads=1) if runs_on_onnx(predictor) else predictor, None


def _networks(predictor: Predictor) -> dict[str, "Network"]:
    """None for what has no torch form: a baseline, or an export from before 0.5.0."""
    from handnets.backend import TorchBackend

    if runs_on_onnx(predictor):
        try:
            return {name: part.network for name, part in open_model(predictor.name).parts.items()}
        except InputError:
            return {}
    return {name: one.network for name, one in backends_of(predictor).items() if isinstance(one, TorchBackend)}


def _to_gpu(networks: Mapping[str, "Network"]) -> None:
    for network in networks.values():
        network.cuda()
