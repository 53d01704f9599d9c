"""`handspan tune`: run or resume a campaign, write its tables, and register its winner."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import yaml

from handcore.errors import InputError, RunError
from handspan.config.campaign import Campaign, Range
from handspan.config.recipe import Recipe, model_settings
from handspan.env.settings import Settings
from handspan.store.datasets import Store
from handspan.training.inputs import Pins, pin, recipe_inputs
from handspan.training.launch import launched
from handspan.training.record import RunRecord
from handspan.tuning import identity
from handspan.tuning.trials import Ledger

if TYPE_CHECKING:
    from handspan.tuning.book import Book


def tune(campaign: Campaign, settings: Settings) -> dict[str, Any]:
    base = campaign.recipe({})
    name = identity.name_of(campaign, settings.storage / "campaigns")
    folder = settings.storage / "campaigns" / name
    ledger = Ledger.read(folder)
    if ledger:
        identity.require_same(campaign, ledger, name)
    if ledger and not base.run.name and _newer_data(campaign, settings, ledger):
        raise InputError(
            f"campaign {name} ran on dataset versions {ledger.pins}, and there are newer ones. "
            f"Add run.name={name} to go on with it, or another run.name to start again."
        )
    recipes = [campaign.recipe(params) for _, params in campaign.corners()]

    def check(pins: Pins | None) -> None:
        _require_validation(base, settings, pins)
        _build_models(campaign, settings)

    with launched(recipes, settings, ledger.pins if ledger else None, check, campaign.spec.concurrency) as pins:
        from handspan.registry.client import client_for
        from handspan.registry.runs import RunLog
        from handspan.tuning.book import Book
        from handspan.tuning.ray_tune import run_trials

        if ledger:
            log = RunLog.reopen(client_for(settings), settings, ledger.run_id)
            ledger.config = identity.config_of(campaign)  # format 1 had none
        else:
            log = RunLog.start(client_for(settings), settings, name, {"handspan.campaign": campaign.name})
            ledger = Ledger(log.run_id, pins, identity.config_of(campaign))
            ledger.write(folder)
            log.log_config(
                campaign.spec.model_dump(mode="json", exclude={"trials", "seeds", "concurrency", "variants"})
            )
        book = Book(campaign, name, settings, folder, ledger, log)
        with log.closing():
            try:
                if len(ledger.trials) < campaign.budget or any(t.status == "running" for t in ledger.trials):
                    run_trials(book)
            finally:
                for trial in ledger.trials:
                    book.close(trial)
                book.sweep()
            return _conclude(book)


def _newer_data(campaign: Campaign, settings: Settings, ledger: Ledger) -> bool:
    return not pin(campaign.recipe({}), Store(settings.storage)).items() <= ledger.pins.items()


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
    for where, params in campaign.corners():
        recipe = campaign.recipe(params)
        texts = [value for value in vars(model_settings(recipe.model)).values() if isinstance(value, str)]
        ranged = any(isinstance(campaign.spec.space.get(key), Range) for key in params)
        if not ranged and (key := (*texts, recipe.init_from)) not in built:
            built.add(key)
            try:
                Start.of(recipe, settings)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None


def _conclude(book: "Book") -> dict[str, Any]:
    from handspan.training.driver import Driver
    from handspan.tuning.tables import result_files

    trials, winner = book.ledger.trials, book.ledger.leader
    if winner is None:
        raise RunError(f"no trial finished. The last: {trials[-1].error}")
    record = RunRecord.read(book.folder_of(winner))
    if record is None:
        raise InputError(f"the winning trial's files are missing from {book.folder_of(winner)}")
    driver = Driver.resume(book.recipe_of(winner), book.settings, book.folder_of(winner), record)
    with driver.log.closing():
        driver.fit_other_parts()
        published = driver.publish()

    recipe = book.campaign.recipe(winner.params).model_dump(mode="json") | {"model": record.model}
    recipe["run"]["name"] = None
    files = result_files(book.campaign, trials) | {"best.yaml": yaml.safe_dump(recipe, sort_keys=False).encode()}
    for name, data in files.items():
        book.folder.write(name, data)
        book.log.log_file(name, data)
    book.log.client.set_tag(book.log.run_id, "handspan.model", published["model"])
    return {
        "model": published["model"],
        "run_id": book.log.run_id,
        "run_name": book.name,
        "objective": book.campaign.spec.objective,
        "winner": winner.number,
        "metrics": published["metrics"],
        "trials": [{key: value for key, value in asdict(trial).items() if key != "history"} for trial in trials],
        "recipe": str(book.folder / "best.yaml"),
        "files": {name: str(book.folder / name) for name in files},
        "table": files["table.md"].decode(),
    }
