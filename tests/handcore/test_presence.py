"""The passes that a network with presence takes, and the side that a caller asks for."""

from dataclasses import replace

import numpy as np
import pytest

import puppets
from helpers import with_pose
from puppets import GREEN, RED, frame

BOX = (65, 85, 135, 155)


def with_presence(sides=("right", "left"), sureness=1.0, presence_logit=5.0):
    """The model, and the size of each batch that it has run."""
    model, batches = puppets.predictor(sides, doubts=True), []

    def backend(crops, state):
        batches.append(len(crops))
        output = model.pose.backend(crops, state)
        return output | {
            "side_logit": sureness * output["side_logit"],
            "presence_logit": np.full(len(crops), presence_logit),
        }

    return with_pose(model, backend=backend, crop=replace(model.pose.crop, upright=True)), batches


@pytest.fixture(autouse=True)
def hands_stay_as_they_lie(monkeypatch):
    """A puppet reads its mirroring from a gradient across the crop, which a turn would spoil."""
    monkeypatch.setattr("handcore.crop.upright_deg", lambda joints_px: 0.0)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("sureness", "passes"), [(1, 2), (0.1, 3)])
def test_a_new_hand_takes_two_passes_unless_its_side_is_in_doubt(side, sureness, passes):
    model, batches = with_presence((side, side), sureness)
    [hand] = model.predict(frame((RED, 100, 120)), BOX)
    assert (hand.side, batches) == (side, [1] * passes)


def test_a_tracked_hand_takes_one_pass():
    model, batches = with_presence(("left", "left"))
    tracker = model.tracker()
    sides = [tracker.update(frame((RED, 100 + at, 120)))[0].side for at in range(30)]
    assert (set(sides), sum(batches)) == ({"left"}, 31)


def test_only_the_hand_in_a_given_box_is_kept_when_presence_is_low():
    (model, _), picture = with_presence(presence_logit=-5.0), frame((RED, 100, 120))
    assert model.predict(picture) == replace(model, detector=None).predict(picture) == []
    assert len(model.predict(picture, BOX)) == 1


@pytest.mark.parametrize("mirrored", [False, True])
def test_asking_for_a_side_does_not_return_the_other_hand(mirrored):
    model, lone = puppets.predictor(), frame((RED, 100, 120))
    shown, other = ("left", "right") if mirrored else ("right", "left")
    assert model.predict(lone, side=other, mirrored=mirrored) == []
    assert model.tracker(side=other, mirrored=mirrored).update(lone) == []
    assert [hand.side for hand in model.predict(lone, side=shown, mirrored=mirrored)] == [shown]
    [hand] = model.predict(frame((RED, 100, 120), (GREEN, 300, 120)), side=other, mirrored=mirrored)
    assert puppets.centre(hand)[0] == pytest.approx(300, abs=10)
    assert [hand.side for hand in model.predict(lone, BOX, side=other, mirrored=mirrored)] == [other]
