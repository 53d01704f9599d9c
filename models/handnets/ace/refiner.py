"""The recurrent refinement: this frame's coarse estimate, corrected by what the last fine frame showed."""

import torch
from torch import Tensor, nn

from handnets.ace.encoder import ESTIMATE_WIDTHS
from handnets.ace.gate import CUES
from handnets.contract import State

_WIDTH = sum(ESTIMATE_WIDTHS)
_SMALL = 0.2


class Refiner(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = features
        self.cell = nn.LSTMCell(2 * features + CUES + 1, features)
        # Three weights for each part of an estimate, on skipped frames and on fine ones.
        self.to_weights = nn.Linear(features + CUES, 2 * 3 * len(ESTIMATE_WIDTHS))
        self.to_change = nn.Linear(features, _WIDTH)
        for weight in (self.to_weights.weight, self.to_change.weight, self.to_change.bias):
            nn.init.zeros_(weight)
        with torch.no_grad():
            self.to_weights.bias.copy_(torch.tensor([1.0, -1, -1, 3, 0, -2]).repeat_interleave(len(ESTIMATE_WIDTHS)))
        parts = torch.arange(len(ESTIMATE_WIDTHS)).repeat_interleave(torch.tensor(ESTIMATE_WIDTHS))
        self.register_buffer("parts", parts, persistent=False)

    def start(self) -> State:
        """`anchor`, `fine_features`, `held` and `correction` are of the last fine frame, `age` frames ago."""
        widths = dict.fromkeys(["hidden", "cell", "previous", "anchor", "detail"], self.features)
        widths |= dict.fromkeys(["held", "correction", "rough", "estimate"], _WIDTH) | {
            "age": 1,
            "started": 1,
            "anchored": 1,
        }
        return {name: self.to_change.bias.new_zeros(1, width) for name, width in widths.items()}

    def forward(
        self, state: State, coarse: tuple[Tensor, Tensor], fine: tuple[Tensor, Tensor], used: Tensor, cues: Tensor
    ) -> State:
        """`coarse` and `fine` are features and estimates; `fine` counts only where `used` is 1."""
        (features, estimate), (fine_features, fine_pose) = coarse, fine
        news = {"anchor": features, "detail": fine_features, "held": fine_pose, "correction": fine_pose - estimate}
        kept = {name: state[name] + used * (value - state[name]) for name, value in news.items()}
        choice, cues = used.detach(), cues * state["started"]
        anchored = torch.maximum(state["anchored"], choice)
        seen = torch.cat([_SMALL * features, _SMALL * kept["detail"].detach(), cues, choice], dim=1)
        hidden, cell = self.cell(seen, (state["hidden"], state["cell"]))
        weights = self.to_weights(torch.cat([_SMALL * hidden, 3 * cues], dim=1)).sigmoid().unflatten(1, (2, 3, -1))
        chosen = weights[:, 0] + used[..., None] * (weights[:, 1] - weights[:, 0])
        trust, hold, smooth = chosen[..., self.parts].unbind(dim=1)
        moved = kept["held"] - kept["correction"] - estimate
        now = estimate + anchored * trust * (kept["correction"] + hold * moved) + _SMALL * self.to_change(hidden)
        return kept | {
            "hidden": hidden,
            "cell": cell,
            "previous": features,
            "rough": estimate,
            "estimate": now + state["started"] * smooth * (state["estimate"] - now),
            "age": (state["age"] + 1) * (1 - choice),
            "started": torch.ones_like(choice),
            "anchored": anchored,
        }
