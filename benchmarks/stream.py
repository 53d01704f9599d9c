"""Rows a second that the training stream gives a consumer that does nothing, and the memory that it takes.

For each recipe, one core's rate in a plain loop alternates with Ray's rate on every core; `share` is Ray's rate over
the cores times one core's. `every_core` is that loop on all of this machine's cores at once, which shows how far the
hardware itself scales. With RAY_ADDRESS set, each node that has CPUs runs one worker's share, from shared storage.

    python benchmarks/stream.py [--source mhp FOLDER] [--recipes scat ace-stb:gate] [--seconds 8]
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import torch

from _pipeline import Data, ingested
from handcore.cards import POSE
from handdata.batches import Batch
from handdata.sample import Row
from handnets.parts import PARTS
from handspan import cluster
from handspan.cluster import ray_internals
from handspan.config.loading import load_recipe
from handspan.config.recipe import model_settings
from handspan.env.settings import Settings
from handspan.store.datasets import Dataset
from handspan.store.reading import read_rows
from handspan.training.stream import BatchStream

_STEPS = 20_000


def stream_of(name: str, dataset: Dataset) -> BatchStream:
    """With the crops, augmentation and batch of `RECIPE[:STAGE]`."""
    recipe_name, _, stage_name = name.partition(":")
    recipe = load_recipe(recipe_name, {})
    stage, network = recipe.all_stages[stage_name or "train"], model_settings(recipe.model).build(fresh=False)
    make = PARTS[POSE].code.batch_maker(network, stage.data.augment, [False], 0)
    return BatchStream.of([dataset.row_groups], [1], make, steps=_STEPS, batch_size=stage.train.batch_size, seed=0)


def rows_per_second(batches: Iterable[Batch], start_at: float, seconds: float) -> float:
    """From the first batch after `start_at` to the first that is `seconds` later."""
    start, rows = None, 0
    for batch in batches:
        now = time.time()
        if start is None:
            start = now if now >= start_at else None
            continue
        rows += len(batch["crops"])
        if now > start + seconds:
            return rows / (now - start)
    raise RuntimeError("the stream ended too soon")


def one_core(stream: BatchStream, seconds: float) -> float:
    """Reading a window costs the same for each of its rows, however many are then decoded."""
    start = time.perf_counter()
    steps = stream.read(0, 0, stream.columns())
    reading = (time.perf_counter() - start) / (len(steps) * stream.plan.batch_size)
    decoding = 1 / rows_per_second(map(stream.decoded, steps * 100), 0, seconds)
    return 1 / (reading + decoding)


@dataclass
class Originals(torch.utils.data.Dataset):
    """What a plain project does: open the file, crop and augment as Handspan does, and hand over floats."""

    rows: list[Row]
    paths: dict[str, str]
    stream: BatchStream

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        row = self.rows[index % len(self.rows)]
        row = replace(row, region=Path(self.paths[row.sample.source]).read_bytes(), to_region=np.eye(2, 3))
        arrays = self.stream.make([[row] * self.stream.make.frames], np.zeros(1), 0, np.random.default_rng(index))
        tensors = {name: torch.from_numpy(array[0]) for name, array in arrays.items()}
        return tensors | {"crops": tensors["crops"].permute(0, 3, 1, 2).float().contiguous()}


def data_loader(data: Data, stream: BatchStream, cores: int, seconds: float) -> float:
    originals = Originals(read_rows(data.dataset.row_groups, pictures=False), data.paths, stream)
    order = np.random.default_rng(0).permutation(10**6).tolist()
    loader = torch.utils.data.DataLoader(originals, stream.plan.batch_size, sampler=order, num_workers=cores)
    return rows_per_second(loader, time.time() + 2, seconds)


def ray_memory_gb() -> float:
    """Summed PSS, which counts shared pages once."""
    total = 0
    for process in psutil.process_iter(["name", "cmdline"]):
        with suppress(psutil.Error):
            if re.search(r"^ray::|/ray/", " ".join(process.info["cmdline"] or ())):
                total += process.memory_full_info().pss
    return total / 1e9


def on_ray(stream: BatchStream, warm_s: float, seconds: float) -> tuple[float, list[float], int]:
    """The rate, Ray's memory on this machine as the timing starts and ends, and the cores."""
    import ray

    from handspan.training.ray_stream import batches_on_ray

    @ray.remote(num_cpus=0, max_calls=1)
    def consume(share: range, loaders: int, start_at: float) -> float:
        return rows_per_second(batches_on_ray(stream, 0, share, loaders, "benchmark"), start_at, seconds)

    nodes, start_at = [one for one in ray.nodes() if one["Alive"] and one["Resources"].get("CPU")], time.time() + warm_s
    rates = [
        consume.options(label_selector=cluster.on_node(node["NodeID"])).remote(
            stream.columns(rank, len(nodes)), int(node["Resources"]["CPU"]), start_at
        )
        for rank, node in enumerate(nodes)
    ]
    memory = []
    for share in (0, 0.9):
        time.sleep(max(start_at + share * seconds - time.time(), 0))
        memory.append(round(ray_memory_gb(), 2))
    return sum(ray.get(rates)), memory, int(sum(node["Resources"]["CPU"] for node in nodes))


@contextmanager
def lab(nodes: int) -> Iterator[None]:
    """Nodes of one CPU each, on loopback, as the tests start them."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))
    from services import ray_head, ray_node

    ray_internals.keep_on_loopback()
    with ExitStack() as stack:
        homes = [Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))) for _ in range(nodes)]
        client = stack.enter_context(ray_head(homes[0], cpus=1))
        for home in homes[1:]:
            stack.enter_context(ray_node(home, home, 1, client, [f"--address={client['RAY_ADDRESS']}"], {}).up())
        os.environ |= client
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", nargs=2, metavar=("FORMAT", "FOLDER"), help="by default, rendered hands")
    parser.add_argument("--recipes", nargs="+", default=["scat", "general-vit-gpu", "ace-stb:gate"])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--warm", type=float, default=20, help="seconds for Ray to start and to touch its object store")
    parser.add_argument("--nodes", type=int, help="start that many Ray nodes, which share this machine's cores")
    parser.add_argument("--loader", action="store_true", help="also time a DataLoader over the original files")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with ingested(options.source) as data, lab(options.nodes) if options.nodes else nullcontext():
        for name in options.recipes:
            stream = stream_of(name, data.dataset)
            before = one_core(stream, options.seconds / 4)
            with cluster.connected(Settings.from_environment()):
                rate, memory, cores = on_ray(stream, options.warm, options.seconds)
            core, cores = (
                (before + one_core(stream, options.seconds / 4)) / 2,
                cluster.local_cores() if options.nodes else cores,
            )
            with multiprocessing.Pool(cores) as pool:
                every = sum(pool.starmap(one_core, [(stream, options.seconds / 2)] * cores))
            result = {"one_core": round(core, 1), "every_core": round(every, 1), "on_ray": round(rate, 1)}
            if options.loader:
                result["data_loader"] = round(data_loader(data, stream, cores, options.seconds / 2), 1)
            print(json.dumps({"recipe": name, **result, "share": round(rate / (cores * core), 2), "gb": memory}))


if __name__ == "__main__":
    main()
