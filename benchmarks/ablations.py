"""Runs ablation campaigns on one machine with no Ray or MLflow, many small trials sharing one GPU.

Each trial is the job that `handspan tune` would hand to Ray Train, and the tables are the same.

    python benchmarks/ablations.py pose-length masking data.train=mhp-train data.val=mhp-val --processes 14
"""

import argparse
import json
import multiprocessing
import tempfile
from dataclasses import asdict
from pathlib import Path

import cv2
import torch

from handcore.cards import POSE
from handcore.errors import RunError
from handspan.config.campaign import load_campaign
from handspan.config.documents import parse_overrides
from handspan.config.recipe import Recipe, model_settings
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.store.datasets import Store
from handspan.training.inputs import pin, recipe_inputs
from handspan.training.stages import stage_jobs
from handspan.training.start import Start
from handspan.tuning.tables import result_files
from handspan.tuning.trials import Trial

_ONLY_AT_THE_END = {"train.validate_every": 10**9, "train.checkpoint_every": 10**9}


def final_metrics(recipe: Recipe) -> dict[str, float] | None:
    """The last report of a trial, or None if it diverged."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    settings, reports = Settings.from_environment(), []
    store = Store(settings.storage)
    inputs = recipe_inputs(recipe, store, pin(recipe, store))
    with tempfile.TemporaryDirectory() as folder:
        start = Start.of(recipe, settings)
        start.save(Location(folder), next(iter(inputs.values())))
        try:
            for job in stage_jobs(recipe, start.networks, Location(folder), inputs).values():
                if job.part == POSE:  # the only network that a campaign scores
                    job.run(reports.append, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        except RunError:
            return None
    return reports[-1].metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arguments", nargs="+", metavar="CAMPAIGN | KEY=VALUE")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("ablations"))
    options = parser.parse_args()
    overrides = parse_overrides(word for word in options.arguments if "=" in word) | _ONLY_AT_THE_END
    campaigns = [load_campaign(word, overrides) for word in options.arguments if "=" not in word]

    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        started, planned = {}, []
        for campaign in campaigns:
            planned.append([])
            for number, (variant, params) in enumerate(campaign.ablation()):
                recipe = campaign.recipe(params)
                key = repr((model_settings(recipe.model), recipe.all_stages, recipe.seed))  # campaigns share baselines
                if key not in started:
                    started[key] = pool.apply_async(final_metrics, [recipe])
                planned[-1].append((Trial(number, params, variant), started[key]))
        for campaign, runs in zip(campaigns, planned, strict=True):
            for trial, outcome in runs:
                trial.status = "finished" if outcome.get() else "failed"
                if outcome.get():
                    trial.record(0, outcome.get())
                print(
                    trial.variant,
                    trial.params["seed"],
                    {k: float(f"{v:.3g}") for k, v in trial.metrics.items()},
                    flush=True,
                )
            trials = [trial for trial, _ in runs]
            files = result_files(campaign, trials) | {"trials.json": json.dumps([asdict(t) for t in trials]).encode()}
            for name, data in files.items():
                Location(str(options.out / campaign.name)).write(name, data)
            print(f"\n{campaign.name}\n{files['table.md'].decode()}", flush=True)


if __name__ == "__main__":
    main()
