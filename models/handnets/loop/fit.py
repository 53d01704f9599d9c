"""The whole training loop. It knows nothing of Ray or MLflow."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from handcore.errors import RunError
from handdata.batches import Batch
from handnets.contract import Network
from handnets.layers.ranks import from_every_rank
from handnets.loop.checkpoint import BEST, LATEST, Checkpoints, Progress
from handnets.loop.saving import Saver, Upload
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper


@dataclass
class Report:
    step: int
    metrics: dict[str, float] = field(default_factory=dict)
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    score: float | None = None  # the validation objective, when this step was validated


Validate = Callable[[Any, int], Report]


def fit(
    model: Network,
    batches: Callable[[int], Iterable[Batch]],
    report: Callable[[Report], None],
    checkpoint: Checkpoints,
    *,
    schedule: Schedule,
    validate: Validate | None = None,
    device: torch.device | None = None,
    stop: Callable[[], bool] | None = None,
    upload: Upload | None = None,
) -> None:
    """Trains from the latest checkpoint, if there is one, to the end of the schedule or until `stop()`.

    `batches(done)` gives this rank's batches after `done` steps. In a process group every rank calls this;
    only rank 0 validates, reports and writes. Checkpoints are written by `upload`, or else by a thread.
    """
    stepper = Stepper(model.train(), schedule, device or torch.device("cpu"))
    rank = dist.get_rank() if dist.is_initialized() else 0
    averaged = stepper.average.model if stepper.average else None
    latest = checkpoint.progress(LATEST)
    if latest:
        checkpoint.restore(LATEST, model, stepper.optimiser, averaged)
    done = model.steps_done = latest.step if latest else 0
    best = checkpoint.progress(BEST)
    stream, meter = iter(batches(done)), _Meter()

    with closing(Saver(upload)) as saver:
        for step in range(done + 1, schedule.steps + 1):
            batch = meter.wait_for(stream)
            # Seeded by the step, so that a resumed run draws what an unbroken one would have.
            torch.manual_seed(int(np.random.SeedSequence([schedule.seed, step, rank]).generate_state(1)[0]))
            model.progress = step / schedule.steps
            meter.add(stepper(batch, schedule.rate(step)))
            if stepper.average:
                stepper.average.update(step)

            validating = step == schedule.steps or step % schedule.validate_every == 0
            saving = validating or step % schedule.checkpoint_every == 0
            if not (saving or step % schedule.log_every == 0 or step == done + 1):
                continue
            metrics = meter.means() | {"train/learning_rate": schedule.rate(step)}
            if not math.isfinite(metrics["loss/total"]) or (saving and not _finite(model)):
                raise RunError(f"training diverged by step {step}; lower train.learning_rate or a loss weight")
            paused, result, writes = time.perf_counter(), Report(step), []
            if validating and rank == 0:
                result = _validated(averaged or model, step, validate)
                # With nothing to validate on, the newest is the best.
                if best is None or best.score is None or result.score is None or result.score < best.score:
                    writes.append(checkpoint.snapshot(BEST, best := Progress(step, result.score), averaged or model))
            result.metrics |= metrics
            if saving:
                if rank == 0:
                    writes.append(checkpoint.snapshot(LATEST, Progress(step), model, stepper.optimiser, averaged))
                saver.start(result.metrics | {"step": step}, writes)
            result.metrics |= meter.speeds(paused)
            meter = _Meter()
            if rank == 0:
                report(result)
            if stop and _on_any_rank(stop(), stepper.device):
                return


def _on_any_rank(mine: bool, device: torch.device) -> bool:
    votes = torch.tensor(float(mine), device=device)
    if dist.is_initialized():
        dist.all_reduce(votes)
    return bool(votes)


def _validated(model: Network, step: int, validate: Validate | None) -> Report:
    result = validate(model.eval(), step) if validate else Report(step)
    model.train()
    if result.score is not None and not math.isfinite(result.score):
        raise RunError(f"the validation score at step {step} is not finite; lower train.learning_rate")
    return result


def _finite(model: Network) -> bool:
    return bool(torch.stack([tensor.isfinite().all() for tensor in model.state_dict().values()]).all())


class _Meter:
    """Means of the logged values, throughput and time spent waiting for data, since it was made."""

    def __init__(self) -> None:
        self._start, self._waited, self._pictures = time.perf_counter(), 0.0, 0
        self._names: list[str] = []
        self._values: list[torch.Tensor] = []

    def wait_for(self, stream: Iterable[Batch]) -> Batch:
        start = time.perf_counter()
        batch = next(iter(stream), None)
        if batch is None:
            raise RuntimeError("the batches ran out before the schedule did")
        self._waited += time.perf_counter() - start
        self._pictures += math.prod(batch["crops"].shape[:-3])
        return batch

    def add(self, values: dict[str, torch.Tensor]) -> None:
        self._names = list(values)
        self._values.append(torch.stack(list(values.values())))

    def means(self) -> dict[str, float]:
        means = from_every_rank(torch.stack(self._values).mean(dim=0, keepdim=True)).mean(dim=0)
        return dict(zip(self._names, means.tolist(), strict=True))

    def speeds(self, paused: float) -> dict[str, float]:
        """`paused` is when training stopped to validate and to copy a checkpoint. That time counts too."""
        now = time.perf_counter()
        elapsed, ranks = now - self._start, dist.get_world_size() if dist.is_initialized() else 1
        return {
            "speed/images_per_second": self._pictures * ranks / elapsed,
            "speed/data_wait_share": self._waited / elapsed,
            "speed/data_wait_seconds_per_step": self._waited / len(self._values),
            "speed/pause_seconds": now - paused,
        }
