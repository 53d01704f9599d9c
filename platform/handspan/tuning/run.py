"""`handspan tune`: run or resume a campaign, write its tables, and register its winner."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from handcore.cards import POSE
from handcore.errors import InputError, RunError
from handnets.parts import PARTS
from handspan.config.campaign import Campaign, Range
from handspan.config.recipe import Recipe, model_settings
from handspan.env.console import say
from handspan.env.lease import lease
from handspan.env.location import Location, require_empty_folder
from handspan.env.settings import Settings
from handspan.store.datasets import Store
from handspan.training.inputs import Pins, pin, recipe_inputs
from handspan.training.launch import launched
from handspan.training.logs import log_inputs, open_log
from handspan.training.record import RunRecord
from handspan.tuning import identity
from handspan.tuning.trials import CampaignState, Trial

if TYPE_CHECKING:
    from handspan.training.driver import Driver
    from handspan.tuning.runner import CampaignRunner


def tune(campaign: Campaign, settings: Settings, out: Path | None = None) -> dict[str, Any]:
    """With `out`, the winner is written to that folder instead of being registered."""
    if out:
        require_empty_folder(out)
    name = identity.name_of(campaign, settings.storage / "campaigns")
    folder = settings.storage / "campaigns" / name
    with lease(folder):
        return _tune(campaign, settings, name, folder, out)


def _tune(campaign: Campaign, settings: Settings, name: str, folder: Location, out: Path | None) -> dict[str, Any]:
    base, state = campaign.recipe({}), CampaignState.read(folder)
    if state:
        identity.require_same(campaign, state, name)
        state.config = identity.config_of(campaign)  # format 1 had none
        newest = pin(base, Store(settings.storage))
        state.pins = newest | state.pins  # other `finder` keys may name another dataset
        if not base.run.name and not newest.items() <= state.pins.items():
            raise InputError(
                f"campaign {name} ran on dataset versions {state.pins}, and there are newer ones. "
                f"Add run.name={name} to go on with it, or another run.name to start again."
            )
    recipes = [campaign.recipe(params) for _, params in campaign.boundary_configs()]

    def check(pins: Pins | None) -> None:
        _require_validation(base, settings, pins)
        _build_models(campaign, settings)

    with launched(recipes, settings, state.pins if state else None, check, campaign.spec.concurrency) as pins:
        from handspan.tuning.runner import CampaignRunner

        log = open_log(settings, folder, name, {"handspan.campaign": campaign.name}, state.run_id if state else None)
        is_new = state is None
        state = state or CampaignState(log.run_id, pins, identity.config_of(campaign))
        state.run_id = log.run_id
        state.write(folder)
        if is_new:
            log_inputs(log, recipe_inputs(base, Store(settings.storage), pins))
            log.log_config(
                campaign.spec.model_dump(mode="json", exclude={"trials", "seeds", "concurrency", "variants"})
            )
        runner = CampaignRunner(campaign, name, settings, folder, state, log)
        with log.closing():
            _run_what_is_left(runner)
            return _conclude(runner, out)


def _run_what_is_left(runner: "CampaignRunner") -> None:
    from handspan.tuning.dispatch import Dispatcher

    if runner.settings.use_ray:
        from handspan.tuning.ray_tune import run_trials
    else:
        from handspan.tuning.local import run_trials

    trials = runner.state.trials
    try:
        if len(trials) < runner.campaign.budget or any(trial.status == "running" for trial in trials):
            run_trials(Dispatcher(runner))
        while runner.reopen_lost_winner():
            run_trials(Dispatcher(runner))
    finally:
        for trial in trials:
            if trial.status == "running":
                runner.close(trial)
            else:
                runner.log_status(trial)  # a driver may have died before it could
        runner.sweep()


def _require_validation(recipe: Recipe, settings: Settings, pins: Pins | None) -> None:
    if pins is None:  # the data is still to be rendered, and will have a validation split
        return
    last = recipe_inputs(recipe, Store(settings.storage), pins)[list(recipe.all_stages)[-1]]
    deciding = [one.dataset for one in last.scored if one.objective]
    if not deciding:
        raise InputError("a campaign compares trials on validation data, and there is none: set data.val")
    for dataset in deciding:
        if dataset.split == "test" or str(dataset) in map(str, last.sources):
            raise InputError(f"data.val: a campaign cannot choose by {dataset}, which is test or training data")


def _build_models(campaign: Campaign, settings: Settings) -> None:
    """Builds each backbone and parent once, so that a wrong name or a failed download shows now."""
    from handspan.training.start import Start

    built = set()
    for where, params in campaign.boundary_configs():
        recipe = campaign.recipe(params)
        texts = [value for value in vars(model_settings(recipe.model)).values() if isinstance(value, str)]
        ranged = any(isinstance(campaign.spec.space.get(key), Range) for key in params)
        if not ranged and (key := (*texts, recipe.init_from)) not in built:
            built.add(key)
            try:
                Start.of(recipe, settings)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None


def _driver_of(winner: Trial, runner: "CampaignRunner") -> "Driver":
    """The winner's own run or, if the `finder` keys have changed since, a new one round the same pose checkpoints."""
    from handspan.training.driver import Driver
    from handspan.training.start import Start

    recipe, settings, folder = runner.recipe_of(winner), runner.settings, runner.folder_of(winner)
    record = RunRecord.read(folder)
    if record is None:
        raise InputError(f"the winning trial's files are missing from {folder}")
    if identity.winner_keys(Recipe.model_validate(record.recipe)) == identity.winner_keys(recipe):
        return Driver.resume(recipe, settings, folder, record)
    say(f"the finder keys have changed, so trial {winner.number} becomes a new version")
    if record.parent:  # an alias may have moved since
        recipe = recipe.model_copy(update={"init_from": record.parent["name"]})
    start = Start.of(recipe, settings)
    for part in PARTS.keys() - {POSE}:
        (folder / part).delete()
    return Driver.begin(recipe, settings, folder, start, runner.state.pins, {"mlflow.parentRunId": runner.log.run_id})


def _conclude(runner: "CampaignRunner", out: Path | None) -> dict[str, Any]:
    from handspan.tuning.tables import result_files

    trials, winner = runner.state.trials, runner.winner()
    if winner is None:
        raise RunError(f"no trial finished. The last: {trials[-1].error}")
    driver = _driver_of(winner, runner)
    with driver.log.closing():
        driver.fit_other_parts()
        published = driver.publish(out)

    recipe = runner.campaign.recipe(winner.params).model_dump(mode="json") | {"model": driver.record.model}
    recipe["run"]["name"] = None
    files = result_files(runner.campaign, trials) | {"best.yaml": yaml.safe_dump(recipe, sort_keys=False).encode()}
    for name, data in files.items():
        runner.folder.write(name, data)
        runner.log.log_file(name, data)
    runner.log.set_tag("handspan.model", published["model"])
    return {
        "model": published["model"],
        "run_id": runner.log.run_id,
        "run_name": runner.name,
        "objective": runner.campaign.spec.objective,
        "winner": winner.number,
        "metrics": published["metrics"],
        "trials": [{key: value for key, value in asdict(trial).items() if key != "history"} for trial in trials],
        "recipe": str(runner.folder / "best.yaml"),
        "files": {name: str(runner.folder / name) for name in files},
        "table": files["table.md"].decode(),
    }
