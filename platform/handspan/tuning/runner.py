"""What a campaign's driver keeps up to date: the stored state, the MLflow runs, and which checkpoints stay."""

import math
from dataclasses import dataclass

from handdata.protocols import as_cost
from handspan.config.campaign import Campaign, Params
from handspan.config.recipe import Recipe
from handspan.env.console import say
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.registry.client import client_for
from handspan.registry.provenance import provenance
from handspan.store.datasets import Store
from handspan.training.inputs import recipe_inputs
from handspan.training.logs import Log, in_mlflow, open_log
from handspan.training.record import RunRecord
from handspan.tuning.trials import CampaignState, Trial

_MLFLOW_STATUS = {"finished": "FINISHED", "pruned": "KILLED", "failed": "FAILED", "running": "KILLED"}
_SEARCH_VALIDATIONS = 8


@dataclass
class CampaignRunner:
    campaign: Campaign
    name: str
    settings: Settings
    folder: Location
    state: CampaignState
    log: Log

    def folder_of(self, trial: Trial) -> Location:
        return self.folder / "trials" / str(trial.number)

    def steps_of(self, recipe: Recipe) -> dict[str, int]:
        inputs = recipe_inputs(recipe, Store(self.settings.storage), self.state.pins)
        return {name: inputs[name].steps(stage.train) for name, stage in recipe.all_stages.items()}

    def recipe_of(self, trial: Trial) -> Recipe:
        """A search validates often enough to stop trials. An ablation scores only the end, so nothing is picked."""
        recipe, cadence = self.campaign.recipe(trial.params), {}
        for (name, stage), steps in zip(recipe.all_stages.items(), self.steps_of(recipe).values(), strict=True):
            often = min(stage.train.validate_every, math.ceil(steps / _SEARCH_VALIDATIONS))
            key = f"stages.{name}.train.validate_every" if recipe.stages else "train.validate_every"
            cadence[key] = often if self.campaign.searches else steps
        return self.campaign.recipe(trial.params | cadence).named(f"{self.name[:110]}-{trial.number}")

    def grace_steps(self) -> int:
        """The first step at which a trial may be stopped: past every warm-up that the space allows."""

        def grace(params: Params) -> int:
            recipe = self.campaign.recipe(params)
            *before, steps = self.steps_of(recipe).values()
            warmup = list(recipe.all_stages.values())[-1].train.warmup
            return sum(before) + max(math.ceil(warmup * steps) + 1, math.ceil(self.campaign.spec.grace * steps))

        return max(grace(params) for _, params in self.campaign.boundary_configs())

    def tags_of(self, trial: Trial) -> dict[str, str]:
        variant = {"handspan.variant": trial.variant} if trial.variant else {}
        own = {"mlflow.parentRunId": self.state.run_id, "handspan.trial": str(trial.number), **variant}
        return provenance() | own  # the campaign's: a trial's process may have another folder and environment

    def save(self) -> None:
        self.state.write(self.folder)

    def close(self, trial: Trial) -> None:
        """Ends a trial's MLflow run with its status, and writes it down. Its own process may be dead by now."""
        if record := RunRecord.read(self.folder_of(trial)):
            trial.run_id = record.run_id
        elif trial.run_id is None and trial.status != "running":  # it failed before it had a run
            name = f"{self.name[:110]}-{trial.number}"
            trial.run_id = open_log(self.settings, self.folder_of(trial), name, self.tags_of(trial), None).run_id
        self.save()
        self.log_status(trial)

    def log_status(self, trial: Trial) -> None:
        if trial.run_id and self.settings.use_mlflow and in_mlflow(trial.run_id):
            client = client_for(self.settings)
            status = "interrupted" if trial.status == "running" else trial.status
            client.set_tag(trial.run_id, "handspan.status", status)
            client.set_terminated(trial.run_id, _MLFLOW_STATUS[trial.status])

    def finish(self, trial: Trial) -> None:
        self.close(trial)
        objective = self.campaign.spec.objective
        if trial.history:
            self.log.log(trial.number, {f"trial/{objective}": as_cost(objective, trial.cost)})
        outcome = trial.error or f"{objective} {as_cost(objective, trial.cost):.4g} by step {trial.history[-1][0]}"
        say(f"trial {trial.number} ({trial.number + 1} of {self.campaign.budget}) {trial.status}: {outcome}")
        self.sweep()

    def winner(self) -> Trial | None:
        """A search's best trial, or the best seed of the variant that has the best mean."""
        return next(iter(self._kept()), None)

    def sweep(self) -> None:
        """Deletes the files of every trial that has ended and cannot win."""
        present, kept = self._present(), self._kept()
        for trial in self.state.trials:
            if trial.number in present and trial.status != "running" and trial not in kept:
                self.folder_of(trial).delete()

    def reopen_lost_winner(self) -> bool:
        """Has the winner train again if its files are gone, as format 1 kept only those of the best single trial."""
        winner = self.winner()
        if winner is None or winner.number in self._present():
            return False
        say(f"trial {winner.number} wins, but its checkpoints were not kept, so it trains again")
        self.state.trials[winner.number] = Trial(winner.number, winner.params, winner.variant)
        self.save()
        return True

    def _kept(self) -> list[Trial]:
        """The winner first. More seeds may change which variant wins, so an ablation keeps a trial of each."""
        present = self._present()
        groups = self.state.contenders[:1] if self.campaign.searches else self.state.contenders
        return [next((trial for trial in group if trial.number in present), group[0]) for group in groups]

    def _present(self) -> set[int]:
        return {int(name) for name in (self.folder / "trials").names() if name.isdecimal()}
