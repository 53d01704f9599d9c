"""YOLO pose, as Ultralytics lays it out. `flip_idx` is ignored: mirroring a hand permutes no joint."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS, known
from handdata.items import Item, Origin, Skip
from handdata.sample import SPLIT_NAMES, SPLITS, Sample
from handspan.config.documents import read_yaml
from handspan.env.console import say
from handspan.readers import own
from handspan.readers.files import SEARCH_DEPTH, find_root, or_skip, read_text, reading, visible, walk
from handspan.readers.joints import joints_in, picked
from handspan.readers.moments import moment_of, picture_group
from handspan.readers.names import hands_among, lowered, side_named, sides_of_classes, split_of_folder, words
from handspan.readers.pictures import Pictures, as_written, is_picture, spelling

ORIGIN = Origin("yolo", own.LICENCE)
_CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")


def read(source: Path) -> Iterator[Item | Skip]:
    root, config_path = (source.parent, source) if source.is_file() else _root(source)
    config = _config(config_path) if config_path else {}
    with reading(config_path or root):
        classes, places = _Classes(config, root, config_path or root), _places(root, config)
    labels, seen, missing, repeated = _LabelFiles(), set(), set(), 0
    for split, picture in _pictures(root, places):
        if isinstance(picture, Skip):
            missing.add(spelling(as_written(root, picture.source).stem))
            yield picture
        elif picture in seen:
            repeated += 1
        else:
            seen.add(picture)
            path = labels.of(picture)
            labels.used.add(path)
            yield from _items(root, split, picture, path, classes)
    if repeated:  # tutorials point `val` at the training pictures
        say(f"{repeated} pictures are listed more than once; each is read once, for the first of {', '.join(SPLITS)}")
    # A YAML file given alone may share its folder with other datasets.
    tops = [root] * source.is_dir() + [_labels_folder(place) for _, place in places if place.is_dir()]
    files = dict.fromkeys(path for top in tops for path in walk(top) if path not in labels.used)
    pictured = {path.with_suffix("") for path in files if is_picture(path)}
    for path in files:
        if path.suffix.lower() == ".txt" and spelling(path.stem) not in missing and _holds_labels(path):
            unlisted = {path.with_suffix(""), _swapped(path, "labels", "images").with_suffix("")} & pictured
            yield Skip("picture in no split" if unlisted else "missing picture", _name(path, root))


def _root(source: Path) -> tuple[Path, Path | None]:
    markers = ["data.y*ml", "dataset.y*ml", "labels", *(f"{split}/labels" for split in SPLIT_NAMES)]
    if not any(next(source.glob("*/" * depth + one), None) for depth in range(SEARCH_DEPTH + 1) for one in markers):
        markers = ["images", "*.[tT][xX][tT]", *(f"{split}/*.txt" for split in SPLIT_NAMES)]  # labels beside pictures
    root = find_root(source, "a YOLO dataset (data.yaml, or images/ beside labels/)", *markers)
    configs = visible(root, "data.y*ml") or visible(root, "*.y*ml")
    if len(configs) > 1:
        raise InputError(f"{root} has several YAML files ({', '.join(c.name for c in configs)}); give one as SOURCE")
    return root, configs[0] if configs else None


def _config(path: Path) -> dict[str, Any]:
    with reading(path):
        document = read_yaml(path)
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `train: images/train`")
    return lowered(document)


def _places(root: Path, config: dict[str, Any]) -> list[tuple[str, Path]]:
    """The folders and lists of each split: where the YAML file says, or else the folders named after the split."""
    places, base = [], as_written(root, str(config.get("path", ".")))
    for key, split in SPLIT_NAMES.items():
        entries = config.get(key, [])
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            # `path` often names a folder on the author's machine, as an entry may. Roboflow's entries start with
            # "../" and mean its own folder, whatever lies beside that.
            steps = [step for step in entry.replace("\\", "/").split("/") if step]
            inside = [root.joinpath(*steps[at:]) for at in range(len(steps)) if ".." not in steps[at:]]
            tried = [*(inside[:1] if steps[:1] == [".."] else ()), as_written(base, entry), as_written(root, entry)]
            found = [(split, place) for place in (*tried, *inside) if os.path.exists(place)][:1]  # noqa: PTH110
            # The last step alone, `images`, would be every split's.
            found = [(split, place) for _, place in found if place in tried or place != root / "images"]
            places += found
            if not found:
                say(f"{root}: '{entry}', which the YAML file gives as {key}, does not exist")
    stated = {split for split, _ in places}
    for folder in (*visible(root, "images/*/"), *visible(root, "*/")):
        if (named := split_of_folder(folder.name)) and named not in stated and "labels" not in words(folder.name):
            places.append((named, folder / "images" if (folder / "images").is_dir() else folder))
    if not places:
        places = [(split, root / f"{key}.txt") for key, split in SPLIT_NAMES.items() if (root / f"{key}.txt").exists()]
    whole = [("train", root / "images" if (root / "images").is_dir() else root)]
    return sorted(places, key=lambda found: SPLITS.index(found[0])) or whole


def _pictures(root: Path, places: list[tuple[str, Path]]) -> Iterator[tuple[str, Path | Skip]]:
    pictures = Pictures(root)
    for split, place in places:
        if place.is_dir():
            yield from ((split, path) for path in walk(place) if is_picture(path))
        else:
            with reading(place):  # a name's bytes are the file system's, and need not be UTF-8
                lines = place.read_text("utf-8-sig", "surrogateescape").splitlines()
            names = [line.strip() for line in lines if line.strip()]
            yield from ((split, picture) for picture in pictures.find(names, place, split).values())


class _LabelFiles:
    """A picture's label file: under `labels/` in place of `images/`, or beside it."""

    def __init__(self) -> None:
        self.used: set[Path | None] = set()
        self._listed: dict[Path, dict[str, Path]] = {}

    def of(self, picture: Path) -> Path | None:
        for folder in (_labels_folder(picture.parent), picture.parent):
            if folder not in self._listed:
                files = [path for path in walk(folder, deep=False) if path.suffix.lower() == ".txt"]
                self._listed[folder] = {key: path for path in files for key in (spelling(path.stem), path.name)}
            for key in (f"{picture.stem}.txt", spelling(picture.stem), spelling(picture.name)):
                if key in self._listed[folder]:
                    return self._listed[folder][key]
        return None


