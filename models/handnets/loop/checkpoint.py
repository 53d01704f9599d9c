"""Checkpoints. Each is one safetensors file, replaced whole, so that a kill never leaves half of one."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Protocol

from handcore.errors import InputError
from handcore.records import VERSION_KEY, decode_record

if TYPE_CHECKING:
    import torch

FORMAT_VERSION = 2  # 1 has no averaged weights
LATEST = "latest.safetensors"  # weights, optimiser and the average of the weights
BEST = "best.safetensors"  # the weights that validated best


class Files(Protocol):
    def read(self, name: str, limit: int | None = None) -> bytes | None:
        """A file's bytes, or its first `limit`; None if there is no such file."""

    def write(self, name: str, data: bytes) -> None:
        """Replaces a file atomically."""


@dataclass(frozen=True)
class Progress:
    step: int
    score: float | None = None  # the validation objective; lower is better


@dataclass(frozen=True)
class Checkpoints:
    """A run's checkpoints. Reading progress needs neither torch nor the weights."""

    files: Files

    def progress(self, name: str) -> Progress | None:
        prefix = self.files.read(name, 8)
        if prefix is None:
            return None
        try:
            header = self.files.read(name, 8 + min(int.from_bytes(prefix, "little"), 10**8)) or b""
            metadata = json.loads(header[8:])["__metadata__"]
        except (ValueError, KeyError) as error:
            raise InputError(f"{self.files}/{name} is damaged; restore it or use another run.name") from error
        values = decode_record(metadata, FORMAT_VERSION, f"{self.files}/{name}")
        return Progress(**json.loads(values["progress"]))

    def save(self, name: str, progress: Progress, model: "torch.nn.Module") -> None:
        self.snapshot(name, progress, model)()

    def snapshot(
        self,
        name: str,
        progress: Progress,
        model: "torch.nn.Module",
        optimiser: "torch.optim.Optimizer | None" = None,
        average: "torch.nn.Module | None" = None,
    ) -> Callable[[], None]:
        """Copies the tensors, and gives the call that writes the copies."""
        import safetensors.torch
        import torch

        tensors = {f"model/{key}": value for key, value in model.state_dict().items()}
        if average is not None:
            tensors |= {f"average/{key}": value for key, value in average.state_dict().items()}
        if optimiser is not None:
            for weight_name, weight in model.named_parameters():
                moments = optimiser.state.get(weight, {})
                tensors |= {f"optimiser/{weight_name}/{key}": value for key, value in moments.items()}
        metadata = {VERSION_KEY: str(FORMAT_VERSION), "progress": json.dumps(asdict(progress))}
        layout = torch.contiguous_format
        copies = {key: value.detach().to("cpu", copy=True, memory_format=layout) for key, value in tensors.items()}
        return lambda: self.files.write(name, safetensors.torch.save(copies, metadata))

    def restore(
        self,
        name: str,
        model: "torch.nn.Module",
        optimiser: "torch.optim.Optimizer | None" = None,
        average: "torch.nn.Module | None" = None,
    ) -> None:
        import safetensors.torch
        import torch

        tensors = safetensors.torch.load(self.files.read(name) or b"")
        for prefix, network in (("model/", model), ("average/", average)):
            if network is not None:
                network.load_state_dict({k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)})
        weights = dict(model.named_parameters())
        for path, value in tensors.items():
            if optimiser is not None and path.startswith("optimiser/"):
                _, weight_name, key = path.split("/")
                weight = weights[weight_name]
                # The fused step walks a weight and its moments in memory order, so their layouts must match.
                moment = torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device, copy=True)
                optimiser.state[weight][key] = moment


def plain_tensors(tensors: dict[str, Any]) -> dict[str, "torch.Tensor"]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
