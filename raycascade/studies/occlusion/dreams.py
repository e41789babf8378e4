"""The dream-alive check: does a dream bring the ball back as often as reality does?"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray
from raycascade.studies.occlusion.controllers.contract import play, states_of
from raycascade.studies.occlusion.controllers.references import Sticky
from raycascade.worlds.occlusion.geometry import FRAME_SIZE, Band, Y
from raycascade.worlds.occlusion.render import (
    BALL_PIXELS,
    HIDDEN,
    ball_in_rows,
    first_row_beneath,
    render,
    visible_share,
)

WARM_FRAMES, DREAM_STEPS = 8, 150
ARRIVALS, LEAST_HEIGHT_SD, LEAST_RETURN = (0.4, 1.6), 0.10, 0.70
"""The published marks."""


class Dreamer(Protocol):
    def dream(
        self, frames: Images, actions: IntArray, temperature: float, rng: np.random.Generator
    ) -> FloatArray:
        """From the warm-up frames, and all actions since the first: (dreams, steps, code)."""

    def pictures(self, codes: FloatArray) -> Images: ...


def real_runs(band: Band, seeds: IntArray) -> Arrays:
    return play(Sticky(band, seeds), band, seeds, WARM_FRAMES - 1 + DREAM_STEPS)


def hidden_starts(runs: Arrays, band: Band) -> BoolArray:
    return visible_share(states_of(runs)[:, WARM_FRAMES - 1, Y], band) < HIDDEN


def shown_runs(runs: Arrays, band: Band) -> list[int]:
    """Those whose dreams are kept whole: the first, and the first with a hidden start, if any."""
    return [0, *np.flatnonzero(hidden_starts(runs, band))[:1].tolist()]


def watch_reality(runs: Arrays, band: Band) -> Arrays:
    states = states_of(runs)[:, WARM_FRAMES:]
    return _watch(lambda run: render(run, band), states, runs, band)


def watch_dreams(
    make: Callable[[], Dreamer], runs: Arrays, band: Band, temperature: float, seed: int
) -> Arrays:
    """Each dream's counts, and the `codes` of the shown ones."""
    dreamer = make()
    warm = render(states_of(runs)[:, :WARM_FRAMES], band)
    codes = dreamer.dream(warm, runs["actions"], temperature, np.random.default_rng(seed))
    return _watch(dreamer.pictures, codes, runs, band) | {"codes": codes[shown_runs(runs, band)]}


def _watch(
    pictures: Callable[[FloatArray], Images], codes: FloatArray, runs: Arrays, band: Band
) -> Arrays:
    """Pixels alone are measured, in the same way for dreams and for reality."""
    edge = first_row_beneath(band)
    last_real = render(states_of(runs)[:, WARM_FRAMES - 1], band)
    rows = []
    for first, run in zip(last_real, codes, strict=True):
        frames = np.concatenate([first[None], pictures(run)])
        rows.append(_measure_run(frames, edge))
    present, arrivals, height_sd = np.array(rows).T
    return {"present": present, "arrivals": arrivals, "height_sd": height_sd}


def _measure_run(frames: Images, edge: int) -> tuple[float, float, float]:
    """The share of frames with a ball, its arrivals beneath the band, and its height's deviation.

    The first frame is the last real one. It only shows whether the ball was already beneath.
    """
    above = ball_in_rows(frames, 0, edge, True)
    beneath = ball_in_rows(frames, edge, FRAME_SIZE, True)
    area, _, y_sum = (above + beneath)[1:].T
    is_present = area > BALL_PIXELS / 2
    is_beneath = beneath[:, 0] > BALL_PIXELS / 2
    arrives = is_beneath[1:] & ~is_beneath[:-1]
    heights = y_sum[is_present] / area[is_present]
    spread = heights.std() if is_present.any() else np.nan
    return is_present.mean(), arrives.sum(), spread


def liveliness(watched: Arrays, hidden: BoolArray) -> dict[str, Any]:
    """The height's deviation is taken within each dream that has a ball, and then averaged."""
    spreads, arrivals = watched["height_sd"], watched["arrivals"]
    result: dict[str, Any] = {
        "present": float(watched["present"].mean()),
        "arrivals": float(arrivals.mean()),
        "height_sd": None if np.isnan(spreads).all() else float(np.nanmean(spreads)),
        "return": float((arrivals[hidden] > 0).mean()) if hidden.any() else None,
    }
    fewest, most = ARRIVALS
    height_varies = (result["height_sd"] or 0) > LEAST_HEIGHT_SD
    within_marks = fewest <= result["arrivals"] <= most and height_varies
    returns = (result["return"] or 0) > LEAST_RETURN
    return result | {"within_marks": within_marks, "alive": within_marks and returns}
