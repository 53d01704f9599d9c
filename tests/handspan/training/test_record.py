import pytest

from handcore.errors import InputError
from handspan.config.documents import parse_overrides
from handspan.config.loading import load_recipe
from handspan.training.record import RunRecord


def finetune(*keys):
    return load_recipe("finetune", parse_overrides(["init_from=model", "data.train=mine", "run.name=old", *keys]))


def test_a_fine_tuning_run_of_an_earlier_release_resumes_with_its_own_rates():
    stored = finetune("train.learning_rate=3e-4", "train.validate_every=50", "data.val_rows=1024").model_dump(
        mode="json"
    )
    for key in ("ema", "backbone_rate", "layer_decay", "beta2", "grad_clip"):
        del stored["train"][key]
    record = RunRecord(stored, {}, {}, None, "id")
    train = record.resumed(finetune()).train
    assert (train.learning_rate, train.backbone_rate, train.grad_clip, train.validate_every) == (3e-4, 1, None, 50)
    with pytest.raises(InputError, match="learning_rate was"):
        record.resumed(finetune("train.learning_rate=1e-3"))
