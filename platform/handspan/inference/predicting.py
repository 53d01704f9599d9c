"""The work of `handspan predict`: an outcome for each picture and each frame, and the files drawn from them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from handcore import drawing
from handcore.errors import InputError
from handcore.hints import Hints
from handcore.images import encode_jpeg
from handcore.multiview import RigTracker
from handcore.predictor import Predictor
from handspan.env.console import progress, say
from handspan.env.drafts import Results, replace_file
from handspan.export.runtimes import on_onnx, runs_on_onnx
from handspan.inference.bulk import OVERLAY_QUALITY, Outcome, Work, predict_all
from handspan.inference.bvh import BvhWriter
from handspan.inference.syncing import followed, settled
from handspan.media.footage import Recording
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
    device: str = "auto"
    threads: int | None = None

    def run(self, sources: Sequence[MediaSource]) -> None:
        for are_videos, run in groupby(sources, lambda source: source.video):
            if not are_videos:
                self._pictures(list(run))
                continue
            for source in run:
                with self._failing_alone(source) as results:
                    self._video(source, results)

    def run_rigs(self, rigs: dict[MediaSource, Recording], unit_mm: float | None, sync: bool) -> None:
        for source, recording in rigs.items():
            with self._failing_alone(source) as results:
                self._rig(source, settled(self._converted, recording, unit_mm, sync), sync, results)

    @contextmanager
    def _failing_alone(self, source: MediaSource) -> Iterator[Results]:
        with Results() as results:
            try:
                yield results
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
            closing(predict_all(work, pictures, self.device)) as outcomes,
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
            drawn = self._overlay_video(source, video.rate, results, stack)
            bvh_writer = self._bvh(source, video.rate, results, stack)
            bar = stack.enter_context(progress(source.name, video.frames))
            for frame in video:
                hands = tracker.update(frame.rgb, frame.time_s)
                if drawn:
                    drawn.write(drawing.with_hands(frame.rgb, hands), frame.time_s)
                if bvh_writer:
                    bvh_writer.add(hands, frame.time_s)
                self.report(Outcome(source, hands, frame=frame.number, time_s=frame.time_s))
                bar.update(frame.number + 1)

    def _rig(self, source: MediaSource, recording: Recording, sync: bool, results: Results) -> None:
        """As a video. Overlays show the world's joints in every camera, and BVH has the first camera's axes."""
        cameras, rate = recording.cameras, recording.rate
        most, steady = self.tracking.get("max_hands", 2), self.tracking["smooth"]
        tracker = RigTracker(
            self._converted, cameras, max_hands=most, steady_bones=steady, min_score=self.hints.min_score
        )
        with ExitStack() as stack:
            videos = [self._overlay_video(one.sources[0], rate, results, stack) for one in recording.footage]
            bvh_writer = self._bvh(source, rate, results, stack)
            bar = stack.enter_context(progress(source.name, recording.length or None))
            for moment, hands in stack.enter_context(closing(followed(tracker, recording, sync))):
                for camera, footage, frame, video in zip(
                    cameras, recording.footage, moment.frames, videos, strict=True
                ):
                    if frame and self.overlays:
                        seen = [hand.seen_by(camera) for hand in hands if camera.sees(hand.joints_world_mm)]
                        drawn = drawing.with_hands(frame.rgb, seen)
                        if video:
                            video.write(drawn, frame.time_s)
                        else:
                            path = self.overlays[footage.source_of(frame.number)]
                            replace_file(path, encode_jpeg(drawn, OVERLAY_QUALITY))
                if bvh_writer:
                    bvh_writer.add([hand.seen_by(cameras[0]) for hand in hands], moment.time_s)
                numbers = (frame.number if frame else None for frame in moment.frames)
                frames = {one.name: number for one, number in zip(cameras, numbers, strict=True)}
                self.report(Outcome(source, hands, frame=moment.number, time_s=moment.time_s, frames=frames))
                bar.update(moment.number + 1)
        for fault in tracker.agreement.faults([one.name for one in cameras]):
            say(f"{source.name}: {fault}")

    def _overlay_video(
        self, source: MediaSource, rate: Fraction, results: Results, stack: ExitStack
    ) -> VideoWriter | None:
        if not (source.video and source in self.overlays):
            return None
        return stack.enter_context(closing(VideoWriter(results.file(self.overlays[source]), rate)))

    def _bvh(self, source: MediaSource, rate: Fraction, results: Results, stack: ExitStack) -> BvhWriter | None:
        if source not in self.bvh_stems:
            return None
        return stack.enter_context(closing(BvhWriter(self.bvh_stems[source], float(1 / rate), results.file)))

    @cached_property
    def _converted(self) -> Predictor:
        """On a CPU, video always runs on ONNX Runtime."""
        if self.device == "cuda" or runs_on_onnx(self.predictor):
            return self.predictor
        say("converting the model, which was stored with no ONNX graphs; `handspan export` would keep them")
        return on_onnx(self.predictor, self.threads or 0)
