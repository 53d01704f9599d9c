import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed as dist

from handcore.crop import CropSettings
from handcore.errors import RunError
from handdata.batches import Augmentation
from handnets.lifter.settings import LifterLoss, LifterSettings
from handnets.loop.checkpoint import BEST, LATEST, Checkpoints, Progress
from handnets.loop.fit import Report, fit
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.pose.batches import Crops
from handnets.scat.settings import ScatLoss
from handspan.env.location import Location
from handspan.training.stream import BatchStream
from helpers import TINY_VIT, tiny_model

SCHEDULE = Schedule(6, learning_rate=2e-3, log_every=1, validate_every=2, checkpoint_every=2, precision="fp32")


def stream_of(dataset, steps=6, **augment):
    crop = tiny_model().crop
    return BatchStream.of(
        [dataset.row_groups], [1], Crops(crop, Augmentation(**augment)), steps=steps, batch_size=8, seed=0
    )


def checkpoints(folder):
    return Checkpoints(Location(str(folder)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_fast_path_learns(hands, tmp_path, device):
    batch, reports = next(stream_of(hands).batches()), []
    schedule = Schedule(40, learning_rate=5e-3, log_every=5)
    fit(
        tiny_model(),
        lambda _: [batch] * 40,
        reports.append,
        checkpoints(tmp_path),
        schedule=schedule,
        device=torch.device(device),
    )
    assert reports[-1].metrics["train/mpjpe_mm"] < 0.6 * reports[0].metrics["train/mpjpe_mm"]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(hands, tmp_path):
    stream, whole, resumed, steps = stream_of(hands), tiny_model(), tiny_model(), []
    fit(whole, stream.batches, lambda _: None, checkpoints(tmp_path / "whole"), schedule=SCHEDULE)

    def die(report):
        if report.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(tiny_model(), stream.batches, die, checkpoints(tmp_path / "broken"), schedule=SCHEDULE)
    fit(resumed, stream.batches, lambda r: steps.append(r.step), checkpoints(tmp_path / "broken"), schedule=SCHEDULE)
    assert steps == [3, 4, 5, 6]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_best_and_latest_are_kept_apart(hands, tmp_path):
    scores, seen, kept = {2: 5.0, 4: 1.0, 6: 3.0}, {}, checkpoints(tmp_path)

    def validate(model, step):
        seen[step] = model.side.weight.detach().clone()
        return Report(step, score=scores[step])

    fit(tiny_model(), stream_of(hands).batches, lambda _: None, kept, schedule=SCHEDULE, validate=validate)
    assert (kept.progress(BEST), kept.progress(LATEST)) == (Progress(4, 1.0), Progress(6))
    kept.restore(BEST, best := tiny_model())
    assert torch.equal(best.side.weight, seen[4])


def test_a_diverged_run_stops_and_keeps_its_last_sound_checkpoint(hands, tmp_path):
    batches, kept = list(stream_of(hands).batches()), checkpoints(tmp_path)
    batches[3]["joints_mm"][:] = np.nan
    with pytest.raises(RunError, match="diverged by step 4"):
        fit(tiny_model(), lambda _: batches, lambda _: None, kept, schedule=SCHEDULE)
    assert kept.progress(LATEST).step == kept.progress(BEST).step == 2


def test_the_rate_warms_up_and_decays():
    rates = [Schedule(100, learning_rate=1, warmup=0.1).rate(step) for step in range(1, 101)]
    assert rates[:10] == pytest.approx(np.arange(1, 11) / 10)
    assert all(np.diff(rates[9:]) < 0)
    assert 0 < rates[-1] < 0.001


def test_float16_learns_and_skips_a_step_that_overflows(hands):
    batch = next(stream_of(hands).batches())
    stepper = Stepper(tiny_model(), replace(SCHEDULE, precision="fp16", grad_clip=50), torch.device("cpu"))
    before = stepper.model.side.weight.detach().clone()
    stepper(batch | {"joints_mm": batch["joints_mm"] * 1e6}, 5e-3)
    assert torch.equal(stepper.model.side.weight, before)
    errors = [stepper(batch, 5e-3)["train/mpjpe_mm"] for _ in range(24)]
    assert errors[-1] < 0.8 * errors[0]


def test_training_goes_on_while_a_checkpoint_is_written_and_its_errors_are_raised(hands, tmp_path):
    went_on, seen = threading.Event(), {}

    class Slow(Location):
        def write(self, name, data):
            assert went_on.wait(60)
            if (kept.progress(LATEST) or Progress(0)).step == 2:
                raise OSError("no room")
            super().write(name, data)

    def report(made):
        seen[made.step] = model.side.weight.detach().clone()
        if made.step == 3:
            went_on.set()

    model, kept = tiny_model(), Checkpoints(Slow(str(tmp_path)))
    with pytest.raises(OSError, match="no room"):
        fit(model, stream_of(hands).batches, report, kept, schedule=SCHEDULE)
    kept.restore(LATEST, stored := tiny_model())
    assert torch.equal(stored.side.weight, seen[2])


def test_validation_counts_against_the_speed(hands, tmp_path, monkeypatch):
    clock, reports = SimpleNamespace(now=0), []

    def batches(_):
        for batch in stream_of(hands).batches():
            clock.now += 1
            yield batch

    def validate(model, step):
        clock.now += 3
        return Report(step)

    monkeypatch.setattr("handnets.loop.fit.time", SimpleNamespace(perf_counter=lambda: clock.now))
    fit(tiny_model(), batches, reports.append, checkpoints(tmp_path), schedule=SCHEDULE, validate=validate)
    speeds = [(one.metrics["speed/images_per_second"], one.metrics["speed/pause_seconds"]) for one in reports]
    assert speeds == [(8, 0), (2, 3)] * 3


def _gradients(stream, columns):
    """After one step of a network with batch norm, on rows of unknown side."""
    torch.manual_seed(0)
    model = LifterSettings(**TINY_VIT | {"backbone": "test_resnet"}, blind_rate=0, loss=LifterLoss(guessed_side=5))
    model, batch = model.build(fresh=False), next(stream.batches(0, columns))
    batch["valid_side"][:] = False
    guessed = Stepper(model, SCHEDULE, torch.device("cpu"))(batch, 0)["loss/guessed_side"]
    return guessed, {name: weight.grad for name, weight in model.named_parameters()} | dict(model.named_buffers())


def _rank(rank, folder, stream):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    for weight in (10, 0):
        model = tiny_model(loss=ScatLoss(joints_3d=0, joints_2d=0, side=0, pose_length=weight), mask_rate=0)
        mine = partial(stream.batches, columns=stream.columns(rank, 2))
        fit(model, mine, lambda _: None, checkpoints(folder / str(weight)), schedule=replace(SCHEDULE, steps=3))
        weights = dict(model.named_parameters()) | {"average": model.pose_length.average}
        torch.save({name: value.detach() for name, value in weights.items()}, folder / f"{weight}-{rank}.pt")
    torch.save(_gradients(_small(stream), stream.columns(rank, 2)), folder / f"gradients-{rank}.pt")
    dist.destroy_process_group()


def _small(stream):
    return replace(stream, make=Crops(CropSettings(64, 1.5), Augmentation()))


def test_two_ranks_train_as_one_does(hands, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(_rank, (tmp_path, stream_of(hands, steps=3)), nprocs=2)
    guessed, alone = _gradients(_small(stream_of(hands)), None)
    (one, together), (other, _) = (torch.load(tmp_path / f"gradients-{rank}.pt") for rank in range(2))
    assert 0 < guessed.item() == pytest.approx((one + other).item() / 2, rel=1e-3)
    for name, value in alone.items():
        assert (together[name] - value).float().norm() <= 0.01 * value.float().norm() + 1e-3, name

    # Pose length alone, whose gradient needs a second backward pass, moves the weights, and the ranks stay equal.
    first, second, without = (torch.load(tmp_path / name) for name in ("10-0.pt", "10-1.pt", "0-0.pt"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["average"] > 0
    for name, start in tiny_model().named_parameters():
        assert torch.equal(without[name], start)
        if name in ("transformer.blocks.0.qkv.weight", "to_tokens.weight", "backbone.net.conv1.0.weight"):
            assert not torch.equal(first[name], start), name
