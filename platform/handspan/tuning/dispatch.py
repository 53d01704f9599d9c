"""Handing out a campaign's trials and taking in their results, whether Ray Tune or local processes run them."""

from handspan.env.console import say
from handspan.tuning.pruning import Pruner
from handspan.tuning.runner import CampaignRunner
from handspan.tuning.search import next_trial
from handspan.tuning.trial_job import Result, TrialJob


class Dispatcher:
    def __init__(self, runner: CampaignRunner) -> None:
        self.campaign, self._runner, self._trials = runner.campaign, runner, runner.state.trials
        self._interrupted = [trial for trial in self._trials if trial.status == "running"]
        self._pruner = Pruner(runner) if runner.campaign.searches else None

    def next_job(self) -> TrialJob | None:
        """The interrupted trials, then new ones until the budget is spent."""
        runner = self._runner
        if self._interrupted:
            trial = self._interrupted.pop(0)
        elif new := next_trial(self.campaign, self._trials):
            self._trials.append(trial := new)
            runner.save()
        else:
            return None
        say(f"trial {trial.number} starts: {' '.join(f'{key}={value}' for key, value in trial.params.items())}")
        return TrialJob(
            trial.number,
            runner.recipe_of(trial),
            runner.settings,
            runner.folder_of(trial),
            runner.state.pins,
            runner.tags_of(trial),
            self.campaign.spec.concurrency,
        )

    def take(self, number: int, result: Result) -> None:
        trial = self._trials[number]
        if "cost" in result:
            trial.record(result["step"], dict(result["scores"]))
            say(f"trial {number}: val {abs(result['cost']):.4g} at step {result['step']}")
        if "status" in result:
            trial.status, trial.error = result["status"], result.get("error")
            self._runner.close(trial)  # now, before another trial's end sweeps its folder
        elif self._pruner:
            self._pruner.judge(number, result["step"], result["cost"])
        self._runner.save()

    def finish(self, number: int, crash: str | None = None) -> None:
        """Once a trial's job has returned or, with its traceback as `crash`, has not."""
        trial = self._trials[number]
        if crash:
            trial.status, trial.error = "failed", crash.strip().splitlines()[-1]
        self._runner.finish(trial)
