"""The work of `handspan predict`: an outcome for each picture and each frame, and the files drawn from them."""

from collections.abc import Callable, Sequence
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
from handspan.env.drafts import Results, replace_file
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
    report: Callable[[Outcome], None]
    device: str = "cpu"
    threads: int | None = None

    def run(self, sources: Sequence[MediaSource]) -> None:
        for are_videos, run in groupby(sources, lambda source: source.video):
            if not are_videos:
                self._pictures(list(run))
                continue
            for source in run:
                with Results() as results:
                    try:
                        self._video(source, results)
                    except InputError as error:
                        results.from_bad_input = True
                        self.report(Outcome(source, error=str(error)))
                    except KeyboardInterrupt:
                        if not source.live:  # Ctrl-C is how a webcam ends
                            raise

    def _pictures(self, pictures: list[MediaSource]) -> None:
        work = Work(self.predictor, self.hints, bool(self.overlays))
        with (
            progress("predict", len(pictures)) if self.counts_pictures else nullcontext() as bar,
            closing(predict_all(work, pictures)) as outcomes,
        ):
            for done, outcome in enumerate(outcomes, 1):
                if outcome.overlay:
                    replace_file(self.overlays[outcome.source], outcome.overlay)
                self.report(outcome)
                if bar:
                    bar.update(done)

    def _video(self, source: MediaSource, results: Results) -> None:
        """In constant memory. However it ends, the files get the frames so far."""
        predictor = self._converted  # before a webcam queues frames
        with open_video(source.uri) as video, ExitStack() as stack:
            tracker = predictor.tracker(**self.tracking)
            drawn = bvh_writer = None
            if source in self.overlays:
                drawn = stack.enter_context(closing(VideoWriter(results.file(self.overlays[source]), video.rate)))
            if source in self.bvh_stems:
                bvh_writer = BvhWriter(self.bvh_stems[source], float(1 / video.rate), results.file)
                stack.callback(bvh_writer.close)
            bar = stack.enter_context(progress(source.name, video.frames))
            for frame in video:
                hands = tracker.update(frame.rgb, frame.time_s)
                if drawn:
                    drawn.write(drawing.with_hands(frame.rgb, hands), frame.time_s)
                if bvh_writer:
                    bvh_writer.add(hands, frame.time_s)
                self.report(Outcome(source, hands, frame=frame.number, time_s=frame.time_s))
                bar.update(frame.number + 1)

    @cached_property
    def _converted(self) -> Predictor:
        """On a CPU, video always runs on ONNX Runtime."""
        if self.device != "cpu" or runs_on_onnx(self.predictor):
            return self.predictor
        say("converting the model, which was stored with no ONNX graphs; `handspan export` would keep them")
        return on_onnx(self.predictor, self.threads or 0)
