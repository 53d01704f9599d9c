"""From the records of users' own label files, each a hand, to items."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from handcore.camera import Camera
from handcore.errors import InputError
from handcore.skeleton import Side, known
from handdata.items import Item, Moment, Skip
from handdata.sample import NO_HAND, SPLIT_NAMES, Sample, split_named
from handspan.env.console import say
from handspan.media import video
from handspan.readers.calibrated import Calibrations
from handspan.readers.files import or_skip
from handspan.readers.joints import joints_in
from handspan.readers.moments import moment_of, picture_group, without_camera
from handspan.readers.names import listed, side_named, sides_of_classes, split_of_file, split_of_folder
from handspan.readers.pictures import Pictures, as_written, dataset_folder

LICENCE = "not stated"
IMAGE_FIELDS = (
    *("image", "image_path", "image_file", "file_name", "filename", "file", "path", "file_path", "filepath"),
    *("image_name", "image_filename", "img", "img_path", "img_name", "picture", "photo", "frame_path", "image_id"),
)
NO_HAND_FIELDS = {"box": (0, 0, 1, 1), NO_HAND: True}  # of a picture that a table of boxes lists with none
# Each field, with the names that it goes by. The first that a record has is used.
_NAMES = {
    "image": IMAGE_FIELDS,
    "landmarks": ("landmarks", "hand_landmarks"),
    "joints_px": ("joints_px", "keypoints"),
    "group": ("group",),
    "subject": ("subject", "subject_id", "user_id", "participant", "participant_id"),
    "recording": ("capture", "video", "video_id", "video_name", "clip", "sequence", "recording", "session", "take"),
    "class": ("label", "class", "category"),
    "calibration": ("calibration", "calibration_file"),
    "frame": ("frame", "frame_id", "frame_index", "frame_idx", "frame_number"),
    **{name: (name,) for name in ("joints_mm", "wrist_mm", "joint_confidence", "min_confidence", "box", "size")},
    **{name: (name,) for name in ("intrinsics", "fx", "fy", "cx", "cy", "distortion", "track", "fps")},
    **{name: (name,) for name in ("side", "split", "named_side", "time_s", "labeller", "model", NO_HAND)},
}
# These hold other things too, so they count only where they hold a side or a split.
_MAYBE_SIDE = ("handedness", "hand_side", "hand_type", "hand_label", "which_hand", "laterality", "hand")
_FLAGS: dict[str, tuple[Side, Side]] = {"is_left": ("right", "left"), "is_right": ("left", "right")}
_MAYBE_SPLIT = ("subset", "set", "partition")
_TRUTH = {"true": 1, "yes": 1, "1": 1, "1.0": 1, "false": 0, "no": 0, "0": 0, "0.0": 0}


@dataclass(frozen=True)
class Record:
    """One hand's fields, `lowered`. `named_side` is the side that a class or the joints' names give."""

    where: str
    fields: dict[str, Any]


class NotLabelsError(InputError):
    """A file that holds something other than hands' joints."""


def read_all(
    source: Path, usual: list[Path], others: list[Path], records: Callable[[Path], Iterable[Record | Skip]]
) -> Iterator[Item | Skip]:
    """The items of a folder's label files. Those in `others` may be backups or predictions, so they are read only
    if they are a split's, or if there is nothing else."""
    splits = [path for path in others if any(map(split_of_folder, path.relative_to(source).parts[:-1]))]
    pictures, faults, unread, found = Pictures(source), [], [], False
    for paths in ([*usual, *splits], sorted(set(others) - set(splits))):
        if found:
            unread += paths
            break
        for path in paths:
            try:
                yield from _items_of(records(path), path, pictures)
                found = True
            except NotLabelsError as error:
                faults.append(str(error))
                unread.append(path)
    if not found:
        raise NotLabelsError("; ".join(faults[:3]) or f"{source} holds no label file; give the file itself")
    if unread:
        names = listed([path.relative_to(source).as_posix() for path in unread])
        say(f"{source}: not read, as without joints or apart from the other label files: {names}")


def _items_of(records: Iterable[Record | Skip], labels: Path, pictures: Pictures) -> Iterator[Item | Skip]:
    """The items of one label file, each track's together. Says which of its fields were not used."""
    hands: list[Record] = []
    unused: Counter[str] = Counter()
    for record in records:
        if isinstance(record, Skip):
            yield record
            continue
        fields, others = _recognised(record.fields)
        unused.update(others)
        if fields.keys() & {"joints_px", "joints_mm", "landmarks", "box"}:
            hands.append(Record(record.where, fields))
        else:
            yield Skip("no joints_px or joints_mm", str(fields.get("image", record.where)))
    sides = sides_of_classes({str(hand.fields["class"]): None for hand in hands if "class" in hand.fields}, labels)
    for hand in hands:
        if side := sides.get(str(hand.fields.get("class"))):
            hand.fields["named_side"] = side
        elif "class" in hand.fields:
            unused["class or label"] += 1
    found = pictures.find((str(hand.fields["image"]).strip() for hand in hands if "image" in hand.fields), labels)
    file = _File(labels, split_of_file(labels) or "train", dataset_folder(labels), found, unused)
    items = []
    for hand in hands:
        for item in or_skip(hand.where, file.item, hand.fields):
            if isinstance(item, Skip):
                yield item
            else:
                items.append(item)
    for count in sorted(set(unused.values()), reverse=True):
        names = listed([name for name in unused if unused[name] == count])
        say(f"{labels}: not used, in {count} of its rows: {names}. Other columns are kept for `evaluate --by`")
    yield from sorted(items, key=lambda item: (item.sample.track or "", item.sample.frame))


