"""A pose model as an ONNX graph, from uint8 crops and `state_NAME` inputs to the arrays of a `Backend`."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from handnets.backend import run_on_crops
from handnets.contract import PoseModel


class _Graph(nn.Module):
    def __init__(self, model: PoseModel) -> None:
        super().__init__()
        self.model, self.names = model, list(model.start())

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        crops, state = inputs[0], dict(zip(self.names, inputs[1:], strict=True))
        return tuple(run_on_crops(self.model, crops, state).values())


@torch.no_grad()
def onnx_graph(model: PoseModel) -> bytes:
    crops = torch.zeros(2, model.crop.size, model.crop.size, 3, dtype=torch.uint8)  # a batch of 1 would stay fixed
    state = {name: value.repeat(2, 1) for name, value in model.start().items()}
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            ([crops, *state.values()],),
            input_names=["crops", *(f"state_{name}" for name in state)],
            output_names=list(run_on_crops(model, crops, state)),
            dynamic_shapes=[[{0: torch.export.Dim.DYNAMIC}] * (1 + len(state))],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    _strip(proto.graph)
    return bytes(proto.SerializeToString())


def _strip(graph: Any) -> None:
    """Removes stack traces, which have this machine's paths."""
    for node in graph.node:
        del node.metadata_props[:]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip(attribute.g)
