import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

import handspan
from handcore.cards import POSE
from handcore.errors import InputError
from handspan.config.campaign import load_campaign
from handspan.config.documents import built_in, flattened, parse_overrides
from handspan.config.loading import load_recipe
from handspan.config.recipe import model_settings
from handspan.env.settings import Settings
from handspan.readers import synthetic
from handspan.registry.client import client_for
from handspan.registry.runs import RunLog
from handspan.training.inputs import pin, recipe_inputs
from handspan.training.stages import stage_jobs
from handspan.training.start import Start
from handspan.tuning import identity
from handspan.tuning.pruning import Pruner, is_pruned
from handspan.tuning.runner import CampaignRunner
from handspan.tuning.search import next_trial
from handspan.tuning.tables import result_files
from handspan.tuning.trials import CampaignState, Trial
from helpers import TINY, command, ingest_here, run_json, store, wait_until, write
from services import running


def trials_of(campaign, cost=lambda params: 1.0):
    trials = []
    while trial := next_trial(campaign, trials):
        trials.append(replace(trial, status="finished", history=[(10, cost(trial.params))]))
    return trials


def test_each_sampled_value_reaches_the_model(hands):
    campaign = load_campaign("scat-search", parse_overrides([*TINY, "data.train=hands", "trials=8"]))
    trials = trials_of(campaign)
    first, own = campaign.recipe(trials[0].params), campaign.recipe({})
    assert (model_settings(first.model), first.train) == (model_settings(own.model), own.train)
    assert all(len({trial.params[key] for trial in trials}) > 1 for key in campaign.spec.space)
    for trial in trials:
        recipe = campaign.recipe(trial.params)
        model = Start.of(recipe, Settings.from_environment()).model
        [job] = stage_jobs(
            recipe, {POSE: model}, store().storage, recipe_inputs(recipe, store(), pin(recipe, store()))
        ).values()
        built = job.settings.build(fresh=False)
        reached = {f"model.loss.{name}": weight for name, weight in vars(built.settings.loss).items()} | {
            "model.mask_rate": built.transformer.mask_rate,
            "model.heads": built.transformer.blocks[0].heads,
            "train.learning_rate": job.schedule.rate(job.schedule.warmup_steps),
        }
        assert {key: reached[key] for key in trial.params} == pytest.approx(trial.params)


def test_the_search_closes_in_keeps_types_and_never_repeats(tmp_path):
    space = "recipe: scat\ntrials: 30\nspace:\n  train.learning_rate: {low: 1e-6, high: 1, log: true}\n"
    campaign = load_campaign(str(write(tmp_path / "c.yaml", space + "  model.iterations: {low: 1, high: 5}")))
    trials = trials_of(campaign, lambda params: abs(params["train.learning_rate"] - 0.05) ** 0.1)
    assert sum(0.005 < trial.params["train.learning_rate"] < 0.5 for trial in trials[15:]) >= 9
    assert {type(trial.params["model.iterations"]) for trial in trials} == {int}
    assert next_trial(campaign, trials[:7]).params == trials[7].params
    few = load_campaign(str(write(tmp_path / "d.yaml", "recipe: scat\nspace: {model.heads: [2, 4, 8]}")))
    assert sorted(trial.params["model.heads"] for trial in trials_of(few)) == [2, 4, 8]


@pytest.mark.parametrize("name", built_in("campaign"))
def test_built_in_campaigns_load_and_their_variants_differ(name):
    campaign = load_campaign(name, {"seeds": "2", "init_from": "some-model"})
    recipes = [str(flattened(campaign.recipe(params).model_dump())) for _, params in campaign.ablation()]
    assert len(set(recipes)) == 2 * len(campaign.spec.variants)
    assert not campaign.spec.published or set(campaign.spec.published.values) <= set(campaign.spec.variants)


def test_a_campaign_is_found_again_by_its_config_though_recipes_gain_keys(tmp_path):
    path = str(write(tmp_path / "c.yaml", "recipe: scat\nspace: {model.heads: [2, 4]}"))
    campaigns, config = store().storage / "campaigns", identity.config_of(load_campaign(path))
    del config["recipe"]["data"]["augment"]["shake"]  # as if it were stored before that key existed
    state = CampaignState("", {}, config)
    state.write(campaigns / "c-0123abcd")

    for same in ({}, {"trials": 40}, {"train.workers": 2}, {"finder.train.steps": 5}):
        assert identity.name_of(load_campaign(path, same), campaigns) == "c-0123abcd"
    for key, value in {"data.augment.shake": 0.3, "seed": 1, "space.model.heads": [2, 8]}.items():
        other = load_campaign(path, {key: value})
        assert identity.name_of(other, campaigns) != "c-0123abcd"
        with pytest.raises(InputError, match=f"another campaign: {key.removesuffix('.model.heads')} was"):
            identity.require_same(other, state, "c")


