"""What training and packaging ask of each kind of part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from handcore.backends import Backend
from handdata.batches import Augmentation, Batch
from handdata.protocols import Protocol as Scoring
from handdata.sample import Row
from handnets.loop.fit import Validate


class BatchMaker(Protocol):
    """Makes a batch, or one worker's share of it, from a clip of `frames` rows for each of its rows.

    It draws only from `rng.spawn(...)`, whose children belong to those rows. `window` stays the same for about 2,048
    rows, for what is costly to make anew.
    """

    @property
    def frames(self) -> int: ...

    @property
    def row_bytes(self) -> int:
        """Of a row's pixels."""

    def __call__(
        self, clips: Sequence[Sequence[Row]], sources: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch: ...


@dataclass(frozen=True)
class ValidationRows:
    prefix: str  # of its metrics
    rows: Sequence[Row]
    protocol: Scoring
    objective: str | None  # the score that counts towards choosing the best checkpoint


@dataclass(frozen=True)
class Signature:
    """Of an ONNX graph's pictures. Its states and outputs follow from the network's `start` and `infer`."""

    name: str
    example: tuple[int, int]  # a height and a width
    any_size: bool = False


class PartCode(Protocol):
    """A module in the part's folder."""

    THRESHOLDS: Any  # a dataclass with the defaults of those that are stored with the model
    TOLERANCE: float  # how far the probes of two runtimes may differ

    def batch_maker(self, network: Any, augmentation: Augmentation, rendered: Sequence[bool], seed: int) -> BatchMaker:
        """`rendered` says of each source whether Handspan rendered it."""

    def validator(self, network: Any, sets: Sequence[ValidationRows]) -> Validate: ...

    def signature(self, network: Any) -> Signature: ...

    def facts(self, network: Any) -> dict[str, Any]:
        """What the runtime needs beside the graph, for the part's entry in a card."""

    def probe(self, backend: Backend, facts: Mapping[str, Any]) -> np.ndarray:
        """[..., axes] points from a few rendered pictures, by which two runtimes are compared."""
