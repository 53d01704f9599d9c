"""The one rule by which users' labels find their pictures.

A path that leads to a file from the label file's folder is that file. Any other was written for another layout or
machine, and is looked for by its name in the dataset's folder. A picture that could be another one is not guessed.
"""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from handdata.items import Skip
from handspan.media.photos import SUFFIXES
from handspan.readers.files import walk
from handspan.readers.names import split_of_file, split_of_folder, words

_FOR_PICTURES = {"images", "image", "imgs", "img", "pictures", "photos", "frames", "rgb", "color", "data"}
_FOR_LABELS = {"labels", "annotations"}
_Parts = tuple[str, ...]


def dataset_folder(labels: Path) -> Path:
    """The nearest folder above a label file whose name could be a dataset's."""
    generic = {"images", *_FOR_LABELS}
    return next(f for f in labels.parents if f.name.lower() not in generic and not split_of_folder(f.name))


def as_written(folder: Path, text: str) -> Path:
    """A path as written on any system, from `folder`."""
    written = os.path.expanduser(text.strip().replace("\\", "/"))  # noqa: PTH111  (it never raises)
    return Path(os.path.normpath(folder / written))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def spelling(text: str) -> str:
    """What is the same in a name on every system: macOS and Linux spell accents differently, editors swap spaces,
    and Windows ignores case."""
    return unicodedata.normalize("NFKC", unquote(text.strip())).casefold()


@dataclass
class _Folder:
    path: Path
    parts: _Parts
    files: dict[str, list[str]] = field(default_factory=dict)  # by `spelling`, with and without the suffix

    def holds(self, parts: _Parts) -> Path | None:
        """The file of that name; else the one that differs from it only in its suffix, or in an upload's prefix."""
        name = re.sub(r"^[0-9a-f]{8}-", "", parts[-1]) if "upload" in parts else parts[-1]
        stem, dot, suffix = name.rpartition(".")
        found = self.files.get(parts[-1]) or self.files.get(name) or self.files.get(stem * (dot + suffix in SUFFIXES))
        return self.path / found[0] if found and len(found) == 1 else None


class Pictures:
    """Finds the pictures of the label files in `source`, listing each folder once."""

    def __init__(self, source: Path) -> None:
        self._top = source if source.is_dir() else source.parent
        self._listed: dict[tuple[Path, bool], list[_Folder]] = {}

    def find(self, names: Iterable[str], labels: Path, split: str | None = None) -> dict[str, Path | Skip]:
        """The picture for each name in the file `labels`, which is for `split` or for the one that its path says."""
        paths = {name: as_written(labels.parent, name) for name in names}
        found: dict[str, Path | Skip] = {n: p for n, p in paths.items() if os.path.isfile(p)}  # noqa: PTH113  (ditto)
        if len(found) == len(paths):
            return found
        written: dict[_Parts, dict[str, _Parts]] = {}
        for name in paths:
            parts = _parts(name)
            written.setdefault(parts[:-1], {})[name] = parts
        folders = self._near(labels, [next(iter(members)) for members in written.values()])
        search = _Search(written, folders, labels, split or split_of_file(labels))
        for members in written.values():
            if members.keys() - found.keys():
                found |= search.within(members, paths[next(iter(members))].parent, members.keys() & found.keys())
        # Two paths that came to one picture: it cannot be told whose it is.
        claims = Counter(path for path, _ in {(path, _parts(name)) for name, path in found.items()})
        for name, path in found.items():
            if isinstance(path, Path) and claims[path] > 1 and path != paths[name]:
                found[name] = Skip("picture that several paths could mean", name)
        return {name: found.get(name) or Skip("missing picture", name) for name in paths}

    def _near(self, labels: Path, names: list[str]) -> list[_Folder]:
        """The dataset's folders; and outside it, only those that are named for pictures or by the labels."""
        home = dataset_folder(labels)
        above = {labels.parent.parent, *(f for f in labels.parents if f.is_relative_to(self._top))}
        trees, single = (
            [home] if home.name else [],
            [home, *above, *(as_written(labels.parent, name).parent for name in names)],
        )
        for top in above:
            if not top.is_relative_to(home):
                own_names = {labels.stem, split_of_file(labels) or "", labels.stem.split("_")[-1]} - {""}
                trees += [top / name for name in sorted(_FOR_PICTURES | own_names)]
        # `predict` writes paths from the folder that it ran in.
        single += [as_written(top, n).parent for top in (*above, Path.cwd()) for n in names if len(_parts(n)) > 1]
        places = dict.fromkeys([*((tree, True) for tree in trees), *((folder, False) for folder in single)])
        return list({folder.path: folder for place in places for folder in self._list(*place)}.values())

    def _list(self, top: Path, deep: bool) -> list[_Folder]:
        if (top, deep) not in self._listed:
            folders: dict[Path, _Folder] = {}
            for path in filter(is_picture, walk(top, deep=deep)):
                if path.parent not in folders:
                    folders[path.parent] = _Folder(path.parent, _parts(str(path.parent)))
                for name in (path.name, path.stem):
                    folders[path.parent].files.setdefault(spelling(name), []).append(path.name)
            self._listed[top, deep] = list(folders.values())
        return self._listed[top, deep]


