"""What is to be scored: a dataset's labels, and a protocol that they support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from handcore.errors import InputError
from handdata.protocols import PROTOCOLS, WHOLE, Protocol, first_supported
from handdata.sample import NO_HAND, Row, Sample
from handspan.env.console import say
from handspan.store.datasets import Dataset, Store
from handspan.store.pictures import by_picture
from handspan.store.reading import iter_rows

_SPLITS = ("test", "val", "train")  # in order of preference, where a name gives none
_EVERY_SPLIT = ":all"
_LABELLED_BOXES = {"joints", "label", "publisher", NO_HAND}  # the others are guesses at where to crop


@dataclass(frozen=True)
class Task:
    dataset: Dataset
    rows: list[Row]  # without their pictures
    protocol: Protocol

    @classmethod
    def of(cls, dataset: Dataset, protocol: Protocol | None, rows: list[Row] | None = None) -> "Task":
        """With no `protocol`, the first that the labels support."""
        rows = rows or labels_of(dataset)
        samples = [row.sample for row in rows]
        protocol = protocol or first_supported(samples, str(dataset))
        if not protocol.whole:
            protocol.require(samples, str(dataset))
        elif guessed := {sample.box_from for sample in samples} - _LABELLED_BOXES:
            raise InputError(
                f"{dataset} cannot be scored by protocol 'whole', which needs labelled boxes: its own are "
                f"'{min(guessed)}'"
            )
        elif not protocol.scorable(samples).any():
            protocol = replace(PROTOCOLS["2d"], name=protocol.name, given=protocol.given)
        return cls(dataset, rows, protocol)

    @cached_property
    def samples(self) -> list[Sample]:
        return [row.sample for row in self.rows]

    @cached_property
    def pictures(self) -> list[list[int]]:
        return by_picture(self.rows)

    @cached_property
    def picture_of(self) -> np.ndarray:
        """[N]: each row's place among `pictures`."""
        numbers = np.repeat(np.arange(len(self.pictures)), [*map(len, self.pictures)])
        return numbers[np.argsort(np.concatenate(self.pictures))]


def labels_of(dataset: Dataset) -> list[Row]:
    return list(iter_rows(dataset.row_groups, pictures=False))


def tasks_named(store: Store, name: str, protocols: Sequence[Protocol]) -> list[Task]:
    """One for each protocol, on the split that `name` gives or else the first that has labels.

    With no protocols it is `default`, or `whole` for boxes alone.
    """
    every = name.lower().endswith(_EVERY_SPLIT)
    named = store.open(name[: -len(_EVERY_SPLIT)] if every else name)
    splits = [named.split] if named.split or every else [split for split in _SPLITS if split in named.manifest.counts]
    refusals: list[InputError] = []
    for dataset in (replace(named, split=split) for split in splits):
        rows = labels_of(dataset)
        boxes_alone = all(row.sample.is_box_alone or not row.sample.has_hand for row in rows)
        wanted = protocols or [WHOLE if boxes_alone else PROTOCOLS["default"]]
        try:
            tasks = [Task.of(dataset, protocol, rows) for protocol in wanted]
        except InputError as error:
            refusals.append(error)
            continue
        if refusals:
            say(f"note: scoring {dataset}, since the {splits[0]} split lacks the labels")
        return tasks
    raise refusals[0]
