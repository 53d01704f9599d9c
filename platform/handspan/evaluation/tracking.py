"""An evaluation as an MLflow run, linked both ways with its model version."""

import json
from collections.abc import Mapping, Sequence

from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.evaluation.results import Result
from handspan.registry.client import client_for


def log_results(results: Sequence[Result], system: Mapping[str, float], settings: Settings) -> None:
    """A run for each. If MLflow fails, that is said, and the results are not lost with it."""
    try:
        for result in results:
            say(f"logged   {result.model} on {result.task.dataset} as run {_logged(result, system, settings)}")
    except Exception as error:
        say(f"note: the evaluation was not logged to MLflow: {str(error).partition(chr(10))[0]}")


def _logged(result: Result, system: Mapping[str, float], settings: Settings) -> str:
    from handspan.registry.runs import RunLog

    client, dataset, protocol = client_for(settings), result.task.dataset, result.task.protocol
    version = client.get_model_version(*result.model.split("/")[1:]) if result.model.startswith("models:") else None
    tags = {"handspan.evaluation": protocol.name, "handspan.model": result.model}
    if version and version.run_id:
        tags["handspan.training_run"] = version.run_id
    numbers: dict[str, float] = {name: value for name, value in result.extras.items() if value is not None}
    for name, estimate in result.estimates.items():
        ends = zip((f"low/{name}", f"high/{name}"), estimate.interval or (), strict=False)
        numbers |= {name: estimate.value, **dict(ends)}
    numbers = {"agreement/" * result.agreement + name: value for name, value in numbers.items()}
    log = RunLog.start(client, settings, f"evaluate {result.model} on {dataset}", tags)
    with log.closing():
        log.log_config({"model": result.model, "data": str(dataset), "protocol": protocol.name})
        log.log_datasets([(dataset, "evaluation")])
        log.log(0, {**numbers, **result.scores.counts, **system})
        log.log_file("evaluation.json", json.dumps(result.to_json()).encode())
    if version:
        key = f"evaluation/{dataset.name}/{dataset.version}/{dataset.split or 'all'}/{protocol.name}"
        client.set_model_version_tag(version.name, version.version, key, log.run_id)
    return log.run_id
