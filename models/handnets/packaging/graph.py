"""A network as an ONNX graph, from uint8 pictures and `state_NAME` to the outputs of its `infer`."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from handcore.backends import STATE, OnnxBackend
from handcore.errors import InputError, RunError
from handnets.backend import TorchBackend
from handnets.contract import Network
from handnets.parts import PARTS

_ANY = torch.export.Dim.DYNAMIC
_OPSET = 20  # the first in which GELU is one operator


def checked_graph(part: str, network: Network, graph: bytes | None = None) -> tuple[bytes, float]:
    """The network's graph, which is made unless it is given, and the most that it differs from the network."""
    network.eval()  # or the probe would mask tokens and move the batch norms
    code = PARTS[part].code
    facts = code.facts(network)
    expected = code.probe(TorchBackend(network), facts)
    if not np.isfinite(expected).all():
        raise InputError(f"the model is broken: the predictions of its {part} network are not finite")
    graph = graph or onnx_graph(part, network)
    worst = float(np.linalg.norm(code.probe(OnnxBackend(graph), facts) - expected, axis=-1).max())
    if not worst <= code.TOLERANCE:
        raise RunError(f"as ONNX, the {part} network is up to {worst:.3g} from itself; the limit is {code.TOLERANCE}")
    return graph, worst


@torch.no_grad()
def onnx_graph(part: str, network: Network) -> bytes:
    signature = PARTS[part].code.signature(network)
    pictures = torch.zeros(2, *signature.example, 3, dtype=torch.uint8)  # a batch of 1 would stay fixed
    state = {name: value.repeat(2, 1) for name, value in network.start().items()}
    free_axes = dict.fromkeys(range(3 if signature.any_size else 1), _ANY)
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(network).eval(),
            ([pictures, *state.values()],),
            input_names=[signature.name, *(STATE + name for name in state)],
            output_names=list(network.infer(pictures, state)),
            dynamic_shapes=[[free_axes, *[{0: _ANY}] * len(state)]],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    _strip(proto.graph)
    return bytes(proto.SerializeToString())


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.model, self.names = network, list(network.start())

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.model.infer(inputs[0], dict(zip(self.names, inputs[1:], strict=True))).values())


def _strip(graph: Any) -> None:
    """Removes stack traces, which have this machine's paths."""
    for node in graph.node:
        del node.metadata_props[:]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
