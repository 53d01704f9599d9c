"""The work of `handspan predict`: an outcome for each picture and each frame, and the files drawn from them."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from handcore import drawing
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import encode_jpeg
from handcore.kinematics import Fitter
from handcore.multiview import RigTracker
from handcore.predictor import Predictor
from handspan.env.console import progress, say
from handspan.env.drafts import Results, replace_file
from handspan.export.runtimes import on_onnx, runs_on_onnx
from handspan.inference.ahead import read_ahead
from handspan.inference.bulk import OVERLAY_QUALITY, Outcome, Work, predict_all
from handspan.inference.bvh import write_bvh
from handspan.inference.gltf import write_glb
from handspan.inference.syncing import followed, settled
from handspan.inference.takes import Takes
from handspan.media.depths import DepthFile
from handspan.media.footage import Recording
from handspan.media.inputs import MediaSource
from handspan.media.video import Frame, Video, VideoWriter, open_video


@dataclass(frozen=True)
class Outputs:
    """The files to make of each source."""

    overlays: dict[MediaSource, Path]
    draws_mesh: bool
    bvh_stems: dict[MediaSource, Path]
    gltf: dict[MediaSource, Path]


@dataclass(frozen=True)
class Predicting:
    predictor: Predictor
    hints: Hints
    tracking: dict[str, Any]  # the tracker's options
    depths: dict[MediaSource, list[DepthFile]]
    outputs: Outputs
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
        work = Work(self.predictor, self.hints, bool(self.outputs.overlays), self.outputs.draws_mesh, self.depths)
        with (
            progress("predict", len(pictures)) if self.counts_pictures else nullcontext() as bar,
            closing(predict_all(work, pictures, self.device, self.threads)) as outcomes,
        ):
            for done, outcome in enumerate(outcomes, 1):
                if outcome.overlay:
                    replace_file(self.outputs.overlays[outcome.source], outcome.overlay)
                if outcome.source in self.outputs.gltf and not outcome.error:
                    replace_file(self.outputs.gltf[outcome.source], _still_glb(outcome))
                self.report(outcome)
                if bar:
                    bar.update(done)

    def _video(self, source: MediaSource, results: Results) -> None:
        """In constant memory. However it ends, the files get the frames so far."""
        predictor = self._converted  # before a webcam queues frames
        with open_video(source.uri) as video, ExitStack() as stack:
            tracker = predictor.tracker(**self.tracking)
            drawn = self._overlay_video(source, video.rate, results, stack)
            takes = stack.enter_context(self._takes(source, video.rate, results))
            bar = stack.enter_context(progress(source.name, video.frames))
            frames = _with_depths(video, self.depths.get(source))
            if self.threads != 1 and not source.live:  # a webcam's frame would only age
                frames = stack.enter_context(closing(read_ahead(frames)))
            for frame, depth in frames:
                hands = tracker.update(frame.rgb, frame.time_s, depth)
                if drawn:
                    drawn.write(drawing.with_hands(frame.rgb, hands, self.outputs.draws_mesh), frame.time_s)
                if takes:
                    takes.add(hands, frame.time_s)
                self.report(Outcome(source, hands, frame=frame.number, time_s=frame.time_s))
                bar.update(frame.number + 1)

    def _rig(self, source: MediaSource, recording: Recording, sync: bool, results: Results) -> None:
        """As a video. Overlays show the world's joints in every camera, and animations have the first camera's axes."""
        cameras, rate = recording.cameras, recording.rate
        most, steady = self.tracking.get("max_hands", 2), self.tracking["smooth"]
        tracker = RigTracker(
            self._converted, cameras, max_hands=most, steady_bones=steady, min_score=self.hints.min_score
        )
        with ExitStack() as stack:
            videos = [self._overlay_video(one.sources[0], rate, results, stack) for one in recording.footage]
            takes = stack.enter_context(self._takes(source, rate, results))
            fitters = defaultdict[int | None, Fitter](Fitter)
            bar = stack.enter_context(progress(source.name, recording.length or None))
            for moment, hands in stack.enter_context(closing(followed(tracker, recording, sync))):
                for camera, footage, frame, video in zip(
                    cameras, recording.footage, moment.frames, videos, strict=True
                ):
                    if frame and self.outputs.overlays:
                        seen = [hand.seen_by(camera) for hand in hands if camera.sees(hand.joints_world_mm)]
                        drawn = drawing.with_hands(frame.rgb, seen, self.outputs.draws_mesh)
                        if video:
                            video.write(drawn, frame.time_s)
                        else:
                            path = self.outputs.overlays[footage.source_of(frame.number)]
                            replace_file(path, encode_jpeg(drawn, OVERLAY_QUALITY))
                if takes:
                    seen = [hand.seen_by(cameras[0]) for hand in hands]
                    takes.add([one.fitted_by(fitters[one.track_id], one, moment.time_s) for one in seen], moment.time_s)
                numbers = (frame.number if frame else None for frame in moment.frames)
                frames = {one.name: number for one, number in zip(cameras, numbers, strict=True)}
                self.report(Outcome(source, hands, frame=moment.number, time_s=moment.time_s, frames=frames))
                bar.update(moment.number + 1)
        for fault in tracker.agreement.faults([one.name for one in cameras]):
            say(f"{source.name}: {fault}")

    def _overlay_video(
        self, source: MediaSource, rate: Fraction, results: Results, stack: ExitStack
    ) -> VideoWriter | None:
        if not (source.video and source in self.outputs.overlays):
            return None
        return stack.enter_context(closing(VideoWriter(results.file(self.outputs.overlays[source]), rate)))

    @contextmanager
    def _takes(self, source: MediaSource, rate: Fraction, results: Results) -> Iterator[Takes | None]:
        """However it ends, the animation files get the frames so far."""
        stem, glb = self.outputs.bvh_stems.get(source), self.outputs.gltf.get(source)
        if not (stem or glb):
            yield None
            return
        with closing(Takes()) as takes:
            try:
                yield takes
            finally:
                for take in takes if stem else ():
                    with results.file(Path(f"{stem}.{take.name}.bvh")).open("w", encoding="ascii") as text:
                        write_bvh(text, take, float(1 / rate))
                if glb:
                    with results.file(glb).open("wb") as binary:
                        write_glb(binary, takes, float(1 / rate))

    @cached_property
    def _converted(self) -> Predictor:
        """On a CPU, video always runs on ONNX Runtime."""
        if self.device == "cuda" or runs_on_onnx(self.predictor):
            return self.predictor
        say("converting the model, which was stored with no ONNX graphs; `handspan export` would keep them")
        return on_onnx(self.predictor, self.threads or 0)


def _with_depths(video: Video, files: Sequence[DepthFile] | None) -> Iterator[tuple[Frame, np.ndarray | None]]:
    """A frame more or less on either side would pair all later ones wrongly, so the counts must agree."""
    count = 0
    for count, frame in enumerate(video, 1):
        if files is not None and count > len(files):
            raise InputError(f"--depth has only {len(files)} files, and the video has more frames")
        yield frame, files[count - 1].read() if files else None
    if files and count < len(files):
        raise InputError(f"--depth has {len(files)} files, and the video only {count} frames")


def _still_glb(outcome: Outcome) -> bytes:
    with closing(Takes()) as takes:
        takes.add([hand for hand in outcome.hands if isinstance(hand, Hand)], 0)
        write_glb(file := io.BytesIO(), takes, None)
    return file.getvalue()
