"""A torch network as a backend of the runtime."""

from dataclasses import dataclass

import numpy as np
import torch

from handcore.backends import Arrays
from handnets.contract import Network


@dataclass(frozen=True)
class TorchBackend:
    """Runs a network that is in eval mode, in float32, on the device that it is on."""

    network: Network

    @torch.inference_mode()
    def __call__(self, pictures: np.ndarray, state: Arrays) -> Arrays:
        device = next(self.network.parameters()).device
        given = {name: torch.from_numpy(value).to(device) for name, value in state.items()}
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # so that a GPU scores as a CPU does
            outputs = self.network.infer(torch.from_numpy(pictures).to(device), given)
        return {name: tensor.cpu().numpy() for name, tensor in outputs.items()}
