"""Predicting many pictures in order, in this process or across Ray Data. A bad picture fails alone."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2

from handcore import drawing, exported
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import encode_jpeg
from handcore.lineage import Lineage
from handcore.predictor import Predictor
from handspan import cluster
from handspan.env.settings import Settings
from handspan.export.folder import on_onnx
from handspan.media.inputs import MediaSource
from handspan.media.photos import decode_photo

FEW_PICTURES = 1000  # starting a private Ray takes longer than predicting this many
_CHUNK = 32


@dataclass(frozen=True)
class Outcome:
    source: MediaSource
    hands: list[Hand] = field(default_factory=list)
    error: str | None = None
    overlay: bytes | None = None
    frame: int | None = None  # of a video
    time_s: float | None = None


@dataclass(frozen=True)
class Work:
    predictor: Predictor
    hints: Hints
    draws: bool

    def outcome(self, picture: MediaSource) -> Outcome:
        try:
            image = decode_photo(picture.read())
            hands = self.predictor.hands_in(image, self.hints)
        except InputError as error:
            return Outcome(picture, error=str(error))
        return Outcome(
            picture, hands, overlay=encode_jpeg(drawing.with_hands(image, hands), 90) if self.draws else None
        )


def predict_all(work: Work, pictures: Sequence[MediaSource], settings: Settings) -> Iterator[Outcome]:
    if len(pictures) <= FEW_PICTURES and not settings.ray_address:
        yield from map(work.outcome, pictures)
        return
    with cluster.connected(settings):
        import ray

        gpus = int(ray.cluster_resources().get("GPU", 0))
        options: dict[str, Any] = {"num_cpus": 1}
        if not all(picture.remote for picture in pictures):  # only this node is known to have the files
            options["label_selector"], gpus = cluster.this_node(), 0
        if gpus and not isinstance(work.predictor.backend, exported.OnnxBackend):
            options["num_gpus"] = 0.25
        else:
            work = replace(work, predictor=replace(on_onnx(work.predictor, threads=1), lineage=Lineage()))
        chunks = [{"chunk": pickle.dumps(pictures[at : at + _CHUNK])} for at in range(0, len(pictures), _CHUNK)]
        most = min(len(chunks), max(int(ray.cluster_resources().get("CPU", 1)), 1))
        results = ray.data.from_items(chunks, override_num_blocks=len(chunks)).map(
            _Worker,
            fn_constructor_args=[[ray.put(work)]],
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most),
            **options,
        )
        for row in results.iter_rows():
            yield from pickle.loads(row["outcomes"])


class _Worker:
    def __init__(self, shared: list[Any]) -> None:
        import ray

        cv2.setNumThreads(1)
        self._work = ray.get(shared[0])
        if ray.get_gpu_ids():
            self._work.predictor.backend.model.cuda()
            if self._work.predictor.detector:
                self._work.predictor.detector.backend.model.cuda()

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return {"outcomes": pickle.dumps([self._work.outcome(picture) for picture in pickle.loads(row["chunk"])])}
