"""Asynchronous successive halving (ASHA), asking a losing trial to stop where a Ray Tune scheduler would kill it.

A killed trial leaves its workers' CPUs reserved for minutes, which starves the next one on a full cluster. The
request is a file in the trial's folder, so it also holds for a campaign that is resumed.
"""

import optuna

from handspan.env.location import Location
from handspan.tuning.runner import CampaignRunner

_MARKER = "pruned"


def is_pruned(folder: Location) -> bool:
    return folder.read(_MARKER) is not None


class Pruner:
    def __init__(self, runner: CampaignRunner) -> None:
        self._runner = runner
        halving = optuna.pruners.SuccessiveHalvingPruner(min_resource=runner.grace_steps(), reduction_factor=2)
        self._study = optuna.create_study(pruner=halving)
        self._trials: dict[int, optuna.Trial] = {}
        self._last_steps: dict[int, int] = {}
        for trial in runner.state.trials:  # after a resume, new trials must still beat the earlier ones at each rung
            for step, cost in trial.history:
                self._loses(trial.number, step, cost)

    def judge(self, number: int, step: int, cost: float) -> None:
        """Takes one validation of a trial."""
        if self._loses(number, step, cost):
            self._runner.folder_of(self._runner.state.trials[number]).write(_MARKER, b"")

    def _loses(self, number: int, step: int, cost: float) -> bool:
        if step <= self._last_steps.get(number, 0):  # replayed from a checkpoint, and judged before
            return False
        self._last_steps[number] = step
        if number not in self._trials:
            self._trials[number] = self._study.ask()
        self._trials[number].report(cost, step)
        return self._trials[number].should_prune()
