"""The little that a graph lacks of its network's weights, so that an export can be trained on from.

Conversion renames matrices, transposes them, folds batch norms into them and may round them to int8. All of that
leaves each row of a weight a multiple of a row that the graph stores. The remainder names that tensor and holds the
multiples, and has the small weights whole.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

_SMALL = 4096  # values
_SAME = 0.1  # the relative error below which two tensors are one weight; int8 gives about 0.01
_ROWS_COMPARED = 8


def remainder_path(folder: Path, part: str) -> Path:
    return folder / f"{part}.remainder.safetensors"


def remainder_of(weights: Mapping[str, Tensor], graph: bytes) -> bytes:
    stored, tensors, sources = _large_tensors(graph), {}, {}
    for name, weight in weights.items():
        tensors[name] = weight.detach().cpu().contiguous()
        if weight.numel() < _SMALL or weight.ndim < 2:
            continue
        rows = tensors[name].flatten(1)
        views = {
            (key, transposed): view.flatten(1)
            for key, tensor in stored.items()
            for transposed, view in enumerate([tensor, tensor.T] if tensor.ndim == 2 else [tensor])
            if view.shape == weight.shape
        }
        first = slice(_ROWS_COMPARED)
        if source := min(views, key=lambda key: _fitted(rows[first], views[key][first])[1], default=None):
            multiples, error = _fitted(rows, views[source])
            if error < _SAME:
                tensors[name], sources[name] = multiples, source
    return safetensors.torch.save(tensors, {"sources": json.dumps(sources)})


def restored_weights(graph: bytes, remainder: Path) -> dict[str, Tensor]:
    stored, weights = _large_tensors(graph), safetensors.torch.load_file(remainder)
    with safetensors.safe_open(remainder, "pt") as file:
        sources = json.loads(file.metadata()["sources"])
    for name, (key, transposed) in sources.items():
        view = stored[key].T if transposed else stored[key]
        weights[name] = (weights[name] * view.flatten(1)).reshape(view.shape)
    return weights


def _fitted(rows: Tensor, stored: Tensor) -> tuple[Tensor, float]:
    """The [R, 1] least-squares multiples of `stored` [R, C] that give `rows`, and their relative error."""
    stored = stored.float()
    multiples = (rows * stored).sum(dim=1, keepdim=True) / stored.square().sum(dim=1, keepdim=True).clamp(min=1e-30)
    return multiples, float((multiples * stored - rows).norm() / rows.norm().clamp(min=1e-30))


def _large_tensors(graph: bytes) -> dict[str, Tensor]:
    import onnx

    return {
        one.name: torch.from_numpy(onnx.numpy_helper.to_array(one).copy())
        for one in onnx.load_from_string(graph).graph.initializer
        if np.prod(one.dims) >= _SMALL
    }
