"""The work of `handspan predict`: an outcome for each picture and each frame, and the files drawn from them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from handcore import drawing
from handcore.errors import InputError
from handcore.hints import Hints
from handcore.predictor import Predictor
from handspan.env.console import progress, say
from handspan.export.runtimes import on_onnx, runs_on_onnx
from handspan.inference.bulk import Outcome, Work, predict_all
from handspan.inference.bvh import BvhWriter
from handspan.media.inputs import MediaSource
from handspan.media.video import VideoWriter, open_video


@dataclass(frozen=True)
class Predicting:
    predictor: Predictor
    hints: Hints
    tracking: dict[str, Any]  # the tracker's options
    overlays: dict[MediaSource, Path]
    bvh_stems: dict[MediaSource, Path]
    counts_pictures: bool  # with a progress bar, which a video always has

    def outcomes(self, sources: Sequence[MediaSource]) -> Generator[Outcome, None, None]:
        for are_videos, run in groupby(sources, lambda source: source.video):
            if not are_videos:
                yield from self._of_pictures(list(run))
                continue
            for source in run:
                try:
                    yield from self._of_video(source)
                except InputError as error:
                    yield Outcome(source, error=str(error))
                except KeyboardInterrupt:
                    if not source.live:  # Ctrl-C is how a webcam ends
                        raise

    def _of_pictures(self, pictures: list[MediaSource]) -> Iterator[Outcome]:
        work = Work(self.predictor, self.hints, bool(self.overlays))
        with progress("predict", len(pictures)) if self.counts_pictures else nullcontext() as bar:
            for done, outcome in enumerate(predict_all(work, pictures), 1):
                if outcome.overlay:
                    self.overlays[outcome.source].write_bytes(outcome.overlay)
                yield outcome
                if bar:
                    bar.update(done)

    def _of_video(self, source: MediaSource) -> Iterator[Outcome]:
        """In constant memory. However it ends, the files get the frames so far."""
        predictor = self._converted  # before a webcam queues frames
        with open_video(source.uri) as video, ExitStack() as stack:
            tracker = predictor.tracker(**self.tracking)
            drawn = bvh_writer = None
            if source in self.overlays:
                drawn = stack.enter_context(closing(VideoWriter(self.overlays[source], video.rate)))
            if source in self.bvh_stems:
                bvh_writer = stack.enter_context(closing(BvhWriter(self.bvh_stems[source], float(1 / video.rate))))
            bar = stack.enter_context(progress(source.name, video.frames))
            for frame in video:
                hands = tracker.update(frame.rgb, frame.time_s)
                if drawn:
                    drawn.write(drawing.with_hands(frame.rgb, hands), frame.time_s)
                if bvh_writer:
                    bvh_writer.add(hands, frame.time_s)
                yield Outcome(source, hands, frame=frame.number, time_s=frame.time_s)
                bar.update(frame.number + 1)

    @cached_property
    def _converted(self) -> Predictor:
        """Video always runs on ONNX Runtime."""
        if runs_on_onnx(self.predictor):
            return self.predictor
        say("converting the model, which was stored with no ONNX graphs; `handspan export` would keep them")
        return on_onnx(self.predictor)
