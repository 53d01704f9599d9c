"""One trial as the process that runs it sees it: the job of `handspan train`, without registering."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from handcore.errors import InputError, RunError
from handnets.loop.fit import Report
from handspan.config.recipe import Recipe
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.training.driver import Driver
from handspan.training.inputs import Pins
from handspan.training.record import RunRecord
from handspan.training.start import Start
from handspan.tuning.pruning import is_pruned

Result = dict[str, Any]  # a validation's `step`, `cost` and `scores`; in a trial's last, its `status` and any `error`


@dataclass(frozen=True)
class TrialJob:
    number: int
    recipe: Recipe
    settings: Settings
    folder: Location
    pins: Pins
    tags: dict[str, str]
    at_once: int

    def run(self, send: Callable[[Result], None]) -> None:
        """Sends the last stage's validations, then the outcome. `send` returns once the pruner has judged."""
        if record := RunRecord.read(self.folder):
            driver = Driver.resume(self.recipe, self.settings, self.folder, record)
        else:
            start = Start.of(self.recipe, self.settings)
            driver = Driver.begin(self.recipe, self.settings, self.folder, start, self.pins, self.tags)
        before, final = driver.steps - list(driver.jobs.values())[-1].schedule.steps, None

        def observe(report: Report) -> None:
            nonlocal final
            if report.step == driver.steps:
                final = report
            elif report.score is not None and report.step > before and not driver.stop.is_set():
                send(_scores(report))
                if is_pruned(self.folder):
                    driver.stop.set()

        try:
            if not is_pruned(self.folder):
                driver.fit(observe, self.at_once)
        except (InputError, RunError) as error:
            send({"status": "failed", "error": str(error)})
        else:
            pruned = is_pruned(self.folder)
            send({"status": "pruned"} if pruned else _scores(final or driver.validate_again()) | {"status": "finished"})


def _scores(report: Report) -> Result:
    # As pairs, since Ray Tune would flatten a mapping.
    return {"step": report.step, "cost": report.score, "scores": list(report.metrics.items())}
