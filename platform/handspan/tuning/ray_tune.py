"""The Ray Tune adapter: a searcher that asks for the next trial, a trial that trains, and a callback that records."""

import logging
import os
import tempfile
from typing import Any

import ray
from ray import tune

from handspan import cluster
from handspan.tuning.dispatch import Dispatcher


def run_trials(dispatcher: Dispatcher) -> None:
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
                search_alg=_Searcher(dispatcher),
                num_samples=dispatcher.campaign.budget,
                max_concurrent_trials=dispatcher.campaign.spec.concurrency,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(storage_path=scratch, callbacks=[_Recorder(dispatcher)], verbose=0),
        ).fit()


class _Holder:
    """Tune pickles its searcher and callbacks for a restore that is never used; the dispatcher stays behind."""

    dispatcher: Dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "dispatcher"}


class _Searcher(_Holder, tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(metric="cost", mode="min")
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        job = self.dispatcher.next_job()
        return {"number": job.number, "job": ray.cloudpickle.dumps(job)} if job else self.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The callback records it."""

    def save(self, checkpoint_path: str) -> None:
        """The campaign's own state is all that it needs."""


class _Recorder(_Holder, tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self.dispatcher.take(trial.config["number"], result)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.dispatcher.finish(trial.config["number"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.dispatcher.finish(trial.config["number"], str(trial.get_error() or "its process died"))


def _trial(config: dict[str, Any]) -> None:
    cluster.configure_data()
    ray.cloudpickle.loads(config["job"]).run(tune.report)
