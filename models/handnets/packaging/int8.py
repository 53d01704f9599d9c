"""A graph at a quarter of its size, through ONNX Runtime's quantiser.

Large matrices become int8, and the activations that meet them are scaled anew on each run, which suits a transformer's
outliers. Convolutions are fast only with fixed scales, which are calibrated on pictures. Other weights are stored in
float16 and run in float32.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from handcore.backends import Arrays

_LARGE_MATRIX, _LARGE_KERNEL = 2**16, 2**12  # values; smaller layers cost accuracy and save little
_CONVOLUTIONAL = 0.1  # the share of the weights from which a network's convolutions are worth calibrating
_HALVED = 1024  # values, from which a weight is stored in float16


def quantised(graph: bytes, calibration: Iterable[Arrays]) -> bytes:
    """`calibration` gives the graph's inputs for a few dozen hands."""
    model = onnx.load_from_string(graph)
    del model.graph.value_info[:]  # the quantiser transposes weights, and then trips over their recorded shapes
    sizes = {one.name: int(np.prod(one.dims)) for one in model.graph.initializer}

    def layers(*kinds: str, least: int) -> dict[str, int]:
        weighted = {node.name: sizes.get(node.input[1], 0) for node in model.graph.node if node.op_type in kinds}
        return {name: size for name, size in weighted.items() if size >= least}

    kernels, matrices = layers("Conv", least=_LARGE_KERNEL), layers("MatMul", "Gemm", least=_LARGE_MATRIX)
    with tempfile.TemporaryDirectory() as temporary, _quiet():
        path = Path(temporary, "graph.onnx")
        onnx.save(model, path)
        if sum(kernels.values()) >= _CONVOLUTIONAL * sum(sizes.values()):
            quantization.quantize_static(
                path,
                path,
                _Reader(calibration),
                op_types_to_quantize=["Conv"],
                nodes_to_quantize=list(kernels),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        if matrices:
            # It turns each Gemm into a MatMul with this suffix before it looks at the names.
            names = [*matrices, *(f"{name}_MatMul" for name in matrices)]
            model = onnx.load(path)
            del model.graph.value_info[:]
            quantization.quantize_dynamic(model, path, ["MatMul"], per_channel=True, nodes_to_quantize=names)
        return halved(path.read_bytes())


def halved(graph: bytes) -> bytes:
    """With its weights stored in float16. The runtime casts them back as it loads the graph."""
    model, casts = onnx.load_from_string(graph), []
    scales = {name for node in model.graph.node if "Quantize" in node.op_type for name in node.input}
    for tensor in model.graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or tensor.name in scales or tensor.name.endswith("_scale"):
            continue
        values, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if values.ndim > 1 and values.size >= _HALVED and np.abs(values).max() < np.finfo(np.float16).max:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}_fp16"))
            casts.append(onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    for cast in casts:
        model.graph.node.insert(0, cast)
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs: Iterable[Arrays]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Any:
        return next(self._inputs, None)


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser advises, on the root logger, a preprocessing that the exporter has done."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
