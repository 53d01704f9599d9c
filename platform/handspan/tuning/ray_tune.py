"""The Ray Tune adapter: a searcher that asks the book, a trial that trains, and a callback that tells the book."""

import logging
import os
import queue
import tempfile
import threading
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, cast

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler

from handcore.errors import InputError, RunError
from handnets.fit import Report
from handspan import cluster
from handspan.console import say
from handspan.training.driver import Driver
from handspan.training.record import RunRecord
from handspan.training.start import Start
from handspan.tuning.book import Book
from handspan.tuning.search import next_trial

_NEVER = 10**12  # ASHA would end a trial at max_t before its last checkpoint is safe; trials end themselves


def run_trials(book: Book) -> None:
    """Runs the interrupted trials, then new ones until the budget is spent."""
    for name in (
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS",
        "TUNE_DISABLE_SIGINT_HANDLER",
        "TUNE_DISABLE_STRICT_METRIC_CHECKING",
    ):
        os.environ[name] = "1"
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # it would point at a scratch folder
    logging.getLogger("ray.tune").setLevel(logging.ERROR)
    # A trial only drives its Ray Train job. It takes no CPU, and stays on this node, beside the MLflow database.
    here = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    with tempfile.TemporaryDirectory(prefix="handspan-tune-") as scratch:
        tune.Tuner(
            tune.with_resources(_trial, here),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(book),
                scheduler=_scheduler(book),
                num_samples=book.campaign.budget,
                max_concurrent_trials=book.campaign.spec.concurrency,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(storage_path=scratch, callbacks=[_Bookkeeper(book)], verbose=0),
        ).fit()


def _scheduler(book: Book) -> TrialScheduler:
    if not book.campaign.searches:
        return FIFOScheduler()
    asha = ASHAScheduler("step", "cost", "min", max_t=_NEVER, grace_period=book.grace_steps(), reduction_factor=2)
    # After a resume, new trials must still beat the earlier ones at each rung.
    for trial in book.ledger.trials:
        past, nobody = cast(Any, SimpleNamespace(trial_id=f"earlier-{trial.number}")), cast(Any, None)
        asha.on_trial_add(nobody, past)
        for step, cost in trial.history if trial.status != "running" else ():
            asha.on_trial_result(nobody, past, {"step": step, "cost": cost})
    return asha


class _Holder:
    """Tune pickles its searcher and callbacks for a restore that is never used; the book stays behind."""

    book: Book

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "book"}


class _Searcher(_Holder, tune.search.Searcher):
    def __init__(self, book: Book) -> None:
        super().__init__(metric="cost", mode="min")
        self.book, self._interrupted = book, [trial.number for trial in book.ledger.trials if trial.status == "running"]

    def suggest(self, trial_id: str) -> Any:
        book, trials = self.book, self.book.ledger.trials
        if self._interrupted:
            trial = trials[self._interrupted.pop(0)]
        elif new := next_trial(book.campaign, trials):
            trials.append(trial := new)
            book.save()
        else:
            return self.FINISHED
        say(f"trial {trial.number} starts: {' '.join(f'{key}={value}' for key, value in trial.params.items())}")
        work = (book.recipe_of(trial), book.settings, book.folder_of(trial), book.ledger.pins, book.tags_of(trial))
        return {
            "number": trial.number,
            "at_once": book.campaign.spec.concurrency,
            "after_pruning": any(earlier.status == "pruned" for earlier in trials),
            "work": ray.cloudpickle.dumps(work),
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The bookkeeper records it."""

    def save(self, checkpoint_path: str) -> None:
        """The ledger is the only state."""


class _Bookkeeper(_Holder, tune.Callback):
    def __init__(self, book: Book) -> None:
        self.book = book

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        mine = self.book.ledger.trials[trial.config["number"]]
        if "cost" in result:
            mine.record(result["step"], dict(result["scores"]))
            say(f"trial {mine.number}: val {abs(result['cost']):.4g} at step {result['step']}")
        if "outcome" in result:
            mine.status, mine.error = ("failed", result["outcome"]) if result["outcome"] else ("finished", None)
        self.book.save()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        mine = self.book.ledger.trials[trial.config["number"]]
        mine.status = "pruned" if mine.status == "running" else mine.status
        self.book.finish(mine)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        mine = self.book.ledger.trials[trial.config["number"]]
        mine.status, mine.error = "failed", str(trial.get_error() or "its process died").strip().splitlines()[-1]
        self.book.finish(mine)


def _trial(config: dict[str, Any]) -> None:
    """The same job as `handspan train`, without registering. Reports the last stage's validations, then the outcome."""
    recipe, settings, folder, pins, tags = ray.cloudpickle.loads(config["work"])
    cluster.configure_data()
    if record := RunRecord.read(folder):
        driver = Driver.resume(recipe, settings, folder, record)
    else:
        driver = Driver.begin(recipe, settings, folder, Start.of(recipe, settings), pins, tags)
    if config["after_pruning"]:
        _forget_reservations()
    *before, last = (job.schedule.steps for job in driver.jobs.values())
    events: queue.SimpleQueue[Report | Exception | None] = queue.SimpleQueue()

    def train() -> None:
        try:
            driver.fit(events.put, config["at_once"])
            events.put(None)
        except Exception as error:
            events.put(error)

    # tune.report stops a trial by raising in the thread that calls it, which must be this one.
    threading.Thread(target=train, daemon=True).start()
    final = None
    while isinstance(event := events.get(), Report):
        if event.step == sum(before) + last:
            final = event
        elif event.score is not None and event.step > sum(before):
            tune.report(_scores(event))
    if isinstance(event, InputError | RunError):
        tune.report({"outcome": str(event)})
    elif event:
        raise event
    else:
        tune.report(_scores(final or driver.validate_again()) | {"outcome": ""})


def _forget_reservations() -> None:
    """Restarts Ray's coordinator of CPU reservations. Living runs renew theirs within seconds.

    A pruned trial is killed before it can cancel its own, and Ray Data would leave those CPUs idle for minutes.
    """
    with suppress(ValueError):  # it does not exist yet
        ray.kill(ray.get_actor("AutoscalingCoordinator", "AutoscalingCoordinator"), no_restart=False)


def _scores(report: Report) -> dict[str, Any]:
    # As pairs, since Tune would flatten a mapping.
    return {"step": report.step, "cost": report.score, "scores": list(report.metrics.items())}
