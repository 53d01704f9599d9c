"""`handspan promote` and `handspan rollback`."""

from collections.abc import Sequence
from typing import Any

import handspan
from handcore.errors import InputError, RunError
from handcore.predictor import Predictor
from handdata.probe import require_sound
from handdata.protocols import Protocol
from handspan.env.settings import Settings
from handspan.evaluation.results import Task, evaluate_all
from handspan.registry.aliases import Alias
from handspan.registry.client import client_for
from handspan.registry.models import resolve
from handspan.store.datasets import Store

_SPLITS = ("val", "test", "train")  # in order of preference, where a name gives none


def promote(
    model: str, alias: str, data: Sequence[str], protocol: Protocol | None, force: bool, settings: Settings
) -> dict[str, Any]:
    """Moves the alias to `model`, unless it scores worse than the alias's version on any of the datasets."""
    if not model.startswith("models:"):
        raise InputError(
            f"'{model}' is not a registered version, so it cannot have an alias: give models:/NAME/VERSION"
        )
    for name in data:
        Store(settings.storage).open(name, _SPLITS)
    pointer, uri = _alias_of(model, alias, settings)
    candidate = handspan.load(uri)
    require_sound(candidate)
    champion = pointer.current()
    scores = []
    if champion not in (None, uri) and not force:
        try:
            holder = handspan.load(str(champion))
            require_sound(holder)
        except InputError as error:
            raise InputError(f"{pointer} cannot be scored: {error}. Add --force to replace it.") from None
        scores = _compare(candidate, holder, data or _validation_sets(holder, candidate), protocol, settings)
    # Written so that a score of NaN counts as worse.
    worse = [score for score in scores if not score["candidate"] <= score["champion"]]
    if not worse:
        if pointer.current() != champion:
            raise RunError(f"{pointer} moved while {uri} was being scored. Run the command again.")
        pointer.move(uri)
    return {"model": uri, "alias": str(pointer), "previous": champion, "promoted": not worse, "scores": scores}


def roll_back(model: str, alias: str, settings: Settings) -> dict[str, Any]:
    """`model` is NAME, models:/NAME or models:/NAME@ALIAS."""
    name, _, named = model.removeprefix("models:/").partition("@")
    if "/" in name:
        raise InputError(f"'{model}' is not a model's name: give NAME or models:/NAME@ALIAS")
    pointer, current = _alias_of(f"models:/{name}@{named or alias}", named or alias, settings)
    return {"model": pointer.move_back(), "alias": str(pointer), "previous": current}


def _alias_of(model: str, alias: str, settings: Settings) -> tuple[Alias, str]:
    uri, _ = resolve(model, settings)
    return Alias(client_for(settings), uri.split("/")[1], alias), uri


def _validation_sets(*models: Predictor) -> list[str]:
    """Those of both models. Scored only on its own set, a candidate from another domain would always win."""
    names = [name for model in models for name in model.lineage.validation_sets()]
    if not names:
        raise InputError("neither model was validated on a dataset: give --data NAME[:SPLIT] to compare them on")
    return list(dict.fromkeys(names))


def _compare(
    candidate: Predictor, champion: Predictor, data: Sequence[str], protocol: Protocol | None, settings: Settings
) -> list[dict[str, Any]]:
    try:
        datasets = [Store(settings.storage).open(name, _SPLITS) for name in data]
    except InputError as error:
        raise InputError(f"{error} Give --data NAME[:SPLIT] to compare the models on.") from None
    tasks = [Task.of(dataset, protocol) for dataset in datasets]
    results = evaluate_all([candidate, champion], tasks, settings)
    return [
        {
            "data": str(task.dataset),
            "protocol": task.protocol.name,
            "objective": task.protocol.objective,
            "candidate": new.scores.numbers[task.protocol.objective],
            "champion": old.scores.numbers[task.protocol.objective],
        }
        for task, new, old in zip(tasks, results[::2], results[1::2], strict=True)
    ]