def _labels_folder(pictures: Path) -> Path:
    swapped = _swapped(pictures, "images", "labels")
    return next(
        (folder for folder in (swapped, pictures / "labels") if folder != pictures and folder.is_dir()), pictures
    )


def _swapped(path: Path, old: str, new: str) -> Path:
    """With its last step named `old`, in either case, named `new`."""
    at = max((at for at, part in enumerate(path.parts) if part.lower() == old), default=None)
    if at is None:
        return path
    tried = [Path(*path.parts[:at], name) for name in (new, new.title(), new.upper())]
    return next((top for top in tried if os.path.isdir(top)), tried[0]).joinpath(*path.parts[at + 1 :])  # noqa: PTH112


def _holds_labels(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            cells = file.read(200).removeprefix(b"\xef\xbb\xbf").replace(b",", b" ").split()
    except OSError:
        return True
    return len(cells) >= 5 and all(cell[:1].isdigit() and b"/" not in cell for cell in cells[:5])


def _name(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)


def _items(root: Path, split: str, picture: Path, labels: Path | None, classes: "_Classes") -> Iterator[Item | Skip]:
    name, group = _name(picture, root), picture_group(picture, root / "labels")
    if labels is None:
        yield Skip("missing labels", name)
        return
    try:
        lines = [line.split("#")[0] for line in read_text(labels).splitlines()]
    except InputError as error:
        yield Skip("bad label", str(error))
        return
    if not "".join(lines).strip():
        yield Skip("no hand in the label file", name)
    for number, line in enumerate(lines, 1):
        where = f"{labels}, line {number}"
        for hand in or_skip(where, classes.hands, line, where) if line.strip() else ():
            if isinstance(hand, Skip):
                yield hand
            else:
                sample = Sample(source=name, group=group, split=split, box_from="label", **hand)
                yield Item(sample, str(picture), normalised=True, moment=moment_of(group))


class _Classes:
    """What each class is, and where its keypoints hold hands."""

    def __init__(self, config: dict[str, Any], root: Path, where: Path) -> None:
        listing = next((root / name for name in _CLASS_LISTS if (root / name).is_file()), None)
        names = config.get("names") or (read_text(listing).strip().splitlines() if listing else [])
        self._names = {kind: str(name).strip() for kind, name in _by_class(names).items()}
        self._sides = sides_of_classes(self._names.values(), where)
        self._hands = {k for k, name in self._names.items() if "hand" in name.lower() or name in self._sides}
        self._count = int(config.get("kpt_shape", [JOINTS])[0])
        self._boxes_alone = "names" in config and "kpt_shape" not in config  # as a detection dataset's YAML file is
        self._plain = hands_among((), self._count, "")
        self._layouts = {
            kind: hands_among([*map(str, points)], self._count, str(where))
            for kind, points in _by_class(config.get("kpt_names")).items()
        }
        if not self._plain and not any(self._layouts.values()):
            raise InputError(f"kpt_shape is [{self._count}, ...], and a hand has {JOINTS} keypoints")

    def hands(self, line: str, where: str) -> list[dict[str, Any] | Skip]:
        """Each hand's side, and its joints and box as shares of the picture's size."""
        if self._boxes_alone and len(cells := line.split()) == 5:
            return [self._box(str(int(float(cells[0]))), np.array(cells[1:], float).reshape(2, 2), where)]
        kind, box, points = _numbers(line, self._count)
        name = self._names.get(kind, kind)
        layout = self._layouts.get(kind, self._layouts.get(name, self._plain))
        hands: list[dict[str, Any] | Skip] = []
        for hand, places in layout.items():
            joints = joints_in({"joints_px": picked(points, places)}, has_camera=False)
            if (np.abs(box) > 3).any() or (np.abs(joints.px) > 5).any():
                raise InputError("coordinates must be shares of the picture's size, from 0 to 1, not pixels")
            # Every class is padded to the same number of keypoints, so another object has none, or a few.
            least = 2 if len(layout) > 1 else 0 if kind in self._hands else JOINTS // 2 if self._hands else 1
            if known(joints.px).sum() >= least:
                side = self._sides.get(name) if side_named(hand) == "unknown" else side_named(hand)
                fields = {"side": side or "unknown", "joints_px": joints.px, "confidence": joints.confidence}
                hands.append(fields | {"box_px": box if len(layout) == 1 else None})
        return hands or [Skip("no hand keypoints", f"{where}: class {name}")]

    def _box(self, kind: str, centre_and_size: np.ndarray, where: str) -> dict[str, Any] | Skip:
        """If no class is called a hand, all are taken for hands, as gestures are."""
        (centre, size), name = centre_and_size, self._names.get(kind, kind)
        if self._hands and kind not in self._hands:
            return Skip("not a hand", f"{where}: class {name}")
        box = np.concatenate([centre - size / 2, centre + size / 2])
        return {"side": self._sides.get(name, "unknown"), "box_px": box, "columns": {"class": name}}


def _by_class(value: Any) -> dict[str, Any]:
    pairs = value.items() if isinstance(value, dict) else enumerate([value] if isinstance(value, str) else value or ())
    return {str(key): item for key, item in pairs}


def _numbers(line: str, count: int) -> tuple[str, np.ndarray, np.ndarray]:
    """The class, the box's corners and the `count` keypoints on a line."""
    cells = line.replace(";", " ").split()
    # Between spaces a comma is a decimal mark; otherwise it is the separator.
    spaced = len(cells) > 2 * count and not any(cell.endswith(",") for cell in cells)
    values = np.array([cell.replace(",", ".") for cell in cells] if spaced else line.replace(",", " ").split(), float)
    width, extra = divmod(len(values) - 5, count)
    if width not in (2, 3) or extra > 2:  # a detection ends with its confidence, and a tracked one with its id
        raise InputError(
            f"{len(values)} numbers, and a hand has {5 + 3 * count} or {5 + 2 * count}: "
            f"class, box, and x y [visibility] of {count} joints"
        )
    centre, size = values[1:3], values[3:5]
    box = np.concatenate([centre - size / 2, centre + size / 2])
    return str(int(values[0])), box, values[5 : 5 + width * count].reshape(count, width)