def _recognised(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The fields under their own names, and the names that were left over."""
    keys = {field: key for field, names in _NAMES.items() for key in reversed(names) if key in given}
    for key in given:
        if (key in _MAYBE_SIDE and side_named(given[key]) != "unknown") or (
            key in _FLAGS and str(given[key]).lower() in _TRUTH
        ):
            keys.setdefault("side", key)
        elif key in _MAYBE_SPLIT and str(given[key]).strip().lower() in SPLIT_NAMES:
            keys.setdefault("split", key)
        elif key == "track_id" and "frame" in keys:
            keys.setdefault("track", key)
    if keys.get("frame", "frame") != "frame" and not str(given[keys["frame"]]).isdecimal():
        del keys["frame"]
    fields = {field: given[key] for field, key in keys.items()}
    if keys.get("side") in _FLAGS:
        fields["side"] = _FLAGS[keys["side"]][_TRUTH[str(fields["side"]).lower()]]
    others = [key for key in given if key not in keys.values()]
    kept = [*others, *(keys[field] for field in ("recording", "class", "subject", "size") if field in keys)]
    fields["columns"] = {key: str(given[key]).strip() for key in kept if isinstance(given[key], str | int | float)}
    return fields, others


@dataclass(frozen=True)
class _File:
    path: Path
    split: str
    home: Path
    pictures: dict[str, Path | Skip]
    unused: Counter[str]
    calibrations: Calibrations = field(default_factory=Calibrations)

    def item(self, fields: dict[str, Any]) -> list[Item | Skip]:
        if "image" not in fields:
            raise InputError("`image` is missing: give the picture's path, relative to this file")
        name, camera = str(fields["image"]).strip(), _camera(fields)
        if Path(name).suffix.lower() in video.SUFFIXES:
            return [Skip("frame of a video, which has no picture file", f"{name}, frame {fields.get('frame')}")]
        if "calibration" in fields:
            if isinstance(picture := self.pictures[name], Skip):
                return [picture]
            written = as_written(self.path.parent, str(fields["calibration"]).strip())
            camera = self.calibrations.camera(written, fields["columns"].get("camera"), picture)
        joints = joints_in(fields, camera is not None)
        box = np.array(fields["box"], dtype=float).reshape(4) if "box" in fields else None
        if box is None and not known(joints.px).any() and not known(joints.mm).any():
            return [Skip("no hand keypoints", name)]
        shares = box is not None and bool(np.abs(box).max() <= 2)
        normalised = joints.normalised if known(joints.px).any() else shares
        if "side" in fields and side_named(fields["side"]) == "unknown":
            raise InputError(f"side must be left, right or blank, not {fields['side']!r}")
        if "track" in fields and "frame" not in fields:
            raise InputError("a row with a track needs a frame number")
        sample = Sample(
            source=name,
            group="",
            frame=int(np.int64(float(fields.get("frame", 0)))),
            fps=float(fields["fps"]) if "fps" in fields else None,
            split=split_named(str(fields["split"])) if "split" in fields else self.split,
            side=side_named(fields.get("side", fields.get("named_side"))),
            joints_px=joints.px,
            joints_mm=joints.mm,
            camera=camera,
            box_px=box if shares == normalised else None,
            box_from=NO_HAND if NO_HAND in fields else "label",
            time_s=float(fields["time_s"]) if "time_s" in fields else None,
            confidence=joints.confidence,
            labeller=_labeller(fields),
            columns=fields["columns"] or None,
        )
        if isinstance(picture := self.pictures[name], Skip):
            return [picture]
        if not picture.as_posix().endswith(f"/{name}") and picture != as_written(self.path.parent, name):
            sample.source = os.path.relpath(picture, self.home)
        if joints.unused:
            self.unused[joints.unused] += 1
        moment = self._place(sample, fields, picture)
        size = fields["size"] if isinstance(fields.get("size"), tuple) else None
        return [Item(sample, str(picture), normalised, size, moment=moment)]

    def _place(self, sample: Sample, fields: dict[str, Any], picture: Path) -> Moment:
        """Gives the sample its subject, track and group."""
        text = {key: str(fields[key]).strip() for key in ("group", "subject", "recording", "track") if key in fields}
        sample.subject, sample.group = text.get("subject"), picture_group(picture, self.path)
        moment = moment_of(sample.group, sample.frame if "frame" in fields else None)
        if "track" in text:
            # Tools number the tracks of each file, and of each video, from the start.
            file = f"{self.home.name}/{self.path.relative_to(self.home).as_posix()}"
            track = "/".join([file, *(text[key] for key in ("subject", "recording", "track") if key in text)])
            sample.track, sample.group = f"{track}/{sample.side}", f"own/{track}"
            moment = replace(moment, clip=without_camera(track), grouped=True)
        if key := next((key for key in text if key != "track"), None):
            sample.group, moment = f"own/{self.home.name}/{key}/{text[key]}", replace(moment, grouped=True)
            moment = replace(moment, clip=f"{sample.group}/{moment.clip}", view=f"{sample.group}/{moment.view}")
        return moment


def _labeller(fields: Mapping[str, Any]) -> str | None:
    """As stated; or the model in `predict`'s output, without the folders of this machine."""
    if "labeller" in fields or not {"model", "wrist_mm"} <= fields.keys():
        return str(fields.get("labeller", "")).strip() or None
    model = str(fields["model"])
    return model if model.startswith("models:") else Path(model).name


def _camera(record: Mapping[str, Any]) -> Camera | None:
    parts = [record.get(name) for name in ("fx", "fy", "cx", "cy")]
    given = record.get("intrinsics", parts if any(part is not None for part in parts) else None)
    return None if given is None else Camera.of(given).with_lens(record.get("distortion", ()))
