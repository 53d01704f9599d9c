"""The recurrent refinement: this frame's coarse estimate, corrected by what the last fine frame showed."""

import torch
from torch import Tensor, nn

from handnets.ace.encoder import ESTIMATE_WIDTHS
from handnets.ace.gate import CUES
from handnets.contract import State

_WIDTH = sum(ESTIMATE_WIDTHS)
_SMALL, _CUE_GAIN = 0.2, 3  # scales of inputs and outputs; stored weights depend on them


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
        """These names are those of exported graphs' inputs, so they stay."""
        widths = {
            "hidden": self.features,  # the LSTM's
            "cell": self.features,
            "previous": self.features,  # the last frame's coarse features
            "anchor": self.features,  # the last fine frame's coarse features,
            "detail": self.features,  # its fine features,
            "held": _WIDTH,  # its fine estimate,
            "correction": _WIDTH,  # and that less its coarse one
            "rough": _WIDTH,  # the last frame's coarse estimate,
            "estimate": _WIDTH,  # and its refined one
            "age": 1,  # frames since the last fine one
            "started": 1,  # 1 after any frame
            "anchored": 1,  # 1 after a fine frame
        }
        return {name: self.to_change.bias.new_zeros(1, width) for name, width in widths.items()}

    def forward(
        self, state: State, coarse: tuple[Tensor, Tensor], fine: tuple[Tensor, Tensor], used: Tensor, cues: Tensor
    ) -> State:
        """`coarse` and `fine` are [B, features] and [B, _WIDTH]; `fine` counts only where `used` [B, 1] is 1.

        With three weights from 0 to 1, chosen by an LSTM, and the coarse pose's motion since the last fine frame:
            now      = coarse + trust (correction - hold motion) + a learned change
            estimate = now + smooth (last estimate - now)
        """
        coarse_features, coarse_pose = coarse
        fine_features, fine_pose = fine
        if_fine = {
            "anchor": coarse_features,
            "detail": fine_features,
            "held": fine_pose,
            "correction": fine_pose - coarse_pose,
        }
        last_fine = {name: state[name] + used * (value - state[name]) for name, value in if_fine.items()}
        choice = used.detach()
        anchored = torch.maximum(state["anchored"], choice)

        cues = cues * state["started"]
        seen = torch.cat([_SMALL * coarse_features, _SMALL * last_fine["detail"].detach(), cues, choice], dim=1)
        hidden, cell = self.cell(seen, (state["hidden"], state["cell"]))
        logits = self.to_weights(torch.cat([_SMALL * hidden, _CUE_GAIN * cues], dim=1))
        on_skipped, on_fine = logits.sigmoid().unflatten(1, (2, 3, -1)).unbind(dim=1)  # each [B, 3, parts]
        weights = on_skipped + used[..., None] * (on_fine - on_skipped)
        trust, hold, smooth = weights[..., self.parts].unbind(dim=1)  # each [B, _WIDTH]

        motion = coarse_pose - (last_fine["held"] - last_fine["correction"])
        now = (
            coarse_pose + anchored * trust * (last_fine["correction"] - hold * motion) + _SMALL * self.to_change(hidden)
        )
        return last_fine | {
            "hidden": hidden,
            "cell": cell,
            "previous": coarse_features,
            "rough": coarse_pose,
            "estimate": now + state["started"] * smooth * (state["estimate"] - now),
            "age": (state["age"] + 1) * (1 - choice),
            "started": torch.ones_like(choice),
            "anchored": anchored,
        }
