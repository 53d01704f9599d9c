"""One optimisation step on the fast path, alone or as one rank of a process group."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from handdata.batches import Batch
from handnets.contract import Network, TensorBatch
from handnets.layers.im2col_conv import use_patches
from handnets.loop.averaging import Average
from handnets.loop.optimiser import optimiser_for
from handnets.loop.schedule import Schedule


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


class Stepper:
    def __init__(self, model: Network, schedule: Schedule, device: torch.device) -> None:
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device
        model.freeze(schedule.freeze)
        self.bf16 = has_bf16(device) if schedule.precision == "auto" else schedule.precision == "bf16"
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        else:
            use_patches(model)
        self.optimiser, self._schedule = optimiser_for(model, schedule, device), schedule
        self.average = Average(model, schedule.ema) if schedule.ema else None
        self._network: nn.Module = model
        if dist.is_initialized() and dist.get_world_size() > 1:
            self._network = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def __call__(self, arrays: Batch, learning_rate: float) -> dict[str, Tensor]:
        """Takes the step. The values to log stay on the device: reading them would wait for it."""
        batch = {name: self._sent(array) for name, array in arrays.items()}
        self.optimiser.zero_grad()
        count, parts = self._schedule.accumulate, []
        for number in range(count):
            with self._gradient_sync(number == count - 1):
                parts.append(self._backward({name: rows[number::count] for name, rows in batch.items()}))
        values = {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
        if self._schedule.grad_clip:
            values["train/grad_norm"] = nn.utils.clip_grad_norm_(self.model.parameters(), self._schedule.grad_clip)
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate * group["rate"]
        self.optimiser.step()
        self.model.steps_done += 1
        return values

    def _gradient_sync(self, wanted: bool) -> AbstractContextManager[None]:
        if wanted or not isinstance(self._network, nn.parallel.DistributedDataParallel):
            return nullcontext()
        return self._network.no_sync()

    def _backward(self, batch: TensorBatch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            output = self.model.on_batch(self._network, batch)
        losses = self.model.losses(output, batch)
        total = torch.stack(list(losses.terms.values())).sum()
        (total / self._schedule.accumulate).backward()
        values = {f"loss/{name}": term.detach() for name, term in (losses.terms | {"total": total}).items()}
        return values | {f"train/{name}": value for name, value in losses.watched.items()}

    def _sent(self, array: np.ndarray) -> Tensor:
        """Through pinned memory, or the copy would make the host wait for the step before."""
        kind = torch.from_numpy(np.empty(0, array.dtype)).dtype
        staged = torch.empty(array.shape, dtype=kind, pin_memory=self.device.type == "cuda")
        staged.numpy()[...] = array
        return staged.to(self.device, non_blocking=True)
