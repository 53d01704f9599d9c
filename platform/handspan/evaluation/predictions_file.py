"""Any tool's hands as JSON Lines. A line answers for a row, by `data dump`'s id, or for a picture, by its path."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import JOINTS, WRIST
from handdata.answers import Answers
from handspan.env.console import say
from handspan.env.drafts import replacing
from handspan.evaluation.tasks import Task
from handspan.readers.files import reading
from handspan.readers.names import is_blank, side_named
from handspan.store.checks import unit_problem
from handspan.store.datasets import Dataset, Reference
from handspan.store.pictures import dumped_stem

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", ".csv")  # the last, to say what is wrong with it
_SHAPES = {"joints_px": (JOINTS, 2), "joints_mm": (JOINTS, 3), "wrist_mm": (3,)}
_EXAMPLE = '{"id": 0, "hands": [{"joints_mm": [[x, y, z], ...]}]}'
_HANDS_CHECKED = 200
_FARTHEST = 1e9  # a joint beyond it counts as not given

Offer = tuple[list[int], np.ndarray]  # the places of some rows, and of the hands that may answer for them
_ByPath = dict[tuple[str, ...], list[list[int]]]  # the places of each such picture's rows


@dataclass(frozen=True, slots=True)
class _Line:
    number: int
    key: int | str  # an id, or a picture's path
    data: str | None
    hands: range


@dataclass(frozen=True)
class PredictionsFile:
    name: str
    hands: Answers
    lines: list[_Line]
    makers: frozenset[str]  # the models that its lines name, or else its own name

    @classmethod
    def read(cls, path: Path) -> "PredictionsFile":
        lines, makers = [], set()
        columns: list[list[Any]] = [[] for _ in range(len(_SHAPES) + 2)]
        with reading(path), path.open(encoding="utf-8-sig") as file:
            for number, text in enumerate(file, 1):
                if not text.strip():
                    continue
                with reading(f"{path}, line {number}"):
                    record, start = _record(text), len(columns[0])
                    for hand in record["hands"] or ():
                        for column, value in zip(columns, _hand(hand), strict=True):
                            column.append(value)
                    lines.append(_Line(number, _key(record), _data(record), range(start, len(columns[0]))))
                    makers.add(str(record.get("labeller") or record.get("model") or ""))
        if not lines:
            raise InputError(f"{path} is empty: give a line for each row, such as {_EXAMPLE}")
        px, mm, wrists = (np.reshape(one, (-1, *shape)) for one, shape in zip(columns, _SHAPES.values(), strict=False))
        for values in (px, mm, wrists):
            values[~(np.abs(values) < _FARTHEST).all(axis=-1)] = np.nan
        mm -= np.where(np.isnan(wrists), 0, np.nan_to_num(mm[:, WRIST]))[:, None]
        hands = Answers(px, mm, wrists, np.array(columns[3], object), np.array(columns[4], object))
        _check_units(path, hands)
        return cls(str(path), hands, lines, frozenset(makers - {""} or {path.stem}))

    def require_fit(self, tasks: Sequence[Task]) -> None:
        """Refuses what would be scored wrongly in silence."""
        versions = {(task.dataset.name, task.dataset.version) for task in tasks}
        if len(versions) > 1 and any(isinstance(line.key, int) and not line.data for line in self.lines):
            raise InputError(
                f"{self.name} does not say which dataset each id is from. "
                'Give each line its "data", as `data dump --pictures` does, or score one dataset at a time.'
            )
        for protocol in (task.protocol for task in tasks):
            needed = "joints_px" if protocol.whole or protocol.space == "2d" else "joints_mm"
            if protocol.occluded:
                raise InputError(f"protocol '{protocol.name}' changes the pictures, so it needs a model, not a file")
            if len(self.hands) and np.isnan(getattr(self.hands, needed)).all():
                other = "; try --protocol 2d" if needed == "joints_mm" else ""
                raise InputError(f"{self.name} has no {needed}, which protocol '{protocol.name}' needs{other}")

    def offers(self, task: Task) -> list[Offer]:
        """What each line offers, without the lines that are for other data."""
        index, taken = _Index(task), dict[int, int]()
        ours = {data for data in {line.data for line in self.lines} if _names(data, task.dataset)}
        lines, offers = [line for line in self.lines if line.data in ours], []
        for line in lines:
            try:
                places = index.places(line.key)
            except InputError as error:
                raise InputError(f"{self.name}, line {line.number}: {error}") from None
            for at in places:
                if taken.setdefault(at, line.number) != line.number:
                    raise InputError(
                        f"{self.name}: lines {taken[at]} and {line.number} both answer for row {task.rows[at].id}, "
                        f"{task.samples[at].source}. Put all of its hands on one line."
                    )
            if places:
                offers.append((places, np.array(line.hands, int)))
        if not offers:
            first, row = (lines or self.lines)[0], task.rows[0]
            raise InputError(
                f"no line of {self.name} is for {task.dataset}: line {first.number} is for {first.key!r}"
                f"{f' of {first.data}' if first.data else ''}, and the first row is {row.id}, {row.sample.source}"
            )
        if others := len(lines) - len(offers):
            say(f"note: {others} lines of {self.name} are for no row of {task.dataset}, and are not scored")
        return offers


def is_predictions_file(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not (name.startswith("models:") or Path(name).expanduser().is_dir())


def write_predictions(path: Path, answered: Sequence[tuple[Task, Answers, list[Offer]]], maker: dict[str, str]) -> None:
    """A line for each row, with all that was offered for it. A row that several tasks share stands once."""
    written = set()
    with replacing(path) as draft, draft.open("w") as file:
        for task, hands, offers in answered:
            data = str(Reference(task.dataset.name, task.dataset.version))
            for place, among in ((place, among) for places, among in offers for place in places):
                if (key := (data, task.rows[place].id)) not in written:
                    written.add(key)
                    listed = [_as_json(hands, at) for at in among if np.isfinite(hands.joints_mm[at]).all()]
                    print(json.dumps({"id": key[1], "data": data, **maker, "hands": listed}), file=file)


def _as_json(hands: Answers, at: int) -> dict[str, Any]:
    texts = {name: text for name in ("side", "track_id") if (text := getattr(hands, name)[at])}
    return {name: getattr(hands, name)[at].round(4).tolist() for name in _SHAPES} | texts


class _Index:
    """From an id or a path to the places of its rows."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._by_id = {row.id: at for at, row in enumerate(task.rows)}
        manifest = task.dataset.manifest
        self._ids = range(sum(manifest.counts.values()) + sum(manifest.skipped.values()))

    def places(self, key: int | str) -> list[int]:
        if isinstance(key, int):
            if key not in self._by_id and key not in self._ids:
                raise InputError(f"{self._task.dataset} has no row {key}; was the file made from another dataset?")
            return [self._by_id[key]] if key in self._by_id else []
        parts = _parts(key)
        sources, endings = self._paths
        found = next((sources[parts[at:]] for at in range(len(parts)) if parts[at:] in sources), endings.get(parts, []))
        if len(found) > 1:
            raise InputError(f"{len(found)} pictures of {self._task.dataset} are called {key}; give `data dump`'s ids")
        return found[0] if found else []

    @cached_property
    def _paths(self) -> tuple[_ByPath, _ByPath]:
        """The pictures by their whole paths, and by how those end: `predict` may have run in any folder."""
        sources: _ByPath = defaultdict(list)
        endings: _ByPath = defaultdict(list)
        for places in self._task.pictures:
            first = self._task.rows[places[0]]
            sources[(f"{dumped_stem(self._task.dataset, first)}.png",)].append(places)
            sources[parts := _parts(first.sample.source)].append(places)
            for at in range(1, len(parts)):
                endings[parts[at:]].append(places)
        return sources, endings


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.strip().replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _names(data: str | None, dataset: Dataset) -> bool:
    named = Reference.parse(data or dataset.name)
    return named.name == dataset.name and named.version in (None, dataset.version)


