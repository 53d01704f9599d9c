"""`handspan train`: run or resume one recipe, and register its model."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from handspan.config.recipe import Recipe
from handspan.console import say
from handspan.settings import Settings
from handspan.training.launch import launched
from handspan.training.record import RunRecord


def train(recipe: Recipe, settings: Settings) -> dict[str, Any]:
    stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    name = recipe.run.name or f"{recipe.run.register_as[:100]}-{stamp}"
    recipe, folder = recipe.named(name), settings.storage / "runs" / name
    if record := RunRecord.read(folder):
        record.require_same(recipe)
        if record.result:
            say(f"run {name} has finished already")
            return record.result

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
            driver.fit_finder()
            result = driver.publish()
    replace(driver.record, result=result).write(folder)
    return result
