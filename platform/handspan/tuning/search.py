"""Which trial comes next. It follows from the campaign and its earlier trials alone, so resuming needs no more."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from handcore.errors import InputError
from handspan.config.campaign import Campaign, Params, Range
from handspan.config.recipe import model_settings, settings_json
from handspan.tuning.trials import Trial

_RANDOM_TRIALS = 6  # before Optuna's model of the space takes over
_ATTEMPTS = 50

optuna.logging.set_verbosity(optuna.logging.ERROR)


def next_trial(campaign: Campaign, earlier: Sequence[Trial]) -> Trial | None:
    """None when the budget is spent, or the space holds nothing new."""
    number = len(earlier)
    if number >= campaign.budget:
        return None
    if not campaign.searches:
        variant, params = campaign.ablation()[number]
        return Trial(number, params, variant)
    if number == 0:
        return Trial(0, {key: value_of(campaign, key) for key in campaign.spec.space})
    for attempt in range(_ATTEMPTS):
        params = _ask(campaign, earlier, attempt)
        try:
            campaign.recipe(params)
        except InputError:  # values that are each sound may not go together
            continue
        if all(params != trial.params for trial in earlier):
            return Trial(number, params)
    return None


def value_of(campaign: Campaign, key: str, params: Params | None = None) -> Any:
    """What a dotted key comes to, with its proper type, in the recipe under `params`."""
    recipe = campaign.recipe(params or {})
    values = recipe.model_dump(mode="json") | {"model": settings_json(model_settings(recipe.model))}
    return reduce(lambda section, name: section[name], key.split("."), values)


def _ask(campaign: Campaign, earlier: Sequence[Trial], attempt: int) -> Params:
    distributions: dict[str, BaseDistribution] = {}
    options = {}  # choices may be lists or mappings, so Optuna picks an index
    for key, dimension in campaign.spec.space.items():
        if not isinstance(dimension, Range):
            options[key] = [value_of(campaign, key, {key: choice}) for choice in dimension]
            distributions[key] = CategoricalDistribution(range(len(dimension)))
        elif isinstance(value_of(campaign, key, {key: dimension.low}), int):
            distributions[key] = IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
        else:
            distributions[key] = FloatDistribution(dimension.low, dimension.high, dimension.log)

    seed = hash((campaign.recipe({}).seed, len(earlier), attempt)) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=10**9 if attempt else _RANDOM_TRIALS)
    study = optuna.create_study(sampler=sampler)
    for trial in earlier:
        if trial.status in ("finished", "pruned") and trial.history:
            try:
                params = {k: options[k].index(v) if k in options else v for k, v in trial.params.items()}
                known = optuna.trial.create_trial(
                    state=optuna.trial.TrialState["COMPLETE" if trial.status == "finished" else "PRUNED"],
                    params=params,
                    distributions=distributions,
                    value=trial.cost,
                    intermediate_values=dict(trial.history),
                )
            except (TypeError, ValueError):  # the recipe's own settings may lie outside the space
                continue
            study.add_trial(known)
    asked = study.ask(distributions).params
    return {key: options[key][value] if key in options else value for key, value in asked.items()}
