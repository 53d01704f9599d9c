"""One stage of training as a worker sees it. It needs no Ray, so it also runs in a single process."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from handdata.batches import Batch
from handnets.catalog import ModelSettings
from handnets.detector.settings import DetectorSettings
from handnets.loop.checkpoint import Checkpoints
from handnets.loop.fit import Report, Validate, fit
from handnets.loop.schedule import Schedule
from handspan.training.stream import BatchStream
from handspan.training.validation import ValidationSet, Validator


@dataclass(frozen=True)
class Job:
    model: ModelSettings | DetectorSettings
    start: tuple[Checkpoints, str]  # the weights to begin with
    checkpoints: Checkpoints
    schedule: Schedule
    stream: BatchStream
    validation: Sequence[ValidationSet]

    def run(
        self,
        report: Callable[[Report], None],
        device: torch.device,
        batches: Callable[[int], Iterable[Batch]] | None = None,
        stop: Callable[[], bool] | None = None,
    ) -> None:
        model = self.model.build(fresh=False)
        self.start[0].restore(self.start[1], model)
        validates = self.validation and not (dist.is_initialized() and dist.get_rank())
        validator = self.validator(model) if validates else None
        batches = batches or self.stream.batches
        schedule = self.schedule
        fit(model, batches, report, self.checkpoints, schedule=schedule, validate=validator, device=device, stop=stop)

    def validator(self, model: Any) -> Validate:
        return Validator(self.validation, model.crop)
