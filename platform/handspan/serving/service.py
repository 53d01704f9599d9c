"""One replica's work: decoding, batching and running the model that it has now. It needs no Ray."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np

from handcore.depth import DepthPicture
from handcore.errors import InputError
from handcore.estimator import Prediction
from handcore.hints import Hints
from handcore.pipeline import crop_requests, hands_of
from handcore.predictor import Predictor
from handcore.requests import CropRequest
from handcore.tracker import Tracker
from handspan.media.depths import decode_depth_picture
from handspan.media.photos import decode_photo
from handspan.serving.metrics import Metrics, Snapshot
from handspan.serving.replies import hands_json, preview_of

Request = tuple[Predictor, CropRequest]  # a crop belongs to the model that it was made for
Reply = Prediction | Exception


@dataclass(frozen=True)
class Question:
    picture: BinaryIO
    hints: Hints
    depth: BinaryIO | None = None
    mesh: bool = False
    preview: bool = False


class Service:
    def __init__(self, predictor: Predictor, following: str, decoders: int = 1) -> None:
        self.following = following
        self.metrics = Metrics()
        self.problem: str | None = None  # why the alias cannot be followed just now
        self.submit: Callable[[Request], Awaitable[Reply]] = self._alone  # a deployment puts its batcher here
        self._decoding = ThreadPoolExecutor(decoders)  # also bounds the whole pictures in memory
        self._running = ThreadPoolExecutor(1)
        self.use(predictor)

    def use(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.metrics.model.clear()
        self.metrics.model.labels(predictor.name).set(1)

    async def predict(self, question: Question) -> dict[str, Any]:
        """The reply's JSON."""
        predictor, hints, loop = self.predictor, question.hints, asyncio.get_running_loop()
        crops, depth, more = await loop.run_in_executor(self._decoding, _read, question, predictor)
        predictions = []
        for reply in await asyncio.gather(*(self.submit((predictor, crop)) for crop in crops)):
            if isinstance(reply, Exception):
                raise reply
            predictions.append(reply)
        hands = hands_of(predictions, hints, predictor.pose, depth)
        return {"model": predictor.name, "hands": hands_json(hands, question.mesh), **more}

    async def track(
        self, tracker: Tracker, picture: bytes, time_s: float, depth: bytes | None, mesh: bool
    ) -> dict[str, Any]:
        """A stream's next frame, with the model of the moment."""
        predictor = self.predictor
        tracker.use(predictor)

        def hands() -> list[dict[str, Any]]:
            readings = None if depth is None else decode_depth_picture(depth)
            return hands_json(tracker.update(decode_photo(picture), time_s, readings), mesh)

        return {
            "model": predictor.name,
            "hands": await asyncio.get_running_loop().run_in_executor(self._decoding, hands),
        }

    async def run(self, requests: Sequence[Request]) -> list[Reply]:
        self.metrics.batch.observe(len(requests))
        return await asyncio.get_running_loop().run_in_executor(self._running, _run, requests)

    async def snapshots(self) -> dict[str, Snapshot]:
        return {"0": self.metrics.snapshot()}

    async def _alone(self, request: Request) -> Reply:
        return (await self.run([request]))[0]


def _read(question: Question, predictor: Predictor) -> tuple[list[CropRequest], DepthPicture | None, dict[str, Any]]:
    """All that needs the whole picture, which can then be let go."""
    image = decode_photo(question.picture.read())
    readings = question.depth and decode_depth_picture(question.depth.read())
    depth = DepthPicture.beside(image, readings, question.hints)
    crops = crop_requests(image, question.hints, predictor.pose, predictor.detector)
    return crops, depth, {"preview": preview_of(image)} if question.preview else {}


def _run(requests: Sequence[Request]) -> list[Reply]:
    runs = [list(run) for _, run in groupby(requests, lambda request: id(request[0]))]
    return [reply for run in runs for reply in _replies(run[0][0], [crop for _, crop in run])]


def _replies(predictor: Predictor, crops: Sequence[CropRequest]) -> list[Reply]:
    """If a batch fails, each of its queries is tried alone, so that only the culprit does."""
    try:
        return [_finite(prediction) for prediction in predictor.pose.estimate(crops)]
    except Exception as error:
        return [error] if len(crops) == 1 else [_replies(predictor, [crop])[0] for crop in crops]


def _finite(prediction: Prediction) -> Reply:
    hand = prediction.hand
    if all(np.isfinite(values).all() for values in (hand.joints_px, hand.joints_mm, hand.wrist_mm)):
        return prediction
    return InputError("this box and these intrinsics give no finite pose: give both in pixels")
