"""Predicting many pictures in order, in this process or across Ray Data. A bad picture fails alone."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

from handcore import drawing
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import encode_jpeg
from handcore.pipeline import hands_in
from handcore.predictor import Predictor
from handcore.world_hand import WorldHand
from handspan import cluster
from handspan.env.settings import RaySettings, Settings
from handspan.export.runtimes import for_workers, on_onnx, runs_on_onnx
from handspan.inference.ahead import mapped_ahead
from handspan.media.depths import DepthFile
from handspan.media.inputs import MediaSource
from handspan.media.photos import decode_photo

FEW_PICTURES = 1000  # starting a private Ray takes longer than predicting this many
_MOST_AT_ONCE = 4  # pictures in this process; the largest take 630 MB each
_CHUNK = 32  # pictures in a task
OVERLAY_QUALITY = 90


@dataclass(frozen=True)
class Outcome:
    source: MediaSource
    hands: Sequence[Hand | WorldHand] = field(default_factory=list)
    error: str | None = None
    overlay: bytes | None = None
    frame: int | None = None  # of a video
    time_s: float | None = None
    frames: dict[str, int | None] | None = None  # for a moment of a rig, each camera's own frame


@dataclass(frozen=True)
class Work:
    predictor: Predictor
    hints: Hints
    draws: bool
    draws_mesh: bool = False
    depths: Mapping[MediaSource, Sequence[DepthFile]] = field(default_factory=dict)

    def outcome(self, picture: MediaSource) -> Outcome:
        try:
            image = decode_photo(picture.read())
            depth = self.depths[picture][0].read() if self.depths else None
            hands = hands_in(image, self.hints, self.predictor.pose, self.predictor.detector, depth)
        except InputError as error:
            return Outcome(picture, error=str(error))
        overlay = (
            encode_jpeg(drawing.with_hands(image, hands, self.draws_mesh), OVERLAY_QUALITY) if self.draws else None
        )
        return Outcome(picture, hands, overlay=overlay)

    def outcomes(self, pictures: Sequence[MediaSource]) -> list[Outcome]:
        return [self.outcome(picture) for picture in pictures]


def is_for_ray(pictures: int, settings: RaySettings | Settings) -> bool:
    """The light install has no Ray, so there every picture is predicted in this process."""
    return bool((pictures > FEW_PICTURES or settings.ray_address) and find_spec("ray"))


def predict_all(
    work: Work, pictures: Sequence[MediaSource], device: str = "auto", threads: int | None = None
) -> Generator[Outcome, None, None]:
    settings = RaySettings.from_environment()
    if not is_for_ray(len(pictures), settings):
        at_once = min(threads or cluster.local_cores(), _MOST_AT_ONCE, len(pictures) // _MOST_AT_ONCE)
        if at_once > 1 and runs_on_onnx(work.predictor):  # a core for each picture does more than all for one
            yield from mapped_ahead(replace(work, predictor=on_onnx(work.predictor, 1)).outcome, pictures, at_once)
        else:
            yield from map(work.outcome, pictures)
        return
    with cluster.connected(settings):
        # Only this node is known to have local files.
        local = bool(work.depths) or not all(picture.remote for picture in pictures)
        predictor, to_gpu = for_workers(work.predictor, cluster.uses_gpus(device, on_this_node=local))
        work = replace(work, predictor=predictor)
        chunks = [pictures[at : at + _CHUNK] for at in range(0, len(pictures), _CHUNK)]
        for outcomes in cluster.ordered_map(work.outcomes, chunks, on_this_node=local, to_gpu=to_gpu):
            yield from outcomes
