"""The Ray Tune adapter: a searcher that asks for the next trial, a trial that trains, and a callback that records."""

import logging
import os
import tempfile
from typing import Any

import ray
from ray import tune

from handcore.errors import InputError, RunError
from handnets.loop.fit import Report
from handspan import cluster
from handspan.env.console import say
from handspan.training.driver import Driver
from handspan.training.record import RunRecord
from handspan.training.start import Start
from handspan.tuning.pruning import Pruner, is_pruned
from handspan.tuning.runner import CampaignRunner
from handspan.tuning.search import next_trial


def run_trials(runner: CampaignRunner) -> None:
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
                search_alg=_Searcher(runner),
                num_samples=runner.campaign.budget,
                max_concurrent_trials=runner.campaign.spec.concurrency,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(storage_path=scratch, callbacks=[_Recorder(runner)], verbose=0),
        ).fit()


class _Holder:
    """Tune pickles its searcher and callbacks for a restore that is never used; the runner and pruner stay behind."""

    runner: CampaignRunner

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("runner", "pruner")}


class _Searcher(_Holder, tune.search.Searcher):
    def __init__(self, runner: CampaignRunner) -> None:
        super().__init__(metric="cost", mode="min")
        self.runner, self._interrupted = (
            runner,
            [trial.number for trial in runner.state.trials if trial.status == "running"],
        )

    def suggest(self, trial_id: str) -> Any:
        runner, trials = self.runner, self.runner.state.trials
        if self._interrupted:
            trial = trials[self._interrupted.pop(0)]
        elif new := next_trial(runner.campaign, trials):
            trials.append(trial := new)
            runner.save()
        else:
            return self.FINISHED
        say(f"trial {trial.number} starts: {' '.join(f'{key}={value}' for key, value in trial.params.items())}")
        work = (
            runner.recipe_of(trial),
            runner.settings,
            runner.folder_of(trial),
            runner.state.pins,
            runner.tags_of(trial),
        )
        return {
            "number": trial.number,
            "at_once": runner.campaign.spec.concurrency,
            "work": ray.cloudpickle.dumps(work),
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback records it."""

    def save(self, checkpoint_path: str) -> None:
        """The campaign's own state is all that it needs."""


class _Recorder(_Holder, tune.Callback):
    def __init__(self, runner: CampaignRunner) -> None:
        self.runner = runner
        self.pruner = Pruner(runner) if runner.campaign.searches else None

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        mine = self.runner.state.trials[trial.config["number"]]
        if "cost" in result:
            mine.record(result["step"], dict(result["scores"]))
            say(f"trial {mine.number}: val {abs(result['cost']):.4g} at step {result['step']}")
        if self.pruner and "status" not in result:
            self.pruner.judge(mine.number, result["step"], result["cost"])
        if "status" in result:
            mine.status, mine.error = result["status"], result.get("error")
            self.runner.close(mine)  # now, before another trial's end sweeps its folder
        self.runner.save()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.runner.finish(self.runner.state.trials[trial.config["number"]])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        mine = self.runner.state.trials[trial.config["number"]]
        mine.status, mine.error = "failed", str(trial.get_error() or "its process died").strip().splitlines()[-1]
        self.runner.finish(mine)


def _trial(config: dict[str, Any]) -> None:
    """The same job as `handspan train`, without registering. Reports the last stage's validations, then the outcome."""
    recipe, settings, folder, pins, tags = ray.cloudpickle.loads(config["work"])
    cluster.configure_data()
    if record := RunRecord.read(folder):
        driver = Driver.resume(recipe, settings, folder, record)
    else:
        driver = Driver.begin(recipe, settings, folder, Start.of(recipe, settings), pins, tags)
    before, final = driver.steps - list(driver.jobs.values())[-1].schedule.steps, None

    def observe(report: Report) -> None:
        nonlocal final
        if report.step == driver.steps:
            final = report
        elif report.score is not None and report.step > before and not driver.stop.is_set():
            tune.report(_scores(report))  # returns once the pruner has judged it
            if is_pruned(folder):
                driver.stop.set()

    try:
        if not is_pruned(folder):
            driver.fit(observe, config["at_once"])
    except (InputError, RunError) as error:
        tune.report({"status": "failed", "error": str(error)})
    else:
        pruned = is_pruned(folder)
        tune.report(
            {"status": "pruned"} if pruned else _scores(final or driver.validate_again()) | {"status": "finished"}
        )


def _scores(report: Report) -> dict[str, Any]:
    # As pairs, since Tune would flatten a mapping.
    return {"step": report.step, "cost": report.score, "scores": list(report.metrics.items())}