def test_asha_spares_the_grace_period_and_remembers_earlier_trials(hands, tmp_path):
    keys = {"data.train": "hands", "train.steps": 100, "train.warmup": 0.4, "model.pretrained": False}
    campaign, folder = load_campaign("scat-search", keys), store().storage / "c"
    trials = [Trial(0, {}, status="finished", history=[(25, 5.0), (50, 5.0), (100, 5.0)]), Trial(1, {}), Trial(2, {})]
    state = CampaignState("", pin(campaign.recipe({}), store()), trials=trials)
    runner = CampaignRunner(campaign, "c", Settings.from_environment(), folder, state, None)
    pruner = Pruner(runner)

    def pruned(number, step, cost):
        pruner.judge(number, step, cost)
        return is_pruned(runner.folder_of(trials[number]))

    assert [pruned(1, 40, 9), pruned(1, 50, 9), pruned(2, 50, 4), pruned(2, 90, 6)] == [False, True, False, True]


def test_asha_judges_a_step_once_though_a_resumed_trial_repeats_it(hands):
    campaign = load_campaign("scat-search", {"data.train": "hands", "train.steps": 100, "model.pretrained": False})
    trials = [Trial(0, {}, history=[(25, 5.0), (50, 5.0)]), Trial(1, {}, history=[(25, 4.0), (50, 4.0)])]
    state = CampaignState("", pin(campaign.recipe({}), store()), trials=trials)
    runner = CampaignRunner(campaign, "c", Settings.from_environment(), store().storage / "c", state, None)
    Pruner(runner).judge(0, 50, 5.0)
    assert not is_pruned(runner.folder_of(trials[0]))


def test_a_damaged_campaign_file_is_refused_with_its_field(storage):
    trials = [{"number": 0, "params": {}, "status": "asleep"}]
    write(storage / "c/campaign.json", {"format_version": 1, "run_id": "", "pins": {}, "trials": trials})
    with pytest.raises(InputError, match=r"campaign.json is damaged \(trials.0.status"):
        CampaignState.read(store().storage / "c")


def test_a_key_on_the_command_line_is_fixed_not_searched():
    campaign = load_campaign("scat-search", {"model.heads": "2", "trials": "3"})
    assert [campaign.recipe(trial.params).model["heads"] for trial in trials_of(campaign)] == [2, 2, 2]
    with pytest.raises(InputError, match="what this ablation varies"):
        load_campaign("heads", {"model.heads": "2"})


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("space: {model.haeds: [2]}", "", "space.model.haeds: unknown key 'model.haeds'. Did you mean 'heads'?"),
        ("space: {model.heads: [2, 3]}", "", "multiple of 4 x heads"),
        ("space: {model.mask_rate: {low: 0, high: 2}}", "", "mask_rate must be within 0-1"),
        ("space: {model.mask_rate: {low: 0, high: 1, log: true}}", "", "above zero on a log scale"),
        ("space: {model.backbone: [test_resnet, nonet]}", "", "timm has no model 'nonet'"),
        ("space: {data.val: [a, b]}", "", "the same in every trial"),
        ("space: {train.workers: [1, 4096]}", "", "too few CPUs"),
        ("space: {seed: [1, 2]}", "concurrency=4096", "times concurrency=4096"),
        ("space: {seed: [1, 2]}", "objective=loss", "objective: input should be 'mpjpe_mm'"),
        ("space: {seed: [1, 2]}", "data.val=final:test", "test or training data"),
        ("space: {seed: [1, 2]}", "data.val=hands:train", "test or training data"),
        ("spaec: {seed: [1]}", "", "Did you mean 'space'?"),
    ],
)
def test_a_bad_campaign_exits_2_before_anything_starts(refused, hands, tmp_path, storage, text, arguments, cause):
    ingest_here(synthetic.read(2), synthetic.ORIGIN, "final", "test")
    keys = "\n".join(f"  {key.replace('=', ': ')}" for key in [*TINY, "data.train=hands"])
    assert cause in refused(
        "tune", write(tmp_path / "c.yaml", f"recipe: scat\nset:\n{keys}\n{text}"), *arguments.split()
    )
    assert not (storage / "campaigns").exists()


