"""One stage of training as a worker sees it. It needs no Ray, so it also runs in a single process."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from handdata.batches import Batch
from handdata.protocols import Protocol
from handnets.contract import Network
from handnets.loop.checkpoint import Checkpoints
from handnets.loop.fit import Report, Validate, fit
from handnets.loop.saving import Upload
from handnets.loop.schedule import Schedule
from handnets.part_code import ValidationRows
from handnets.parts import PARTS
from handspan.env.machine import MachineMeter
from handspan.store.reading import RowGroup, read_rows
from handspan.training.stream import BatchStream


@dataclass(frozen=True)
class ValidationSet:
    prefix: str  # of its metrics
    groups: Sequence[RowGroup]
    protocol: Protocol
    objective: str | None  # the score that counts towards choosing the best checkpoint


@dataclass(frozen=True)
class Job:
    part: str
    settings: Any  # of that part's network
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
        upload: Upload | None = None,
    ) -> None:
        network = self.settings.build(fresh=False)
        self.start[0].restore(self.start[1], network)
        validates = self.validation and not (dist.is_initialized() and dist.get_rank())
        meter = MachineMeter(device)  # here, since a cluster's driver is not on a machine that trains
        fit(
            network,
            batches or self.stream.batches,
            lambda made: report(replace(made, metrics=made.metrics | meter.read())),
            self.checkpoints,
            schedule=self.schedule,
            validate=self.validator(network) if validates else None,
            device=device,
            stop=stop,
            upload=upload,
        )

    def validator(self, network: Network) -> Validate:
        """It reads and crops its rows when it is first called, so that the first step need not wait."""

        @cache
        def made() -> Validate:
            sets = [
                ValidationRows(one.prefix, read_rows(one.groups), one.protocol, one.objective)
                for one in self.validation
            ]
            return PARTS[self.part].code.validator(network, sets)

        return lambda model, step: made()(model, step)
