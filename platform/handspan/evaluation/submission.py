"""Files for the FreiHAND and HO-3D scoring servers: a zip of pred.json, which is [joints, meshes]."""

import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handcore.errors import InputError
from handcore.estimator import Prediction
from handcore.skeleton import WRIST, known
from handdata.sample import Sample
from handspan.readers import ho3d
from handspan.store.datasets import Dataset

_MESH_VERTICES = 778


@dataclass(frozen=True)
class Benchmark:
    to_native: Callable[[np.ndarray], np.ndarray]
    sizes: tuple[int, ...]  # of its official evaluation sets
    supplies_wrist: bool  # its evaluation set gives each wrist, and entries place their hand there


BENCHMARKS = {
    "freihand": Benchmark(lambda joints_mm: joints_mm / 1000, (3960,), supplies_wrist=False),
    "ho3d": Benchmark(ho3d.to_native, (11_524, 20_137), supplies_wrist=True),
}


def benchmark_for(dataset: Dataset, samples: Sequence[Sample]) -> Benchmark:
    """Refuses data whose rows the server would pair with the wrong labels."""
    kind = dataset.manifest.origin.format
    if kind not in BENCHMARKS:
        raise InputError(f"{dataset} was ingested as {kind}; submissions exist for {' and '.join(BENCHMARKS)}")
    positions = sorted(sample.position or 0 for sample in samples)
    if positions != list(range(len(samples))):
        first = next(at for at, position in enumerate(positions) if at != position)
        raise InputError(
            f"{dataset} is not the publisher's list in order: entry {first} is missing or repeated. "
            "Ingest the whole evaluation set, without --split."
        )
    return BENCHMARKS[kind]


def write_submission(
    path: Path, benchmark: Benchmark, predictions: Sequence[Prediction], samples: Sequence[Sample]
) -> None:
    """The servers insist on a MANO mesh. Handspan has none, so every vertex is zero and mesh scores mean nothing."""
    joints = []
    for prediction, sample in sorted(zip(predictions, samples, strict=True), key=lambda pair: pair[1].position or 0):
        supplied = benchmark.supplies_wrist and known(sample.joints_mm)[WRIST]
        wrist_mm = sample.joints_mm[WRIST] if supplied else prediction.hand.wrist_mm
        joints.append(benchmark.to_native(prediction.hand.joints_mm + wrist_mm).round(7).tolist())
    mesh = json.dumps([[0.0] * 3] * _MESH_VERTICES, separators=(",", ":"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pred.json", f"[{json.dumps(joints)},[{','.join([mesh] * len(joints))}]]")
