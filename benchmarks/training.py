"""Paper-size SCAT's training step against the same network, losses and batch in float32 eager PyTorch.

The two alternate in one process. It needs no Ray, MLflow or dataset.

    python benchmarks/training.py --json
"""

import argparse
import json
import platform
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from handcore.batches import Augmentation, Batch, make_batch
from handcore.images import encode_png
from handcore.rendering.scene import SIZE, Scene
from handcore.sample import Row, Sample
from handcore.skeleton import tight_box
from handnets.contract import PoseModel
from handnets.scat.settings import ScatSettings
from handnets.schedule import Schedule
from handnets.step import Stepper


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


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone", default=ScatSettings.backbone)
    parser.add_argument("--batch-size", type=int, default=96 if device.type == "cuda" else 16)
    parser.add_argument("--steps", type=int, default=20 if device.type == "cuda" else 1, help="in each of four rounds")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    fast, plain = (ScatSettings(backbone=options.backbone).build(fresh=False) for _ in range(2))
    rows = [rendered_row(number) for number in range(options.batch_size)]
    batch = make_batch([[row] for row in rows], fast.crop, Augmentation(), np.random.default_rng(0))
    stepper = Stepper(fast, Schedule(1), device)
    steps = {"fast": lambda: stepper(batch, 5e-4), "plain": plain_step(plain, batch, device)}
    rounds = [{name: seconds_per_step(step, options.steps, device) for name, step in steps.items()} for _ in range(4)]
    seconds = {name: statistics.median(one[name] for one in rounds[1:]) for name in steps}  # the first warms up
    result = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else platform.machine(),
        "backbone": options.backbone,
        "batch_size": options.batch_size,
        "bf16": stepper.bf16,
        "images_per_second": round(options.batch_size / seconds["fast"], 1),
        "plain_images_per_second": round(options.batch_size / seconds["plain"], 1),
        "step_speedup": round(seconds["plain"] / seconds["fast"], 2),
    }
    print(json.dumps(result) if options.json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()
