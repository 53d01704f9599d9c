"""The passes that a network with presence takes, and the side that a caller asks for."""

from dataclasses import replace

import numpy as np
import pytest

import puppets
from handcore.errors import InputError
from helpers import with_pose
from puppets import GREEN, RED, frame

BOX = (65, 85, 135, 155)


def with_presence(sides=("right", "left"), sureness=1.0, presence_logit=5.0):
    """The model, and the size of each batch that it has run."""
    model, batches = puppets.predictor(sides), []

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


def test_scores_say_how_sure_each_hand_is_and_a_threshold_drops_the_others():
    picture = frame((RED, 100, 120))
    [sure], [unsure] = (with_presence(sureness=k, presence_logit=5 * k - 1.5)[0].predict(picture) for k in (1, 0.1))
    assert 0.5 < unsure.score < 0.8 < 0.95 < sure.score < 1
    assert 0.5 < unsure.side_score < 0.7 < 0.9 < sure.side_score < 1
    model = with_presence(presence_logit=-3)[0]
    assert (len(model.predict(picture)), len(model.predict(picture, min_score=0.2))) == (0, 1)
    [boxed] = model.predict(picture, BOX, side="left", min_score=0.9)
    assert (boxed.side, boxed.score < 0.1, boxed.side_score < 0.1) == ("left", True, True)
    with pytest.raises(InputError, match="min_score"):
        model.predict(picture, min_score=50)


def test_a_doubtful_track_needs_several_frames_and_is_reported_only_while_its_presence_passes():
    picture = frame((RED, 100, 120))

    def shown(*logits):
        tracker = with_presence()[0].tracker()
        models = (with_presence(presence_logit=one)[0] for one in logits)
        return [(tracker.use(model), [hand.track_id for hand in tracker.update(picture)])[1] for model in models]

    assert shown(1.5, 1.5, 1.5, 1.5) == [[], [1], [1], [1]]
    assert not any(shown(*[0.5, -5] * 5))
    assert shown(5, 0.5, -5, -5, 0.5) == [[1], [1], [], [], [1]]


@pytest.mark.parametrize(("green_sureness", "green_side"), [(0.1, "left"), (1, "right")])
def test_two_hands_get_opposite_sides_unless_both_are_sure(green_sureness, green_side):
    model, picture = with_presence(("right", "right"))[0], frame((RED, 100, 120), (GREEN, 300, 120))

    def backend(crops, state):
        output, green = model.pose.backend(crops, state), crops[..., GREEN].any(axis=(1, 2))
        return output | {"side_logit": 1.7 + np.where(green, green_sureness, 1) * output["side_logit"]}

    def sides(hands):
        return [hand.side for hand in sorted(hands, key=lambda hand: puppets.centre(hand)[0])]

    tracker = with_pose(model, backend=backend).tracker()
    assert sides(with_pose(model, backend=backend).predict(picture)) == ["right", green_side]
    assert [sides(tracker.update(picture)) for _ in range(40)] == [["right", green_side]] * 40
