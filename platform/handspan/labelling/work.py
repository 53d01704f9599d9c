"""What one task of `handspan label` does: a stretch of a recording, or some photos, become items to ingest."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

import numpy as np

from handcore.agreement import Agreement
from handcore.calibration import Calibration
from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import encode_jpeg
from handcore.multiview import RigTracker
from handcore.predictor import Predictor
from handdata.items import Item, Skip
from handdata.sample import Sample
from handspan.inference.syncing import followed
from handspan.labelling.labels import Label, fits_neighbours, from_one_camera, from_rig
from handspan.labelling.novelty import Kept, Look
from handspan.media.footage import Recording, RigMoment
from handspan.media.inputs import MediaSource
from handspan.media.photos import decode_photo
from handspan.readers.moments import moment_of

NO_HAND, UNSURE, DUPLICATE = "with no hand", "unsure", "near-duplicate"
_LEAD_IN = 6  # moments before a stretch, in which a tracker takes hold


@dataclass(frozen=True)
class Stretch:
    recording: Recording
    first: int
    stop: int | None
    sync: bool


@dataclass(frozen=True)
class Photos:
    sources: Sequence[MediaSource]
    lens: Calibration | None


@dataclass
class Found:
    items: list[tuple[Item, Look]] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    agreement: Agreement = field(default_factory=Agreement)


@dataclass(frozen=True)
class Work:
    predictor: Predictor
    labeller: str
    max_hands: int
    spool: Path  # for the kept frames of videos, until ingest has cut out their hands

    def __call__(self, task: Stretch | Photos) -> Found:
        run = _Run(self)
        if isinstance(task, Photos):
            for source in task.sources:
                run.photo(source, task.lens)
            return run.found
        try:
            (run.rig if len(task.recording.cameras) > 1 else run.video)(task)
        except InputError as error:
            run.found.skips.append(Skip("damaged video", str(error)))
        run.found.items.sort(key=lambda found: (found[0].sample.track, found[0].sample.frame))
        return run.found


@dataclass
class _Picture:
    name: str
    rgb: np.ndarray
    camera: Calibration
    path: str | None  # of its file on this machine, once it has one
    place: dict[str, Any]  # the fields of its samples that say where and when it was taken


class _Run:
    def __init__(self, work: Work) -> None:
        self._work, self._kept, self.found = work, Kept(), Found()

    def photo(self, source: MediaSource, lens: Calibration | None) -> None:
        try:
            rgb = decode_photo(source.read())
        except InputError as error:
            return self.found.skips.append(Skip("unreadable picture", f"{source.name}: {error}"))
        try:
            camera = Calibration("", Hints.of(intrinsics=lens).camera_for(rgb))
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
        name, path = _short(source.uri), None if source.remote else source.uri
        hands = self._work.predictor.predict(rgb, intrinsics=lens, max_hands=self._work.max_hands)
        self._alone(_Picture(name, rgb, camera, path, {"group": f"own/{name}"}), hands, [])

    def video(self, stretch: Stretch) -> None:
        [camera] = stretch.recording.cameras
        tracker = self._work.predictor.tracker(intrinsics=camera, smooth=False, max_hands=self._work.max_hands)
        with closing(
            stretch.recording.moments(max(stretch.first - _LEAD_IN, 0), stretch.stop and stretch.stop + 1)
        ) as moments:
            tracked = ((one, tracker.update(frame.rgb, one.time_s)) for one in moments if (frame := one.frames[0]))
            before = now = None
            for after in chain(tracked, [None]):
                if now and stretch.first <= now[0].number and now[0].number != stretch.stop:
                    [picture] = self._pictures(stretch, now[0])
                    self._alone(picture, now[1], [one[1] for one in (before, after) if one])
                before, now = now, after

    def rig(self, stretch: Stretch) -> None:
        tracker = RigTracker(self._work.predictor, stretch.recording.cameras, max_hands=self._work.max_hands)
        self.found.agreement = tracker.agreement
        with closing(followed(tracker, stretch.recording, stretch.sync, stretch.first, stretch.stop)) as moments:
            for moment, hands in moments:
                for picture in self._pictures(stretch, moment):
                    seen = [hand for hand in hands if picture.camera.sees(hand.joints_world_mm)]
                    self._skip_if(not seen, NO_HAND, picture)
                    for hand in seen:
                        look = Look.of(picture.rgb, picture.camera.project(hand.joints_world_mm))
                        if not self._skip_if(look in self._kept, DUPLICATE, picture):
                            self._keep(picture, from_rig(hand, picture.camera), look)

    def _alone(self, picture: _Picture, hands: Sequence[Hand], neighbours: Sequence[Sequence[Hand]]) -> None:
        self._skip_if(not hands, NO_HAND, picture)
        for hand in hands:
            look = Look.of(picture.rgb, hand.joints_px)
            if self._skip_if(look in self._kept, DUPLICATE, picture):
                continue
            steady, pose = fits_neighbours(hand, neighbours), self._work.predictor.pose
            if label := from_one_camera(pose, picture.rgb, picture.camera, hand) if steady else None:
                self._kept.add(look)  # which spares the next frames their crops; the label's own joints are steadier
                look = Look.of(picture.rgb, picture.camera.camera.project(label.joints_mm))
            self._keep(picture, label, look)

    def _pictures(self, stretch: Stretch, moment: RigMoment) -> Iterator[_Picture]:
        recording, capture = stretch.recording, _short(stretch.recording.uri)
        for camera, footage, frame in zip(recording.cameras, recording.footage, moment.frames, strict=True):
            if frame is None:
                continue
            source = footage.source_of(frame.number)
            place = {
                **{"group": f"own/{capture}", "capture": capture, "camera_name": camera.name or None},
                **{"track": f"{capture}/{camera.name}/{stretch.first}", "frame": moment.number},
                "world_to_camera": camera.world_to_camera,
                **({"time_s": moment.time_s, "fps": float(recording.rate)} if source.video else {}),
            }
            name = _short(source.uri) + (f"#{frame.number}" if source.video else "")
            yield _Picture(name, frame.rgb, camera, None if source.video or source.remote else source.uri, place)

    def _skip_if(self, skipped: bool, reason: str, picture: _Picture) -> bool:
        if skipped:
            self.found.skips.append(Skip(reason, picture.name))
        return skipped

    def _keep(self, picture: _Picture, label: Label | None, look: Look) -> None:
        if label is None:
            return self.found.skips.append(Skip(UNSURE, picture.name))
        if picture.path is None:
            picture.path = str(self._work.spool / f"{uuid4().hex}.jpg")
            Path(picture.path).write_bytes(encode_jpeg(picture.rgb))
        sample = Sample(
            source=picture.name,
            side=label.side,
            joints_mm=label.joints_mm,
            camera=picture.camera.camera,
            confidence=label.confidence,
            labeller=self._work.labeller,
            **picture.place,
        )
        sample.track = sample.track and f"{sample.track}/{label.track_id}/{label.side}"
        self._kept.add(look)
        self.found.items.append(
            (Item(sample, picture.path, moment=None if sample.track else moment_of(sample.group)), look)
        )


def _short(uri: str) -> str:
    """The end of a path, which tells it from others without all of this machine's folders."""
    return "/".join(PurePosixPath(uri).parts[1:][-3:])
