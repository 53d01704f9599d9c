"""Finding, following and steadying hands."""

from dataclasses import replace

import numpy as np
import pytest

import puppets
from handcore.errors import InputError
from handcore.filters import OneEuro, Smoothing
from handcore.skeleton import bone_lengths
from helpers import detector_of, with_pose
from puppets import GREEN, RED, WIDTH, centre, frame


def test_a_picture_gives_each_of_its_hands_and_an_empty_one_none():
    model, picture = puppets.predictor(), frame((RED, 100, 90), (GREEN, 330, 150))
    found = {hand.side: centre(hand) for hand in model.predict(picture)}
    np.testing.assert_allclose([found["right"], found["left"]], [(100, 90), (330, 150)], atol=3)
    assert (
        model.predict(frame())
        == model.predict(frame(), side="left")
        == model.predict(np.zeros((1, 900, 3), np.uint8))
        == []
    )
    [left] = model.predict(picture, side="left")
    [boxed] = model.predict(picture, box=(65, 55, 135, 125))
    np.testing.assert_allclose([centre(left), centre(boxed)], [(330, 150), (100, 90)], atol=3)


@pytest.mark.parametrize("sides", [("right", "left"), ("right", "right")])
@pytest.mark.parametrize("pixels_a_frame", [3, 9])
@pytest.mark.parametrize(("order", "presence"), [(1, False), (-1, False), (1, True)])
def test_two_hands_that_cross_keep_their_identities(sides, pixels_a_frame, order, presence):
    tracker, identities = puppets.predictor(sides, presence=presence).tracker(), {RED: set(), GREEN: set()}
    for x in range(120, 361, pixels_a_frame):
        truth = {RED: (x, 120), GREEN: (WIDTH - x, 124)}
        hands = tracker.update(frame(*[(colour, *at) for colour, at in truth.items()][::order]))
        if abs(x - 240) > 60:
            assert len(hands) == 2
            for colour, at in truth.items():
                [hand] = [hand for hand in hands if np.linalg.norm(centre(hand) - at) < 20]
                identities[colour].add((hand.track_id, hand.side))
    assert [[side for _, side in identities[colour]] for colour in (RED, GREEN)] == [[side] for side in sides]


def test_a_hand_that_leaves_is_dropped_and_comes_back_as_another():
    tracker = puppets.predictor().tracker()
    seen = {x: [hand.track_id for hand in tracker.update(frame((RED, x, 120)))] for x in range(300, 900, 10)}
    assert all(ids == [1] for x, ids in seen.items() if x < WIDTH - 40)
    assert not any(ids for x, ids in seen.items() if x > WIDTH + 40)
    assert [hand.track_id for hand in tracker.update(frame((RED, 430, 120)))] == [2]


def test_a_hand_keeps_its_identity_through_a_short_occlusion():
    tracker = puppets.predictor().tracker()
    shown = [True] * 10 + [False] * 12 + [True] * 3
    seen = [tracker.update(frame(*[(RED, 100 + 5 * at, 120)] * there)) for at, there in enumerate(shown)]
    assert [[hand.track_id for hand in hands] for hands in seen] == [[1] * there for there in shown]


def test_the_whole_picture_is_searched_only_for_missing_hands():
    def searches(**options):
        tracker, count = puppets.predictor().tracker(**options), 0
        for at in range(30):
            assert len(tracker.update(frame((RED, 100 + 2 * at, 120)))) == 1
            count += "search" in tracker.seconds
        return count

    assert searches(max_hands=1) == searches(side="right") == 1
    assert searches(box=(65, 85, 135, 155)) == 0
    assert 3 <= searches() <= 4


def test_presence_spares_the_detector_until_the_hand_goes_or_jumps():
    tracker = puppets.predictor(presence=True).tracker(max_hands=1)
    for at in range(40):
        assert [hand.track_id for hand in tracker.update(frame((RED, 100 + 2 * at, 120)))] == [1]
        assert ("search" in tracker.seconds) == (at == 0)
    assert len(tracker.update(frame((RED, 300, 120)))) == 1
    assert "search" in tracker.seconds
    assert tracker.update(frame()) == []


def test_no_more_hands_than_asked_for_are_reported_when_a_lost_one_returns():
    tracker, red, green = puppets.predictor(presence=True).tracker(max_hands=1), (RED, 100, 120), (GREEN, 300, 120)
    frames = [[red], [red], [green], [red, green], [red, green]]
    assert [[hand.track_id for hand in tracker.update(frame(*one))] for one in frames] == [[1], [1], [2], [2], [2]]


def test_a_second_hand_is_picked_up_within_a_third_of_a_second():
    tracker = puppets.predictor().tracker()
    counts = [len(tracker.update(frame(*[(RED, 100, 120), (GREEN, 300, 120)][: 1 + (at > 0)]))) for at in range(12)]
    assert (counts[0], counts[-2:]) == (1, [2, 2])


