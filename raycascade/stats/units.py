"""Telling predictions that follow the truth in another unit from predictions that are just bad."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError

# Enough to know a factor well.
NUMBERS_COMPARED, FEWEST_STATES_COMPARED = 200_000, 100
# More components than this are an image's, and share one unit.
MOST_COMPONENTS = 1000
# Shares of the truth's large deviations that a prediction gets the sign of. Chance is 0.5.
LOOSELY, CLOSELY = 0.7, 0.85
STANDARD_ERRORS_BEYOND_CHANCE = 3
# A weak model shrinks its predictions, so it takes a larger factor to be too small.
TOO_LARGE, TOO_SMALL, FAR_OFF = 8, 20, 50
RADIANS_TOLERANCE, OVERSHOOT = 0.15, 2
SHOWN = 5


@dataclass(frozen=True)
class _ComponentFit:
    """How one component's predictions follow the truth, where that lies far from its median."""

    factor: float
    """The median ratio of their deviations. A model that sometimes diverges keeps its factor."""
    agreement: float
    is_beyond_chance: bool
    keeps_the_centre: bool
    """Another unit also moves the centre. A model that hedges towards the centre keeps it."""

    @classmethod
    def of(cls, predicted: FloatArray, true: FloatArray) -> "_ComponentFit | None":
        """Both are (states, values). None if the truth varies no more than float32 rounds."""
        centre, predicted_centre = float(np.median(true)), float(np.median(predicted))
        # Where most values are zero, as in a picture on black, only the mean shows a unit.
        centres = (predicted_centre, centre), (float(predicted.mean()), float(true.mean()))
        deviations = true - centre
        typical = np.abs(deviations).mean()
        if typical <= 1e-6 * abs(centre) + 1e-12:
            return None
        is_far = np.abs(deviations) >= 0.99 * typical
        ratios = (predicted - predicted_centre)[is_far] / deviations[is_far]
        agreement = float((ratios > 0).mean())
        # A state's candidates are alike, so only states count as evidence.
        standard_error = 0.5 / np.sqrt(is_far.any(axis=1).sum())
        return cls(
            factor=float(np.median(ratios)),
            agreement=agreement,
            is_beyond_chance=agreement - 0.5 >= STANDARD_ERRORS_BEYOND_CHANCE * standard_error,
            keeps_the_centre=any(abs(own - right) < abs(own) for own, right in centres),
        )

    @property
    def is_in_another_unit(self) -> bool:
        if not self.is_beyond_chance or self.agreement < LOOSELY:
            return False
        if self.factor < 1 and self.keeps_the_centre:
            return False
        if self.agreement >= CLOSELY:
            return not 1 / TOO_SMALL < self.factor < TOO_LARGE
        return not 1 / FAR_OFF < self.factor < FAR_OFF

    @property
    def is_times_pi(self) -> bool:
        follows = self.is_beyond_chance and self.agreement >= CLOSELY
        return follows and abs(self.factor / np.pi - 1) <= RADIANS_TOLERANCE


def states_to_compare(numbers_per_state: int) -> int:
    return max(NUMBERS_COMPARED // numbers_per_state, FEWEST_STATES_COMPARED)


def unit_factors(
    predicted: FloatArray,
    true: FloatArray,
    angles: Sequence[int] = (),
    unchanged: FloatArray | None = None,
) -> dict[int, float]:
    """Each component that is in another unit, with the factor that it is multiplied by.

    Both are (states, candidates, components). `angles` are the components in units of π.
    `unchanged` has the consequences if nothing moved, with one candidate.
    """
    states = states_to_compare(true[0].size)
    predicted, true = (np.asarray(each[:states], np.float64) for each in (predicted, true))
    components = true.shape[2]
    if components > MOST_COMPONENTS:
        shape = len(true), -1, 1
        shared = unit_factors(predicted.reshape(shape), true.reshape(shape))
        return dict.fromkeys(range(components), shared[0]) if shared else {}

    with np.errstate(over="ignore", invalid="ignore"):  # A model that diverges is merely bad.
        every_fit = [
            _ComponentFit.of(predicted[..., index], true[..., index]) for index in range(components)
        ]
    fits = {index: fit for index, fit in enumerate(every_fit) if fit}
    # An untrained model may follow one component by chance, but not most of them.
    if 2 * sum(fit.agreement >= LOOSELY for fit in fits.values()) < len(fits):
        return {}
    wrong = {index for index, fit in fits.items() if fit.is_in_another_unit}
    if unchanged is not None:  # Predicting no change overshoots a speed that dies away.
        wrong -= {i for i in wrong if _is_as_spread(predicted[..., i], unchanged[:states, :, i])}
    # A model that overshoots threefold in everything is merely bad.
    others = (fit for index, fit in fits.items() if index not in angles)
    if not any(OVERSHOOT < fit.factor < TOO_LARGE for fit in others):
        wrong |= {index for index in angles if index in fits and fits[index].is_times_pi}
    return {index: fits[index].factor for index in sorted(wrong)}


def _is_as_spread(values: FloatArray, others: FloatArray) -> bool:
    spread, other_spread = (np.abs(each - np.median(each)).mean() for each in (values, others))
    return bool(other_spread / TOO_LARGE < spread < other_spread * OVERSHOOT)


def require_right_unit(
    label: str,
    predicted: FloatArray,
    true: FloatArray,
    angles: Sequence[int] = (),
    unchanged: FloatArray | None = None,
) -> None:
    """Regret would blame the model for a conversion that was left out."""
    factors = unit_factors(predicted, true, angles, unchanged)
    if not factors:
        return
    described = [_described(*each) for each in list(factors.items())[:SHOWN]]
    if len(factors) > SHOWN:
        described.append(f"and {len(factors) - SHOWN:,} more are off")
    raise RaycascadeError(
        f"The model '{label}' predicts in the wrong unit: it follows the truth, but "
        f"{', '.join(described)}. Convert its predictions to this world's consequences, which "
        "docs/worlds.md defines and `bank export --outcomes` shows."
    )


def _described(component: int, factor: float) -> str:
    times, side = (factor, "large") if factor > 1 else (1 / factor, "small")
    return f"component {component} is {times:.3g} times too {side}"
