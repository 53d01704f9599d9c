"""ASHA, asking a losing trial to stop where Ray Tune would kill it.

A killed trial leaves its workers' CPUs reserved for minutes, which starves the next one on a full cluster. The
request is a file in the trial's folder, so it also holds for a campaign that is resumed.
"""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from handspan.env.location import Location
from handspan.tuning.runner import CampaignRunner

_MARKER = "pruned"
_NEVER = 10**12  # trials end themselves at their last step


def is_pruned(folder: Location) -> bool:
    return folder.read(_MARKER) is not None


class Pruner(FIFOScheduler):
    def __init__(self, runner: CampaignRunner) -> None:
        super().__init__()
        self._folder_of, self._known = runner.folder_of, set[int]()
        self._trials = runner.state.trials
        self._asha: Any = ASHAScheduler(
            "step", "cost", "min", max_t=_NEVER, grace_period=runner.grace_steps(), reduction_factor=2
        )
        for trial in self._trials:  # after a resume, new trials must still beat the earlier ones at each rung
            for step, cost in trial.history:
                self._loses(trial.number, step, cost)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        number = trial.config["number"]
        if "status" not in result and self._loses(number, result["step"], result["cost"]):
            self._folder_of(self._trials[number]).write(_MARKER, b"")
        return self.CONTINUE

    def _loses(self, number: int, step: int, cost: float) -> bool:
        trial = SimpleNamespace(trial_id=str(number))
        if number not in self._known:
            self._known.add(number)
            self._asha.on_trial_add(None, trial)
        return bool(self._asha.on_trial_result(None, trial, {"step": step, "cost": cost}) == self.STOP)

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its scheduler for a restore that is never used."""
        return {}
