"""Scores of a model's expected errors."""

import numpy as np
import pytest

from handcore.estimator import Prediction
from handcore.hand import Hand
from handdata.sample import Sample
from handspan.evaluation.confidence import confidence_scores
from helpers import right_hand


def test_the_trusted_error_leaves_out_the_fifth_expected_to_be_worst():
    truth, errors = right_hand(), np.arange(21.0)
    sample = Sample(source="a", group="a", joints_mm=truth)

    def scores(expected):
        joints_mm = truth - truth[0] + np.outer(errors, (1, 0, 0))
        return confidence_scores(
            [Prediction(Hand(np.zeros((21, 2)), joints_mm, truth[0], "right", {}, expected), {})], [sample]
        )

    assert scores(2 * errors) == pytest.approx(
        {"expected_error_mm": 21, "real_error_mm": 10.5, "trusted_error_mm": 8.5}
    )
    assert scores(21 - errors)["trusted_error_mm"] == pytest.approx(12.5)
    assert scores(None) == {}