def test_ablation_tables_give_mean_and_spread_and_keep_names_as_text(tmp_path):
    text = "recipe: scat\nvariants: {'=1|a_b 5%': {}, two: {seed: 1}}\npublished: {title: mm, values: {two: 6.9}}"
    campaign = load_campaign(str(write(tmp_path / "c.yaml", text)))
    first, _ = campaign.spec.variants
    trials = [Trial(n, {}, first, "finished", metrics={"mpjpe_mm": value}) for n, value in enumerate([10, 12, 14.0])]
    trials += [Trial(3, {}, "two", "finished", metrics={"mpjpe_mm": 20.0}), Trial(4, {}, "two", "failed")]
    files = result_files(campaign, trials)
    assert files["table.md"].decode().splitlines()[2:] == [
        r"| =1\|a_b 5% | 3 | 12.0 ± 2.0 | - |",
        "| two | 1 of 2 | 20.0 | 6.9 |",
    ]
    assert r"=1\textbar{}a\_b 5\% & 3 & 12.0 $\pm$ 2.0 & - \\" in files["table.tex"].decode()
    assert list(csv.reader(io.StringIO(files["table.csv"].decode())))[:2] == [
        ["Variant", "Seeds", "MPJPE (mm) mean", "MPJPE (mm) std", "Published: mm"],
        ["'=1|a_b 5%", "3", "12.0", "2.0", ""],
    ]
    assert files["plot.png"].startswith(b"\x89PNG")


@pytest.mark.cluster
def test_a_campaign_outlives_its_driver_and_a_diverged_trial(hands, tmp_path, storage):
    # The recipe's own rate learns, 1e30 diverges, and 1e-9 learns nothing, so ASHA stops it.
    text = "recipe: scat-plain\ntrials: 3\nspace: {train.learning_rate: [1e30, 1e-9]}\nset: {train.learning_rate: 3e-3}"
    arguments = ["tune", write(tmp_path / "c.yaml", text), *TINY, "data.train=hands", "data.val=seen:val"]
    arguments += ["train.steps=120", "train.log_every=5", "grace=0.6", "run.name=c"]
    ingest_here(synthetic.read(32, clip_share=0), synthetic.ORIGIN, "seen", "val")  # so that learning shows at once
    folder = store().storage / "campaigns/c"
    with running(command(*arguments), tmp_path / "log") as driver:
        wait_until(lambda: (storage / "campaigns/c/trials/1/run.json").exists(), driver)
    before, interrupted = CampaignState.read(folder), json.loads(folder.read("trials/1/run.json"))["run_id"]
    assert [trial.status for trial in before.trials] == ["finished", "running"]

    result = run_json(*arguments)
    assert CampaignState.read(folder).trials[0] == before.trials[0]
    assert (result["run_id"], result["trials"][1]["run_id"]) == (before.run_id, interrupted)
    statuses = {trial["params"]["train.learning_rate"]: trial["status"] for trial in result["trials"]}
    assert statuses == {3e-3: "finished", 1e30: "failed", 1e-9: "pruned"}
    client = client_for(Settings.from_environment())
    parent = client.get_run(result["run_id"])
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{result['run_id']}'")
    logged = {float(child.data.params["train.learning_rate"]): child.info.status for child in children}
    assert (parent.info.status, len(children)) == ("FINISHED", 3)
    assert logged == {3e-3: "FINISHED", 1e30: "FAILED", 1e-9: "KILLED"}
    [stopped] = [child for child in children if child.info.status == "KILLED"]
    assert 72 <= RunLog(client, stopped.info.run_id).last_step("loss/total") < 120
    assert len(client.search_model_versions()) == 1
    assert (folder / "trials").names() == ["0"]
    assert handspan.load(result["model"]).lineage.runs[0].config["train"]["learning_rate"] == 3e-3
    assert result["metrics"]["mpjpe_mm"] == pytest.approx(result["trials"][0]["metrics"]["mpjpe_mm"], abs=0.01)
    best = load_recipe(str(Path(result["recipe"])))
    assert (best.train.learning_rate, best.model["backbone"], best.run.name) == (3e-3, "test_resnet", None)