def _record(text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise InputError(f"it is not one whole JSON object, such as {_EXAMPLE}")
    record = {key.strip().lower(): value for key, value in record.items()}
    if not isinstance(record.get("hands", 0), list | None):
        raise InputError(f"`hands` must be a list, and an empty one for a miss: {_EXAMPLE}")
    return record


def _key(record: dict[str, Any]) -> int | str:
    if (given := record.get("id")) is not None:
        with suppress(ValueError):
            if (number := float(str(given))).is_integer():
                return int(number)
        raise InputError(f"`id` must be a whole number from `data dump`, not {given!r:.80}")
    if "video" in record and "frame" in record:
        return f"{record['video']}#{record['frame']}"
    if not isinstance(record.get("image"), str):
        raise InputError("it has no `id`, from `data dump`, and no `image`")
    return record["image"]


def _data(record: dict[str, Any]) -> str | None:
    return data if isinstance(data := record.get("data"), str) else None


def _hand(given: Any) -> list[Any]:
    """The fields of `Answers`."""
    hand = {key.strip().lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
    if not hand.keys() & {"joints_mm", "joints_px"}:
        raise InputError("each hand must be an object with `joints_mm` or `joints_px`")
    side = "" if is_blank(said := hand.get("side")) else side_named(said)
    if side == "unknown":
        raise InputError(f"side must be left, right or null, not {said!r:.80}")
    track_id = "" if hand.get("track_id") is None else str(hand["track_id"])
    return [*(_array(hand.get(name), name, shape) for name, shape in _SHAPES.items()), side, track_id]


def _array(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Nested or flat. It, or any joint, may be null."""
    if not given:
        return np.full(shape, np.nan)
    with suppress(TypeError, ValueError):
        if len(shape) == 2 and len(given) == JOINTS and None in given:
            given = [[None] * shape[1] if joint is None else joint for joint in given]
        array = np.array(given, dtype=float)
        if array.squeeze().shape in (shape, (np.prod(shape),)):
            return array.reshape(shape)
    raise InputError(f"`{name}` must be {' lists of '.join(map(str, shape))} numbers")


def _check_units(path: Path, hands: Answers) -> None:
    if problem := unit_problem(hands.joints_mm[:: len(hands) // _HANDS_CHECKED + 1]):
        if problem.endswith("like metres"):
            raise InputError(f"in {path}, {problem}. Multiply them by 1000.")
        say(f"note: in {path}, {problem}")
    pixels = np.abs(hands.joints_px[~np.isnan(hands.joints_px)])
    if pixels.any() and pixels.max() <= 2:
        raise InputError(
            f"in {path}, joints_px look like shares of the picture. Multiply them by its width and height."
        )
