"""`handspan promote` and `handspan rollback`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import handspan
from handcore.errors import InputError, RunError
from handcore.predictor import Predictor
from handdata.detection import detector_scores
from handdata.probe import require_sound
from handdata.protocols import Protocol
from handspan.env.console import say
from handspan.env.machine import MachineMeter
from handspan.env.settings import Settings
from handspan.evaluation.estimates import Estimate, differences
from handspan.evaluation.results import evaluate_all, own_labels
from handspan.evaluation.tasks import Task
from handspan.evaluation.tracking import log_results
from handspan.registry.aliases import Alias
from handspan.registry.client import client_for
from handspan.registry.models import resolve
from handspan.store.datasets import Dataset, Store
from handspan.store.reading import read_rows, spread

_DETECTOR_ROWS = 192
_DETECTOR_ALLOWANCE = 0.03  # of the pictures, so that a few borderline ones do not decide

_SPLITS = ("val", "test", "train")  # in order of preference, where a name gives none


def promote(
    model: str, alias: str, data: Sequence[str], protocol: Protocol | None, force: bool, settings: Settings
) -> dict[str, Any]:
    """Moves the alias to `model`, unless it scores worse than the alias's version on any of the datasets."""
    if not model.startswith("models:"):
        raise InputError(
            f"'{model}' is not a registered version, so it cannot have an alias: give models:/NAME/VERSION"
        )
    datasets = [Store(settings.storage).open(name, _SPLITS) for name in data]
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
        if holder.detector and not candidate.detector:
            raise RunError(
                f"{champion} finds hands, and {uri} has no finder, so it would report one in every picture. "
                f"Give it one with `handspan attach {uri} --finder {champion}`, or add --force."
            )
        datasets = datasets or _validation_sets(Store(settings.storage), holder, candidate)
        tasks = _fair(candidate, holder, [Task.of(one, protocol) for one in datasets], bool(data))
        scores = _compare(candidate, holder, tasks, settings)
        scores += _compare_detectors(candidate, holder, [task.dataset for task in tasks])
    # Written so that a score of NaN counts as worse.
    worse = [score for score in scores if not score["candidate"] <= score["champion"] + score.get("allowance", 0)]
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


def _validation_sets(store: Store, *models: Predictor) -> list[Dataset]:
    """Those of both models. Scored only on its own set, a candidate from another domain would always win."""
    names = [name for model in models for name in model.lineage.validation_sets()]
    if not names:
        raise InputError("neither model was validated on a dataset: give --data NAME[:SPLIT] to compare them on")
    try:
        return [store.open(name, _SPLITS) for name in dict.fromkeys(names)]
    except InputError as error:
        raise InputError(f"{error} Give --data NAME[:SPLIT] to compare the models on.") from None


def _fair(candidate: Predictor, champion: Predictor, tasks: Sequence[Task], given: bool) -> list[Task]:
    """Those on which a score means something. One that the user gave is never left out in silence."""

    def fault_of(task: Task) -> str | None:
        if candidate.lineage.training_groups.among(task.dataset.groups):
            return f"{candidate.name} trained on part of {task.dataset}, so its score there proves nothing"
        if (own_labels(candidate, task) | own_labels(champion, task))[task.protocol.scorable(task.samples)].all():
            return f"{task.dataset} has one of the models' own labels, so a score there is agreement and not accuracy"
        return None

    faults = list(map(fault_of, tasks))
    for fault in filter(None, faults):
        if given or all(faults):
            raise RunError(f"{fault}. Give other --data NAME[:SPLIT], or add --force.")
        say(f"note: {fault}. It is left out.")
    return [task for task, fault in zip(tasks, faults, strict=True) if not fault]


def _compare_detectors(candidate: Predictor, champion: Predictor, datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    """The shares of pictures whose hand each misses, and in which each reports one beside it."""
    if not (candidate.detector and champion.detector):
        return []
    scores = []
    for dataset in datasets:
        rows = read_rows(spread(dataset.row_groups, _DETECTOR_ROWS))
        new, old = (detector_scores(detector, rows) for detector in (candidate.detector, champion.detector))
        shares = {"hands_missed": (1 - new["found"], 1 - old["found"])}
        if "found_beside" in new:
            shares["found_beside"] = (new["found_beside"], old["found_beside"])
        scores += [
            {"data": str(dataset), "objective": name, "candidate": a, "champion": b, "allowance": _DETECTOR_ALLOWANCE}
            for name, (a, b) in shares.items()
        ]
    return scores


def _compare(
    candidate: Predictor, champion: Predictor, tasks: Sequence[Task], settings: Settings
) -> list[dict[str, Any]]:
    """With the candidate's score less the champion's, and the paired 95% interval of that."""
    meter, scores = MachineMeter(), []
    results = evaluate_all([candidate, champion], tasks, settings)
    for task, (new, old) in zip(tasks, results, strict=True):
        objective = task.protocol.objective
        gap = differences(new.scores, old.scores, new.units).get(objective, Estimate(np.nan))
        if old.warning:
            say(f"note: {old.warning}")
        scores.append(
            {
                "data": str(task.dataset),
                "protocol": task.protocol.name,
                "objective": objective,
                "candidate": new.scores.numbers[objective],
                "champion": old.scores.numbers[objective],
                "difference": gap.value,
                "interval": gap.interval,
            }
        )
    log_results([result for pair in results for result in pair], meter.read(), settings)
    return scores
