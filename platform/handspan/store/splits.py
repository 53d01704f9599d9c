"""Carving a validation split from a source that has none, so that neighbouring frames stay on one side."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from handdata.items import Item, Moment

_SHARE = 0.1
# Whole clips are held out if they can make up a share of the rows in this range. Otherwise clips are cut.
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.35
_LEAST_MOMENTS = 5  # a source's only group is not cut if it is shorter

_Key = tuple[str, Moment | None]  # a group, and a moment in it
_Rows = Counter[_Key]


@dataclass(frozen=True)
class Validation:
    groups: frozenset[str] = frozenset()
    moments: frozenset[_Key] = frozenset()  # of the source's only group

    def place(self, item: Item) -> None:
        sample = item.sample
        if sample.split == "train" and sample.group in self.groups:
            sample.split = "val"
        elif sample.split == "train" and _key(item) in self.moments:
            sample.split, sample.group = "val", f"{sample.group}/held out"


@dataclass
class Carver:
    """Sees every item, then says which training rows become validation."""

    _rows: _Rows = field(default_factory=Counter)
    _stated: bool = False
    _boxes_alone: set[bool] = field(default_factory=set)  # such a source is only scored, so none of it is held out

    def see(self, item: Item) -> None:
        self._stated |= item.sample.split == "val"
        if item.sample.split == "train" and not self._stated:
            self._rows[_key(item)] += 1
            if item.sample.has_hand:
                self._boxes_alone.add(item.sample.is_box_alone)

    def validation(self) -> Validation:
        if self._stated or not self._rows or self._boxes_alone == {True}:
            return Validation()
        if all(moment is None for _, moment in self._rows):
            return Validation(carve({group for group, _ in self._rows}))
        units = _units(self._rows, by_group=True)
        loose = {name for name, rows in units.items() if any(moment and not moment.grouped for _, moment in rows)}
        if loose:
            return Validation(frozenset(group for group, _ in _held_out(units, loose)))
        if len(units) > 1:
            return Validation(frozenset(group for name in carve(set(units)) for group, _ in units[name]))
        if len({(moment.clip, moment.time) for _, moment in self._rows if moment}) < _LEAST_MOMENTS:
            return Validation()
        clips = _units(self._rows, by_group=False)
        return Validation(moments=frozenset(_held_out(clips, set(clips))))


def carve(groups: set[str]) -> frozenset[str]:
    """A tenth of the groups, by a hash of their names alone. Of two or more, at least one goes to each side."""
    draws = {group: _draw(group) for group in groups}
    count = sum(draw < _SHARE for draw in draws.values())
    return frozenset(sorted(groups, key=draws.__getitem__)[: min(max(count, 1), len(groups) - 1)])


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) / 2**64


def _key(item: Item) -> _Key:
    sample = item.sample
    return sample.group, item.moment or (Moment(sample.group, (sample.frame,)) if sample.track else None)


def _units(rows: _Rows, by_group: bool) -> dict[str, _Rows]:
    """The rows that must stay together, because they share a clip, a view or a group, each lot under one name."""
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while (above := leaders.get(name, name)) != name:
            name = leaders[name] = leaders.get(above, above)
        return name

    def first(key: _Key) -> str:
        return key[1].clip if key[1] and not (by_group and key[1].grouped) else key[0]

    owners: dict[tuple[str, str], str] = {}
    for key in rows:
        group, moment = key
        links = {"group": group * by_group, **({"clip": moment.clip, "view": moment.view} if moment else {})}
        for link in links.items():
            if link[1]:
                low, high = sorted((leader(owners.setdefault(link, first(key))), leader(first(key))))
                leaders[high] = low
    units: dict[str, _Rows] = {}
    for key, count in rows.items():
        units.setdefault(leader(first(key)), Counter())[key] = count
    return units


def _held_out(units: dict[str, _Rows], divisible: set[str]) -> list[_Key]:
    """Whole units, by the hash of their names; and if those are too few rows, the end of each long clip."""
    total = sum(rows.total() for rows in units.values())
    held: dict[str, Iterable[_Key]] = {}
    share = 0.0
    for name in sorted(units, key=_draw):
        size = units[name].total() / total
        if share + size <= _MOST_SHARE and (_draw(name) < _SHARE or share < _LEAST_SHARE):
            held[name], share = units[name], share + size
    if share < _LEAST_SHARE:
        held |= {name: _last_block(units[name]) for name in divisible - held.keys()}
    return [key for keys in held.values() for key in keys] or [key for name in carve(set(units)) for key in units[name]]


def _last_block(rows: _Rows) -> list[_Key]:
    """About the last tenth of a clip, from the clearest break near there: `take2_90` to `take3_1`, or a gap."""
    counts: Counter[tuple[int, ...]] = Counter()
    for (_, moment), count in rows.items():
        counts[moment.time if moment else ()] += count
    times, total = sorted(counts), rows.total()
    before = accumulate(counts[time] for time in times)
    steps = sorted(b[-1] - a[-1] for a, b in pairwise(times) if a and a[:-1] == b[:-1])
    gap = 10 * steps[len(steps) // 2] if steps else 0

    def clearness(earlier: tuple[int, ...], later: tuple[int, ...], share: float) -> tuple[float, ...]:
        depth, step = next(
            ((at, b - a) for at, (a, b) in enumerate(zip(earlier, later, strict=False)) if a != b), (0, 0)
        )
        fits = _LEAST_SHARE <= share <= _MOST_SHARE
        return fits, -depth * fits, fits and step > gap, -abs(share - _SHARE)

    cuts = [(clearness(a, b, 1 - count / total), b) for (a, b), count in zip(pairwise(times), before, strict=False)]
    start = max(cuts)[1] if cuts else None
    return [key for key in rows if start is not None and key[1] and key[1].time >= start]
