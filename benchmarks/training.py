"""How fast paper-size SCAT trains: its step against plain PyTorch, and the whole pipeline against that step.

The plain step has the same network, losses and batch, in float32 eager PyTorch. Where Ray is not installed, or with
--step-only, the pipeline's figures are null.

    python benchmarks/training.py --json [--source mhp FOLDER]
"""

import argparse
import importlib.util
import json
import platform
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from _usage import memory_gb
from handcore.images import encode_png
from handcore.skeleton import tight_box
from handdata.batches import Augmentation, Batch, make_batch
from handdata.rendering.scene import SIZE, Scene
from handdata.sample import Row, Sample
from handnets.contract import PoseModel
from handnets.loop.schedule import Schedule
from handnets.loop.step import Stepper
from handnets.scat.settings import ScatSettings

_HOPPER_TFLOPS = 989  # dense bfloat16, SXM


def rendered_row(number: int) -> Row:
    scene = Scene(number)
    pixels = scene.camera.project(scene.joints_mm())
    labels = {"joints_mm": scene.joints_mm(), "joints_px": pixels, "camera": scene.camera, "side": scene.side}
    sample = Sample(source=str(number), group="benchmark", **labels)
    return Row(number, sample, tight_box(pixels), (SIZE, SIZE), encode_png(scene.render()), np.eye(2, 3))


def plain_step(model: PoseModel, arrays: Batch, device: torch.device) -> Callable[[], object]:
    """With PyTorch's defaults, and the batch as a DataLoader would give it: float32, channels first, pinned."""
    optimiser = torch.optim.AdamW(model.to(device).parameters(), 5e-4, weight_decay=0)
    host = {name: torch.from_numpy(array) for name, array in arrays.items()}
    host["crops"] = host["crops"].permute(0, 1, 4, 2, 3).float().contiguous()
    host = {name: tensor.pin_memory() if device.type == "cuda" else tensor for name, tensor in host.items()}

    def step() -> None:
        batch = {name: tensor.to(device, non_blocking=True) for name, tensor in host.items()}
        optimiser.zero_grad()
        sum(model.losses(model(batch["crops"], {})[0], batch).terms.values()).backward()
        optimiser.step()

    return step


def seconds_per_step(step: Callable[[], object], steps: int, device: torch.device) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def flops_per_image(step: Callable[[], object], images: int) -> float:
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops() / images


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpu = device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone", default=ScatSettings.backbone)
    parser.add_argument("--crop-size", type=int, default=ScatSettings.crop_size)
    parser.add_argument("--batch-size", type=int, default=96 if gpu else 16)
    parser.add_argument(
        "--steps", type=int, default=20 if gpu else 1, help="in each round; the pipeline takes 21 times"
    )
    parser.add_argument("--source", nargs=2, metavar=("FORMAT", "FOLDER"), help="by default, rendered hands")
    parser.add_argument("--peak-tflops", type=float, help="the device's; by default known for the H100 and H200")
    parser.add_argument("--step-only", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    settings, size = ScatSettings(backbone=options.backbone, crop_size=options.crop_size), options.batch_size
    fast, plain = (settings.build(fresh=False) for _ in range(2))
    batch = make_batch([[rendered_row(n)] for n in range(size)], fast.crop, Augmentation(), np.random.default_rng(0))
    stepper = Stepper(fast, Schedule(1), device)
    steps = {"fast": lambda: stepper(batch, 5e-4), "plain": plain_step(plain, batch, device)}
    seconds: dict[str, list[float]] = {name: [] for name in steps}

    def alternate() -> None:
        for name, times in (("fast", 3), ("plain", 1)) * 2:  # about as long for each
            seconds[name].append(seconds_per_step(steps[name], times * options.steps, device))

    seconds_per_step(steps["fast"], 3, device)
    step_gb = torch.cuda.max_memory_allocated() / 1e9 if gpu else None
    flops = flops_per_image(steps["plain"], size)  # which also warms it up
    alternate()
    piped: dict[str, float] = {}
    if importlib.util.find_spec("ray") and not options.step_only:
        from _pipeline import pipeline
        from handspan import cluster

        with pipeline(settings.build(fresh=False), size, options.source) as whole:
            with cluster.connected(whole.settings):
                piped = whole.train(7 * options.steps)
            alternate()
            piped |= whole.against_loader(lambda: cluster.connected(whole.settings))
    else:
        alternate()

    ours, theirs = (size / statistics.median(seconds[name]) for name in steps)
    name = torch.cuda.get_device_name() if gpu else platform.machine()
    peak = options.peak_tflops or (_HOPPER_TFLOPS if "H100" in name or "H200" in name else None)
    result = {
        "device": name,
        "backbone": options.backbone,
        "batch_size": size,
        "bf16": stepper.bf16,
        "images_per_second": round(ours, 1),
        "plain_images_per_second": round(theirs, 1),
        "step_speedup": round(ours / theirs, 2),
        "gflops_per_image": round(flops / 1e9, 1),
        "share_of_peak_flops": peak and round(ours * flops / peak / 1e12, 3),
        "peak_gpu_memory_gb": step_gb and round(step_gb, 2),
        "pipeline_share": round(piped["pipeline_images_per_second"] / ours, 2) if piped else None,
        **dict.fromkeys(["rows_per_second_per_core", "stream_speedup"]),
        "peak_memory_gb": round(memory_gb(), 2),
        **piped,
    }
    print(json.dumps(result) if options.json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()