class _Search:
    """Matches the folders that a label file writes with those that exist."""

    def __init__(
        self, written: dict[_Parts, dict[str, _Parts]], folders: list[_Folder], labels: Path, split: str | None
    ) -> None:
        self._folders, self._split, self._home = folders, split, dataset_folder(labels)
        self._hints = {*words(labels.stem), *words(labels.parent.name)} - _FOR_LABELS
        self._ending: dict[_Parts, list[_Folder]] = {}
        for folder in folders:
            for end in _ends(folder.parts):
                self._ending.setdefault(end, []).append(folder)
        self._written_ends = {(len(parts), end) for parts in written for end in _ends(parts)}

    def within(self, members: dict[str, _Parts], place: Path, done: set[str]) -> dict[str, Path | Skip]:
        """The pictures of one written folder, which would be at `place`, apart from those that are `done`."""
        parts = next(iter(members.values()))[:-1]
        end = next((end for end in _ends(parts) if end in self._ending), ())
        folders = self._folders if set(end) <= _FOR_PICTURES else self._ending[end]
        if 2 * len(done) > len(members):  # the folder is the right one, so a namesake elsewhere is another picture
            folders = [folder for folder in folders if folder.path == place]
        offers = []
        for folder in folders:
            if folder.path == place or not self._is_anothers(folder, parts):
                held = {name: path for name, one in members.items() if (path := folder.holds(one))}
                offers += [(self._rank(folder, place, parts, held), held)] if held else []
        found: dict[str, Path | Skip] = {}
        ranks: dict[str, tuple[int, ...]] = {}
        for rank, held in sorted(offers, key=lambda offer: offer[0], reverse=True):
            taken = held.keys() & (found.keys() | done)
            for name in taken - done:
                if ranks[name] == rank:
                    found[name] = Skip("picture that is in several folders", name)
            # A folder that repeats a better one's names holds masks, or another camera's view, and fills no gap.
            if rank[0] or 2 * len(taken) < len(held):
                found |= {name: path for name, path in held.items() if name not in taken}
                ranks |= dict.fromkeys(held.keys() - taken, rank)
        return found

    def _is_anothers(self, folder: _Folder, parts: _Parts) -> bool:
        """Whether the folder is of another split, or is what a sibling of `parts` means: `day1` is not `day2`."""
        shared = _shared_end(parts, folder.parts)
        if shared < len(folder.parts) and (len(parts), folder.parts[-shared - 1 :]) in self._written_ends:
            return True
        wanted, actual = _split_in(parts[-2:]) or self._split, _split_in(self._inside(folder))
        return bool(wanted and actual and wanted != actual)

    def _rank(self, folder: _Folder, place: Path, parts: _Parts, held: dict[str, Path]) -> tuple[int, ...]:
        inside = self._inside(folder)
        return (
            folder.path == place,
            _shared_end(parts, folder.parts),
            folder.path.is_relative_to(self._home),
            len(self._hints.intersection(words(" ".join(inside)))) + (_split_in(inside) == (self._split or "")),
            sum(spelling(name).endswith(path.suffix.lower()) for name, path in held.items()) > 0,
            not _FOR_PICTURES.isdisjoint(inside),
            len(held),
        )

    def _inside(self, folder: _Folder) -> _Parts:
        return _parts(os.path.relpath(folder.path, self._home))


def _parts(text: str) -> _Parts:
    """A path's steps. Label Studio puts `?d=` before a path, and `predict` an apostrophe before a formula."""
    return tuple(
        part for part in re.split(r"[/\\]|\?d=|^'(?=[=+@-])", spelling(text)) if part not in ("", ".", "..")
    ) or ("",)


def _ends(parts: _Parts) -> list[_Parts]:
    """The longest first."""
    return [parts[at:] for at in range(len(parts))]


def _shared_end(first: _Parts, second: _Parts) -> int:
    return len(os.path.commonprefix([first[::-1], second[::-1]]))  # noqa: RUF071  (of steps, not letters)


def _split_in(parts: _Parts) -> str | None:
    return next(filter(None, map(split_of_folder, parts[::-1])), None)
