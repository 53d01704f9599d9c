"""Networks as ONNX graphs. A pose model's goes from uint8 crops and `state_NAME` to the arrays of a `Backend`."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from handnets.contract import PoseModel
from handnets.detector.model import DetectorNet
from handnets.packaging.backend import run_on_crops

_ANY = torch.export.Dim.DYNAMIC


class _Graph(nn.Module):
    def __init__(self, model: PoseModel) -> None:
        super().__init__()
        self.model, self.names = model, list(model.start())

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        crops, state = inputs[0], dict(zip(self.names, inputs[1:], strict=True))
        return tuple(run_on_crops(self.model, crops, state).values())


class _DetectorGraph(nn.Module):
    def __init__(self, detector: DetectorNet) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, pictures: Tensor) -> Tensor:
        return self.detector.cells(pictures)


@torch.no_grad()
def onnx_graph(model: PoseModel) -> bytes:
    crops = torch.zeros(2, model.crop.size, model.crop.size, 3, dtype=torch.uint8)  # a batch of 1 would stay fixed
    state = {name: value.repeat(2, 1) for name, value in model.start().items()}
    inputs, shapes = ["crops", *(f"state_{name}" for name in state)], [[{0: _ANY}] * (1 + len(state))]
    return _converted(_Graph(model), [crops, *state.values()], inputs, list(run_on_crops(model, crops, state)), shapes)


@torch.no_grad()
def detector_graph(detector: DetectorNet) -> bytes:
    pictures = torch.zeros(2, 128, 192, 3, dtype=torch.uint8)
    return _converted(_DetectorGraph(detector), pictures, ["pictures"], ["cells"], [{0: _ANY, 1: _ANY, 2: _ANY}])


def _converted(module: nn.Module, example: Any, inputs: list[str], outputs: list[str], shapes: list[Any]) -> bytes:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=shapes,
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
