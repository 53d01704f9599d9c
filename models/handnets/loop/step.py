"""One optimisation step on the fast path, alone or as one rank of a process group."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from handdata.batches import Batch
from handnets.contract import Network, TensorBatch
from handnets.layers.im2col_conv import use_patches
from handnets.layers.ranks import several_ranks, share_batch_statistics
from handnets.loop.averaging import Average
from handnets.loop.memory import keep_freed_memory
from handnets.loop.optimiser import optimiser_for
from handnets.loop.schedule import Precision, Schedule

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_FIRST_LOSS_SCALE = 256.0  # losses here are in the hundreds already, and the scale starts anew when a run resumes


def precision_for(wanted: Precision, device: torch.device) -> Precision:
    """`auto` is bfloat16 where the hardware computes in it, since emulating it is slower than float32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16"))) else "fp32"


class Stepper:
    def __init__(self, model: Network, schedule: Schedule, device: torch.device) -> None:
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device
        self._whole_batch = share_batch_statistics(model, device)
        model.freeze(schedule.freeze)
        self.precision = precision_for(schedule.precision, device)
        self._scaler = torch.amp.GradScaler(device.type, _FIRST_LOSS_SCALE, enabled=self.precision == "fp16")
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        else:
            use_patches(model)
            keep_freed_memory()
        self.optimiser, self._schedule = optimiser_for(model, schedule, device), schedule
        self.average = Average(model, schedule.ema) if schedule.ema else None
        self._network: nn.Module = model
        if several_ranks():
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
        self._scaler.unscale_(self.optimiser)
        if self._schedule.grad_clip:
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), self._schedule.grad_clip)
            values["train/grad_norm"] = norm.nan_to_num(0, 0)  # float16 skips a step that overflowed
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate * group["rate"]
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.model.steps_done += 1
        return values

    def _gradient_sync(self, wanted: bool) -> AbstractContextManager[None]:
        if wanted or not isinstance(self._network, nn.parallel.DistributedDataParallel):
            return nullcontext()
        return self._network.no_sync()

    def _backward(self, batch: TensorBatch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, _TYPES[self.precision], self.precision != "fp32"), self._whole_batch:
            output = self.model.on_batch(self._network, batch)
        losses = self.model.losses(output, batch)
        total = torch.stack(list(losses.terms.values())).sum()
        self._scaler.scale(total / self._schedule.accumulate).backward()
        values = {f"loss/{name}": term.detach() for name, term in (losses.terms | {"total": total}).items()}
        return values | {f"train/{name}": value for name, value in losses.watched.items()}

    def _sent(self, array: np.ndarray) -> Tensor:
        """Through pinned memory, or the copy would make the host wait for the step before."""
        kind = torch.from_numpy(np.empty(0, array.dtype)).dtype
        staged = torch.empty(array.shape, dtype=kind, pin_memory=self.device.type == "cuda")
        staged.numpy()[...] = array
        return staged.to(self.device, non_blocking=True)
