import numpy as np
import pytest

from raycascade import RaycascadeError
from raycascade.stats.units import require_right_unit, unit_factors

RNG = np.random.default_rng(0)
TRUE = RNG.normal(0, 0.05, (200, 5, 3))
NOISE = RNG.normal(0, 0.05, TRUE.shape)
GOOD = TRUE + 0.1 * NOISE


@pytest.mark.parametrize(
    ("factors", "wrong"),
    [
        ([512, 512, 512], [0, 1, 2]),
        ([10, 10, 10], [0, 1, 2]),
        ([0.01, 0.01, 0.01], [0, 1, 2]),
        ([1, 100, 1], [1]),
        ([1 / 512, 1, 1], [0]),
        ([1, 1, 180], [2]),
        ([1, 1, np.pi], [2]),
        ([1e30, 1e-30, 1], [0, 1]),
    ],
)
def test_another_unit_is_found_with_its_factor(factors, wrong):
    expected = {index: factors[index] for index in wrong}
    assert unit_factors(GOOD * factors, TRUE, angles=[2]) == pytest.approx(expected, rel=0.05)


def test_a_mediocre_model_in_pixels_is_found():
    assert list(unit_factors(512 * (TRUE + NOISE), TRUE)) == [0, 1, 2]


def diverging(share):
    return np.where(np.arange(200)[:, None, None] < 200 * share, 1e6 * TRUE, GOOD)


def test_a_few_divergences_hide_no_wrong_unit():
    assert list(unit_factors(100 * diverging(0.05), TRUE)) == [0, 1, 2]


MERELY_BAD = {
    "zero": 0 * TRUE,
    "constant": np.full(TRUE.shape, 300.0),
    "noise": 512 * NOISE,
    "faint noise": NOISE / 512,
    "drowned": TRUE + 100 * NOISE,
    "opposite": -512 * TRUE,
    "threefold": 3 * GOOD,
    "overshooting unevenly": GOOD * [2.4, 4, np.pi],
    "timid": 0.2 * GOOD,
    "biased": GOOD + 10,
    "often diverging": diverging(0.3),
    "near overflow": 1e308 * np.sign(NOISE),
    "one component by luck": 512 * np.dstack([GOOD[..., :1], NOISE[..., 1:]]),
}


@pytest.mark.parametrize("name", MERELY_BAD)
def test_a_bad_model_is_not_in_another_unit(name):
    assert unit_factors(MERELY_BAD[name], TRUE, angles=[2]) == {}


def test_hedging_towards_the_centre_is_no_other_unit():
    assert unit_factors(3 + GOOD / 100, 3 + TRUE) == {}
    assert list(unit_factors((3 + GOOD) / 100, 3 + TRUE)) == [0, 1, 2]


def test_a_few_states_of_noise_are_not_taken_to_follow():
    trials = np.random.default_rng(1).normal(size=(300, 2, 4, 5, 1))
    assert not any(unit_factors(512 * predicted, true) for predicted, true in trials)


def test_a_component_that_never_moves_is_left_out():
    still = np.dstack([TRUE[..., :1], np.ones((200, 5, 2))])
    assert list(unit_factors(100 * GOOD, still)) == [0]


def test_an_image_s_pixels_share_one_unit():
    frames = np.random.default_rng(2).random((20, 2, 2000))
    with pytest.raises(RaycascadeError, match=r"0 is 255 times too large.*1,995 more are off"):
        require_right_unit("m", 255 * frames, frames)


def test_a_blurred_or_constant_picture_on_black_is_merely_bad():
    frames = 255.0 * (np.arange(2000) // 10 == RNG.integers(0, 30, (40, 2, 1)))
    blurred = np.mean([np.roll(frames, shift, axis=2) for shift in range(-200, 200)], axis=0)
    assert unit_factors(blurred, frames) == {}
    assert unit_factors(np.broadcast_to(frames.mean(axis=(0, 1)), frames.shape), frames) == {}
    assert unit_factors(frames / 255, frames)[0] == pytest.approx(1 / 255)


def test_predicting_no_change_of_what_dies_away_is_merely_bad():
    starts = TRUE[:, :1]
    damped, unmoved = (np.repeat(starts * factor, 5, axis=1) for factor in (0.1, 1))
    assert unit_factors(unmoved, damped, unchanged=starts) == {}
    assert list(unit_factors(512 * damped, damped, unchanged=starts)) == [0, 1, 2]
