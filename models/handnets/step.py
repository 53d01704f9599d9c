"""One optimisation step on the fast path, alone or as one rank of a process group."""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from handcore.batches import Batch
from handnets.contract import Network
from handnets.optimiser import AdamW
from handnets.patches import use_patches
from handnets.schedule import Schedule


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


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
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimiser = AdamW(weights, weight_decay=schedule.weight_decay)
        self._network: nn.Module = model
        if dist.is_initialized() and dist.get_world_size() > 1:
            self._network = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def __call__(self, arrays: Batch, learning_rate: float) -> dict[str, Tensor]:
        """Takes the step. The values to log stay on the device: reading them would wait for it."""
        # Pixels travel as uint8, and their [H, W, 3] layout is already channels-last.
        batch = {name: self._sent(array) for name, array in arrays.items()}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            output, _ = self._network(batch["crops"].permute(0, 1, 4, 2, 3), {}, batch["follows"])
        losses = self.model.losses(output, batch)
        total = torch.stack(list(losses.terms.values())).sum()
        self.optimiser.zero_grad()
        total.backward()
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate
        self.optimiser.step()
        values = {f"loss/{name}": term.detach() for name, term in (losses.terms | {"total": total}).items()}
        return values | {f"train/{name}": value for name, value in losses.watched.items()}

    def _sent(self, array: np.ndarray) -> Tensor:
        """Through pinned memory, or the copy would make the host wait for the step before."""
        kind = torch.from_numpy(np.empty(0, array.dtype)).dtype
        staged = torch.empty(array.shape, dtype=kind, pin_memory=self.device.type == "cuda")
        staged.numpy()[...] = array
        return staged.to(self.device, non_blocking=True)
