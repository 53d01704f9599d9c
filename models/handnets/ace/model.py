"""ACE-Net: a coarse encoder on every frame, and a fine one where a gate asks for it."""

import torch
from torch import Tensor

from handcore.crop import CropSettings
from handcore.estimator import FINE_BUDGET
from handcore.skeleton import JOINTS
from handnets.ace import gate
from handnets.ace.encoder import ESTIMATE_WIDTHS, UNIT_MM, Encoded, Encoder
from handnets.ace.refiner import Refiner
from handnets.ace.settings import AceSettings
from handnets.contract import Losses, Output, PoseModel, State, TensorBatch
from handnets.layers.heatmaps import from_px, heatmap_loss, to_px
from handnets.layers.losses import labelled_mpjpe, mean_distance, side_loss

_HEATMAP_SIGMA_CELLS = 1.0
# Training refines each clip under the gate's choices, and also under fixed ones, so that every budget works after it.
_GATED_PASSES = 4
_FIXED_RATES = (0.0, 0.25, 1.0)


class AceNet(PoseModel):
    settings: AceSettings
    pass_rates: Tensor  # negative where the gate chooses

    def __init__(self, settings: AceSettings) -> None:
        super().__init__(settings, CropSettings(settings.crop_size, settings.crop_margin))
        self.coarse = Encoder(settings.coarse_size, settings.coarse_channels, settings.features)
        self.fine = Encoder(settings.crop_size, settings.fine_channels, settings.features)
        self.gate = gate.Gate(settings.features)
        self.refiner = Refiner(settings.features)
        self.register_buffer("pass_rates", torch.tensor([-1.0] * _GATED_PASSES + [*_FIXED_RATES]), persistent=False)

    def start(self) -> State:
        state, budget = self.refiner.start(), self.settings.fine_budget
        zero = state["age"]
        return state | {
            "credit": zero.clone(),
            "debt": zero.clone(),
            FINE_BUDGET: zero + (-1.0 if budget is None else budget),
        }

    def forward(self, crops: Tensor, state: State, continues_track: Tensor | None = None) -> tuple[Output, State]:
        rows, frames = crops.shape[:2]
        state = state or {name: value.expand(rows, -1) for name, value in self.start().items()}
        coarse = _by_frame(self.coarse(crops.flatten(0, 1)), frames)
        if self.training:
            fine = _by_frame(self.fine(crops.flatten(0, 1)), frames)
            with torch.autocast(crops.device.type, enabled=False):
                return self._learn(coarse, fine, state, continues_track)
        estimates, choices = [], []
        for at in range(frames):
            state = self._carried(state, continues_track, at)
            now = (coarse.features[:, at], coarse.estimate[:, at])
            cues = self.gate.cues(*now, state)
            used, account = gate.decided(self.gate(cues), state)
            fine_now = self._fine_where(used, crops[:, at]).split([self.settings.features, sum(ESTIMATE_WIDTHS)], dim=1)
            state = state | self.refiner(state, now, fine_now, used, cues) | account
            estimates.append(state["estimate"])
            choices.append(used)
        output = self._output(torch.stack(estimates, dim=1))
        output.intermediate_mm["coarse"] = self._output(coarse.estimate).joints_mm
        output.fine = torch.cat(choices, dim=1)
        return output, state

    def losses(self, output: Output, batch: TensorBatch) -> Losses:
        weights, extras, size = self.settings.loss, output.extras, self.crop.size

        def pose(estimate: Tensor) -> Tensor:
            one = self._output(estimate)
            in_2d = mean_distance(one.joints_px, batch["joints_px"], batch["valid_2d"]) * 100 / size
            in_3d = mean_distance(one.joints_mm, batch["joints_mm"], batch["valid_3d"])
            return in_3d + weights.joints_2d * in_2d + weights.side * side_loss(one.side_logit, batch)

        points, encoders = from_px(batch["joints_px"], size), ("coarse", "fine")
        maps = [heatmap_loss(extras[f"{n}_maps"], points, batch["valid_2d"], _HEATMAP_SIGMA_CELLS) for n in encoders]
        # A clip with no 3D labels shows the gate little gain, so it must not be charged the whole price either.
        free = extras["free"] * batch["valid_3d"].any(dim=-1)
        chance = extras["logits"].log_softmax(dim=-1)
        terms = {
            **{name: pose(extras[name]) for name in (*encoders, "gated", "fixed")},
            "heatmaps": weights.heatmaps * (maps[0] + maps[1]),
            "fine_use": weights.fine_use * (extras["used"] * free).mean(),
            "gate_entropy": weights.gate_entropy * ((chance.exp() * chance).sum(dim=-1) * extras["free"]).mean(),
        }
        watched = {f"{n}_mpjpe_mm": labelled_mpjpe(self._output(extras[n]).joints_mm, batch) for n in encoders}
        watched |= {"mpjpe_mm": labelled_mpjpe(output.joints_mm, batch), "fine_share": extras["used"].detach().mean()}
        return Losses(terms, watched | {"temperature": torch.full_like(maps[0].detach(), self._temperature)})

    def joint_maps(self, crops: Tensor) -> Tensor:
        return self.fine(crops[:, 0]).log_maps.exp()

    @property
    def _temperature(self) -> float:
        return gate.temperature(self.progress, self.settings.temperature_epochs)

    def _learn(
        self, coarse: Encoded, fine: Encoded, state: State, continues_track: Tensor | None
    ) -> tuple[Output, State]:
        """All passes side by side, along the rows. The first is the output."""
        rows, frames = coarse.features.shape[:2]
        passes = _GATED_PASSES + len(_FIXED_RATES)
        rates = self.pass_rates.repeat_interleave(rows)[:, None]
        state = {name: value.repeat(passes, 1) for name, value in state.items()}
        continues_track = None if continues_track is None else continues_track.repeat(passes, 1)
        steps = []
        for at in range(frames):
            state = self._carried(state, continues_track, at)
            now, fine_now = (
                (one.features[:, at].repeat(passes, 1), one.estimate[:, at].repeat(passes, 1)) for one in (coarse, fine)
            )
            cues = self.gate.cues(*now, state)
            logits, free = self.gate(cues), state["anchored"]
            fixed = (torch.rand_like(rates) < rates).float()
            used = torch.where(rates < 0, gate.sampled(logits, self._temperature), fixed)
            used = torch.where((free == 0) & (rates != 0), 1.0, used)
            state = state | self.refiner(state, now, fine_now, used, cues)
            steps.append((state["estimate"], logits, used[:, 0], free[:, 0]))
        estimates, *gating = (torch.stack(one, dim=1).unflatten(0, (passes, rows)) for one in zip(*steps, strict=True))
        output = self._output(estimates[0])
        output.fine = gating[1][0]
        output.extras = {
            **{name: one[:_GATED_PASSES] for name, one in zip(("logits", "used", "free"), gating, strict=True)},
            "gated": estimates[:_GATED_PASSES],
            "fixed": estimates[_GATED_PASSES:],
            "coarse": coarse.estimate,
            "coarse_maps": coarse.log_maps,
            "fine": fine.estimate,
            "fine_maps": fine.log_maps,
        }
        return output, {name: value[:rows] for name, value in state.items()}

    def _carried(self, state: State, continues_track: Tensor | None, at: int) -> State:
        """Rows whose picture follows none start again."""
        if continues_track is None or at == 0:
            return state
        return {
            name: value if name == FINE_BUDGET else value * continues_track[:, at, None]
            for name, value in state.items()
        }

    def _fine_where(self, used: Tensor, crops: Tensor) -> Tensor:
        """Features and estimates side by side. The encoder does not run for rows that skip it."""

        def run(pixels: Tensor) -> Tensor:
            return torch.cat(self.fine(pixels)[:2], dim=1)

        def skip(pixels: Tensor) -> Tensor:
            width = self.settings.features + sum(ESTIMATE_WIDTHS)
            return pixels.new_zeros(pixels.shape[0], width, dtype=torch.float32)

        if torch.compiler.is_exporting():  # a graph can branch only for the whole batch
            return torch.cond(used.sum() > 0, run, skip, (crops,))
        [chosen] = used[:, 0].nonzero(as_tuple=True)
        return skip(crops).index_copy(0, chosen, run(crops[chosen])) if len(chosen) else skip(crops)

    def _output(self, estimate: Tensor) -> Output:
        offsets, points, side = estimate.split(ESTIMATE_WIDTHS, dim=-1)
        joints_mm = self.template_mm + UNIT_MM * offsets.unflatten(-1, (JOINTS, 3))
        joints_px = to_px(points.unflatten(-1, (JOINTS, 2)), self.crop.size)
        return Output(joints_mm - joints_mm[..., :1, :], joints_px, side[..., 0])


def _by_frame(encoded: Encoded, frames: int) -> Encoded:
    return Encoded(*(tensor.unflatten(0, (-1, frames)) for tensor in encoded))
