"""A hand's fields and the hints are each defined once, and every way in or out has all of them."""

import inspect
from dataclasses import fields

import numpy as np
import pytest

import puppets
from handcore.hand import COLUMNS, FIELDS, Hand
from handcore.hints import HINTS, Hints
from handcore.predictor import Predictor, Stream
from handspan.cli.predict import predict
from handspan.serving.api import build_api
from handspan.serving.replies import HandReply
from handspan.serving.service import Service
from helpers import right_hand


@pytest.mark.parametrize("expected_error_mm", [None, np.arange(21) / 7])
def test_json_the_reply_and_the_table_hold_the_same_hand(expected_error_mm):
    joints_mm = right_hand() - right_hand()[0]
    hand = Hand(
        joints_mm[:, :2], joints_mm, np.array([1 / 3, 2, 3]), "right", {"box": "", "side": ""}, expected_error_mm
    )
    assert {field.name for field in fields(Hand)} <= FIELDS.keys()
    assert HandReply.model_validate(hand.to_json()).model_dump(mode="json", exclude_unset=True) == hand.to_json()
    row = dict(zip(COLUMNS, hand.to_cells(), strict=True))
    assert (row["position_x_mm"], row["assumed"], row["track_id"]) == (0.333, "box side", "")
    assert row["thumb_tip_expected_error_mm"] == ("" if expected_error_mm is None else 0.571)
    assert row["index_tip_z_mm"] == round(joints_mm[8, 2], 3)


@pytest.mark.parametrize("function", [Hints.of, Predictor.predict, Stream.predict, predict])
def test_every_call_takes_every_hint_in_one_order(function):
    assert [name for name in inspect.signature(function).parameters if name in HINTS] == list(HINTS)


def test_the_servers_form_takes_every_hint():
    schemas = build_api(Service(puppets.predictor(), ""), None).openapi()["components"]["schemas"]
    [form] = [schema for name, schema in schemas.items() if name.startswith("Body_predict")]
    assert {name: form["properties"][name]["description"] for name in HINTS} == HINTS


def test_a_stream_unmirrors_as_a_single_picture_does():
    model, picture = puppets.predictor(), puppets.frame((puppets.RED, 100, 120))
    hints = {"box": (65, 85, 135, 155), "mirrored": True}
    [alone], [streamed] = model.predict(picture, **hints), model.stream().predict(picture, **hints)
    assert alone.side == "left"
    assert streamed.to_json() == alone.to_json()
