"""How fast paper-size SCAT trains: its step against plain PyTorch, and the whole pipeline against that step.

The plain step has the same network, losses and batch, in float32 eager PyTorch, in a process of its own. Each run times
both steps before and after a training run through Ray, and every figure is the median over the runs. Where Ray is not
installed, or with --step-only, the pipeline's figures are null.

    python benchmarks/training.py --json [--source mhp FOLDER]
"""

import argparse
import importlib.util
import json
import multiprocessing
import platform
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from handcore.images import encode_png
from handcore.skeleton import tight_box
from handdata.batches import Augmentation, Batch, make_batch
from handdata.rendering.scene import SIZE, Scene
from handdata.sample import Row, Sample
from handnets.contract import PoseModel
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper, precision_for
from handnets.scat.settings import ScatSettings

_HOPPER_TFLOPS = 989  # dense bfloat16, SXM
_DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_PIPELINE = ("pipeline_images_per_second", "pipeline_share", "data_wait_share", "peak_memory_gb")


def rendered_row(number: int) -> Row:
    scene = Scene(number)
    pixels = scene.camera.project(scene.joints_mm())
    labels = {"joints_mm": scene.joints_mm(), "joints_px": pixels, "camera": scene.camera, "side": scene.side}
    sample = Sample(source=str(number), group="benchmark", **labels)
    return Row(number, sample, tight_box(pixels), (SIZE, SIZE), encode_png(scene.render()), np.eye(2, 3))


def fast_step(model: PoseModel, arrays: Batch) -> Callable[[], object]:
    stepper = Stepper(model, Schedule(1), _DEVICE)
    return lambda: stepper(arrays, 5e-4)


def plain_step(model: PoseModel, arrays: Batch) -> Callable[[], object]:
    """With PyTorch's defaults, and the batch as a DataLoader would give it: float32, channels first, pinned."""
    optimiser = torch.optim.AdamW(model.to(_DEVICE).parameters(), 5e-4, weight_decay=0)
    host = {name: torch.from_numpy(array) for name, array in arrays.items()}
    host["crops"] = host["crops"].permute(0, 1, 4, 2, 3).float().contiguous()
    host = {name: tensor.pin_memory() if _DEVICE.type == "cuda" else tensor for name, tensor in host.items()}

    def step() -> None:
        batch = {name: tensor.to(_DEVICE, non_blocking=True) for name, tensor in host.items()}
        optimiser.zero_grad()
        sum(model.losses(model(batch["crops"], {})[0], batch).terms.values()).backward()
        optimiser.step()

    return step


@cache
def warm(kind: Callable, settings: ScatSettings, size: int) -> Callable[[], object]:
    model = settings.build(fresh=False)
    rows = [[rendered_row(number)] for number in range(size)]
    step = kind(model, make_batch(rows, model.crop, Augmentation(), np.random.default_rng(0)))
    for _ in range(2):
        step()
    return step


def images_per_second(kind: Callable, settings: ScatSettings, size: int, steps: int) -> float:
    step = warm(kind, settings, size)
    torch.get_device_module(_DEVICE).synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    torch.get_device_module(_DEVICE).synchronize()
    return size * steps / (time.perf_counter() - start)


def flops_per_image(settings: ScatSettings, size: int) -> float:
    step = warm(plain_step, settings, size)
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops() / size


def main() -> None:
    gpu = _DEVICE.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone", default=ScatSettings.backbone)
    parser.add_argument("--crop-size", type=int, default=ScatSettings.crop_size)
    parser.add_argument("--batch-size", type=int, default=96 if gpu else 16)
    parser.add_argument("--steps", type=int, default=20 if gpu else 1, help="plain ones; the pipeline takes 15 times")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--source", nargs=2, metavar=("FORMAT", "FOLDER"), help="by default, rendered hands")
    parser.add_argument("--peak-tflops", type=float, help="the device's; by default known for the H100 and H200")
    parser.add_argument("--step-only", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    settings, size = ScatSettings(backbone=options.backbone, crop_size=options.crop_size), options.batch_size

    with ExitStack() as stack:
        apart = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        flops, data, runs = apart.submit(flops_per_image, settings, size).result(), None, []
        if importlib.util.find_spec("ray") and not options.step_only:
            import _pipeline

            data = stack.enter_context(_pipeline.ingested(options.source))

        def both() -> tuple[float, float]:
            plain = apart.submit(images_per_second, plain_step, settings, size, options.steps).result()
            return images_per_second(fast_step, settings, size, 3 * options.steps), plain

        after = both()
        for _ in range(options.runs):
            piped = _pipeline.train(data, settings.build(fresh=False), size, 5 * options.steps) if data else {}
            before, after = after, both()
            ours, theirs = np.mean([before, after], axis=0).tolist()
            piped |= {"pipeline_share": piped["pipeline_images_per_second"] / ours} if piped else {}
            runs.append({"images_per_second": ours, "plain_images_per_second": theirs, "step_speedup": ours / theirs})
            runs[-1] |= piped

    medians = {key: round(statistics.median(run[key] for run in runs), 2) for key in runs[0]}
    name = torch.cuda.get_device_name() if gpu else platform.machine()
    peak = options.peak_tflops or (_HOPPER_TFLOPS if "H100" in name or "H200" in name else None)
    result = {
        "device": name,
        "backbone": options.backbone,
        "batch_size": size,
        "precision": precision_for("auto", _DEVICE),
        "gflops_per_image": round(flops / 1e9, 1),
        "share_of_peak_flops": peak and round(medians["images_per_second"] * flops / peak / 1e12, 3),
        "peak_gpu_memory_gb": round(torch.cuda.max_memory_allocated() / 1e9, 2) if gpu else None,
        **dict.fromkeys(_PIPELINE),
        **medians,
        "runs": [{key: round(run[key], 2) for key in ("step_speedup", "pipeline_share") if key in run} for run in runs],
    }
    print(json.dumps(result) if options.json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()
