"""What an estimator needs to know of a pose network: its crop, its first state and its cost."""

from dataclasses import asdict
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from handcore.estimator import FINE_BUDGET, Cost, PoseEstimator
from handnets.backend import TorchBackend
from handnets.contract import PoseModel


def facts(network: PoseModel) -> dict[str, Any]:
    start = {name: value[0].tolist() for name, value in network.start().items()}
    return {"crop": asdict(network.crop), "start": start, "cost": asdict(counted_cost(network))}


def estimator_of(network: PoseModel) -> PoseEstimator:
    return PoseEstimator.described(TorchBackend(network), facts(network))


@torch.no_grad()
def counted_cost(model: PoseModel) -> Cost:
    """Multiply-adds of the convolutions and matrix products that really run on one crop."""
    crops, start = model.template_mm.new_zeros(1, model.crop.size, model.crop.size, 3).byte(), model.start()
    # The counter's hooks fail on a view of a weight, such as `.expand` gives, unless that weight needs no gradient.
    trained = [weight for weight in model.parameters() if weight.requires_grad]

    def count(budget: float) -> int:
        state = {name: torch.full_like(row, budget) if name == FINE_BUDGET else row for name, row in start.items()}
        with FlopCounterMode(display=False) as counter:
            model.infer(crops, state)
        return counter.get_total_flops() // 2

    try:
        for weight in trained:
            weight.requires_grad_(False)
        whole = count(1)
        return Cost(whole, count(0) if FINE_BUDGET in start else whole)
    finally:
        for weight in trained:
            weight.requires_grad_(True)