def test_a_few_odd_frames_do_not_turn_the_side_but_a_wrong_first_guess_is_corrected():
    right, left, picture = puppets.predictor(), puppets.predictor(("left", "left")), frame((RED, 200, 120))

    def sides(models):
        tracker = right.tracker()
        return [(tracker.use(model), tracker.update(picture)[0].side)[1] for model in models]

    assert set(sides([right] * 12 + [left] * 6 + [right] * 5)) == {"right"}
    assert sides([left] + [right] * 5)[::5] == ["left", "right"]


def test_each_track_carries_its_own_state():
    model, states = puppets.predictor(), []
    spied = with_pose(
        model, backend=lambda crops, state: states.extend(state["frames"][:, 0]) or model.pose.backend(crops, state)
    )
    tracker = spied.tracker()
    for at in range(20):
        states.clear()
        tracker.update(frame(*[(RED, 100, 120), (GREEN, 300, 120)][: 1 + (at > 0)]))
    assert states[0] == 19
    assert 8 <= states[1] <= 11


def test_steadying_keeps_bone_lengths_and_lowers_the_jitter():
    def joints(smooth):
        tracker = puppets.predictor(noise_mm=3).tracker(smooth=smooth)
        return np.array([tracker.update(frame((RED, 200, 120)))[0].joints_mm for _ in range(60)])[30:]

    raw, steady = joints(False), joints(True)
    assert bone_lengths(steady).std(axis=0).max() < 0.15 * bone_lengths(raw).std(axis=0).mean()
    assert np.abs(np.diff(steady, 2, axis=0)).mean() < 0.5 * np.abs(np.diff(raw, 2, axis=0)).mean()
    assert np.linalg.norm(steady.mean(axis=0) - raw.mean(axis=0), axis=1).max() < 2.5


@pytest.mark.parametrize("steps_s", [[1 / 30], [1 / 120], [0.01, 0.05, 0.02]])
def test_the_filters_lag_is_a_time_whatever_the_frame_rate(steps_s):
    one_euro, time_s = OneEuro(Smoothing(at_rest_hz=5, per_speed=0)), 0
    for step_s in steps_s * 200:
        time_s += step_s
        filtered = one_euro(np.array([[time_s]]), step_s, 1)
    assert time_s - filtered[0, 0] == pytest.approx(1 / (2 * np.pi * 5))


def test_the_filter_lags_less_behind_a_fast_hand():
    def lag_s(speed):
        one_euro = OneEuro(Smoothing())
        return 3 - [one_euro(np.array([[speed * at / 30]]), 1 / 30, 1) for at in range(91)][-1][0, 0] / speed

    assert lag_s(3) < min(lag_s(0.1) / 2, 1 / 30)


def test_a_mirrored_picture_gives_the_persons_own_hand():
    model, picture = puppets.predictor(), frame((RED, 100, 90))
    for get in (lambda **how: model.predict(picture, **how), lambda **how: model.tracker(**how).update(picture)):
        [plain], [selfie], [asked] = get(), get(mirrored=True), get(mirrored=True, side="left")
        assert (plain.side, selfie.side, asked.side) == ("right", "left", "left")
        np.testing.assert_allclose(selfie.joints_px, plain.joints_px)
        np.testing.assert_allclose(asked.joints_mm + asked.wrist_mm, (plain.joints_mm + plain.wrist_mm) * (-1, 1, 1))
        assert selfie.angles_deg == pytest.approx(plain.angles_deg)


def test_without_a_detector_one_hand_is_followed_from_its_box():
    tracker = puppets.predictor(detector=False).tracker(box=(65, 85, 135, 155), smooth=False)
    for x in range(100, 300, 6):
        [hand] = tracker.update(frame((RED, x, 120)))
        assert (hand.track_id, tuple(centre(hand))) == (1, pytest.approx((x, 120), abs=3))


def test_slow_frames_and_a_new_picture_size_are_followed():
    tracker, picture = puppets.predictor().tracker(), frame((RED, 100, 120))
    assert [tracker.update(picture, time_s)[0].track_id for time_s in (0, 2, 4, 4)] == [1] * 4
    assert [hand.track_id for hand in tracker.update(picture[:, :300])] == [2]


@pytest.mark.parametrize("time_s", [4.9, np.nan, np.inf, "soon"])
def test_a_bad_time_is_refused_and_loses_nothing(time_s):
    tracker, picture = puppets.predictor().tracker(), frame((RED, 100, 120))
    tracker.update(picture, 5)
    with pytest.raises(InputError, match="time"):
        tracker.update(picture, time_s)
    assert tracker.update(picture, 5.1)[0].track_id == 1


def test_a_detector_that_sees_hands_everywhere_is_bounded():
    def everywhere(pictures):
        cells = puppets.predictor().detector.cells(pictures)
        cells[..., 0], cells[..., 3] = 0.99, 30
        return cells

    model = replace(puppets.predictor(), detector=detector_of(everywhere))
    assert len(model.tracker(max_hands=3).update(frame())) == 3
