"""`handspan train`: check, run or resume one recipe, and register its model."""

import secrets
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from handspan.config.recipe import Recipe, settings_json
from handspan.env.console import say
from handspan.env.lease import lease
from handspan.env.location import Location, require_empty_folder
from handspan.env.settings import Settings
from handspan.training.launch import check_recipes, launched, pinned
from handspan.training.record import RunRecord


def train(recipe: Recipe, settings: Settings, out: Path | None = None) -> dict[str, Any]:
    """With `out`, the model is written to that folder instead of being registered."""
    stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    name = recipe.run.name or f"{recipe.run.register_as[:100]}-{stamp}"
    recipe, folder = recipe.named(name), _folder(name, settings)
    record = RunRecord.read(folder)
    with nullcontext() if record and record.result else lease(folder):  # a finished run is only read
        return _train(recipe, settings, folder, out)


def _train(recipe: Recipe, settings: Settings, folder: Location, out: Path | None) -> dict[str, Any]:
    name = recipe.run.name
    if record := RunRecord.read(folder):
        recipe = record.resumed(recipe)
        if record.result:
            say(f"run {name} has finished already")
            return record.result
    if out:
        require_empty_folder(out)

    @cache
    def start() -> Any:
        from handspan.training.start import Start

        return None if record else Start.of(recipe, settings)

    with launched([recipe], settings, record.pins if record else None, lambda _: start()) as pins:
        from handspan.training.driver import Driver

        if record:
            driver = Driver.resume(recipe, settings, folder, record)
        else:
            driver = Driver.begin(recipe, settings, folder, start(), pins)
        say(f"run {name}; if it stops, the same command with run.name={name} resumes it")
        with driver.log.closing():
            driver.fit()
            driver.fit_other_parts()
            result = driver.publish(out)
    replace(driver.record, result=result).write(folder)
    return result


def resolved(recipe: Recipe, settings: Settings) -> dict[str, Any]:
    """Every key of the run, after each check that needs no cluster. Nothing is written, rendered or downloaded."""
    record = RunRecord.read(_folder(recipe.run.name, settings)) if recipe.run.name else None
    if record:
        recipe = record.resumed(recipe)
    pins, orders, _ = pinned([recipe], settings, record.pins if record else None)
    check_recipes([recipe], settings, None if orders else pins)
    for order in orders:
        say(f"the run would first render {order.rows} hands into the dataset '{order.name}'")
    from handspan.training.start import Start

    model = record.model if record else settings_json(Start.of(recipe, settings, download=False).model.settings)
    return recipe.model_dump(mode="json") | {"model": model}


def _folder(name: str, settings: Settings) -> Location:
    return settings.storage / "runs" / name
