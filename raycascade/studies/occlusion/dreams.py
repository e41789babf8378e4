"""The dream-alive check: does a dream bring the ball back as often as reality does?"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from raycascade.arrays import Arrays, FloatArray, Images, IntArray
from raycascade.sims.occlusion.geometry import FRAME_SIZE, Band, Y
from raycascade.sims.occlusion.render import (
    BALL_PIXELS,
    HIDDEN,
    ball_in_rows,
    first_row_beneath,
    render,
    visible_share,
)
from raycascade.studies.occlusion.controllers.contract import play, states_of
from raycascade.studies.occlusion.controllers.references import Sticky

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


def hidden_starts(runs: Arrays, band: Band) -> Any:
    return visible_share(states_of(runs)[:, WARM_FRAMES - 1, Y], band) < HIDDEN


def shown_runs(runs: Arrays, band: Band) -> list[int]:
    """Those whose dreams are kept whole: the first, and the first with a hidden start, if any."""
    return [0, *np.flatnonzero(hidden_starts(runs, band))[:1].tolist()]


def watch_reality(runs: Arrays, band: Band) -> Arrays:
    return _watch(lambda states: render(states, band), states_of(runs)[:, WARM_FRAMES:], runs, band)


def watch_dreams(
    make: Callable[[], Dreamer], runs: Arrays, band: Band, temperature: float, seed: int
) -> Arrays:
    """Each dream's counts, and the `codes` of the shown ones."""
    dreamer, warm = make(), render(states_of(runs)[:, :WARM_FRAMES], band)
    codes = dreamer.dream(warm, runs["actions"], temperature, np.random.default_rng(seed))
    return _watch(dreamer.pictures, codes, runs, band) | {"codes": codes[shown_runs(runs, band)]}


def _watch(
    pictures: Callable[[FloatArray], Images], codes: FloatArray, runs: Arrays, band: Band
) -> Arrays:
    """Pixels alone are measured, in the same way for dreams and for reality."""
    edge, rows = first_row_beneath(band), []
    last_real = render(states_of(runs)[:, WARM_FRAMES - 1], band)
    for first, run in zip(last_real, codes, strict=True):
        frames = np.concatenate([first[None], pictures(run)])
        above, beneath = (ball_in_rows(frames, *r, True) for r in ((0, edge), (edge, FRAME_SIZE)))
        area, _, moment = (above + beneath)[1:].T
        present, below = area > BALL_PIXELS / 2, beneath[:, 0] > BALL_PIXELS / 2
        heights = moment[present] / area[present]
        spread = heights.std() if present.any() else np.nan
        rows.append((present.mean(), (below[1:] & ~below[:-1]).sum(), spread))
    return dict(zip(("present", "arrivals", "height_sd"), np.array(rows).T, strict=True))


def liveliness(watched: Arrays, hidden: Any) -> dict[str, Any]:
    """The height's deviation is taken within each dream that has a ball, and then averaged."""
    spreads, arrivals = watched["height_sd"], watched["arrivals"]
    result: dict[str, Any] = {
        "present": float(watched["present"].mean()),
        "arrivals": float(arrivals.mean()),
        "height_sd": None if np.isnan(spreads).all() else float(np.nanmean(spreads)),
        "return": float((arrivals[hidden] > 0).mean()) if hidden.any() else None,
    }
    moves = ARRIVALS[0] <= result["arrivals"] <= ARRIVALS[1]
    moves &= (result["height_sd"] or 0) > LEAST_HEIGHT_SD
    return result | {
        "within_marks": moves,
        "alive": moves and (result["return"] or 0) > LEAST_RETURN,
    }
