"""What is known of a quantity besides the clusters that were seen."""

import math
from dataclasses import dataclass

from raycascade.arrays import FloatArray


@dataclass(frozen=True)
class Scale:
    span: float = 0
    """How far another cluster could lie from clusters that are all zero.

    Zero says that agreement is no accident: the quantity has no rare events. A rate needs no span.
    """
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_rate(self) -> bool:
        """Rates and their differences are the quantities with two limits."""
        return math.isfinite(self.high - self.low)

    def __sub__(self, other: "Scale") -> "Scale":
        return Scale(max(self.span, other.span), self.low - other.high, self.high - other.low)


RATE = Scale(low=0, high=1)
NO_RARE_EVENTS = Scale()


def span_of(*arms: FloatArray) -> float:
    """For a quantity of which nothing is known: the range of its arms, or else their size, or 1."""
    highest = max(float(arm.max()) for arm in arms)
    lowest = min(float(arm.min()) for arm in arms)
    return highest - lowest or abs(highest) or 1
