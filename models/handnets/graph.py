"""A pose model as an ONNX graph, from uint8 crops to the arrays of a `Backend`."""

import logging
import warnings

import torch
from torch import Tensor, nn

from handnets.backend import run_on_crops
from handnets.contract import PoseModel


class _Graph(nn.Module):
    def __init__(self, model: PoseModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        return tuple(run_on_crops(self.model, crops).values())


@torch.no_grad()
def onnx_graph(model: PoseModel) -> bytes:
    crops = torch.zeros(2, model.crop.size, model.crop.size, 3, dtype=torch.uint8)  # a batch of 1 would stay fixed
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            (crops,),
            input_names=["crops"],
            output_names=list(run_on_crops(model, crops)),
            dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return bytes(proto.SerializeToString())
