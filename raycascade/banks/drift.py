"""Why intact rows do not replay: another platform's rounding, or a real mismatch."""

import math
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from raycascade.arrays import Arrays, FloatArray
from raycascade.banks.manifest import Manifest
from raycascade.errors import RaycascadeError
from raycascade.records import printable
from raycascade.sims.checker import describe_differences, replayed
from raycascade.sims.contract import Simulator
from raycascade.sims.world import World
from raycascade.software import software

ROUNDING = 1e-6
"""Of a vector's largest number. It leaves room for simulators that compute in float32."""
AMPLIFIED_SHARE = 0.01
"""Of rollouts, in which contacts may have made a large difference of a last bit."""
EXAMPLES = 10
_PER_CANDIDATE = ("actions", "outcomes")


class Drift(RaycascadeError):
    pass


class Mismatch(RaycascadeError):
    pass


def simulation_software(simulator: Simulator, *others: str) -> dict[str, str]:
    """With the C library, whose sines and exponentials differ between versions."""
    libc = " ".join(platform.libc_ver()).strip() or "unknown"
    return software(*others, *simulator.libraries) | {"libc": libc}


@dataclass
class Replay:
    """How re-executed rows compare with the stored ones."""

    states: int = 0
    differing_states: int = 0
    rollouts: int = 0
    rounded: int = 0
    amplified: int = 0
    """Rollouts that differ by more than rounding."""
    largest: float = 0.0
    largest_relative: float = 0.0
    inexplicable: bool = False
    """Whether a difference is not finite, or is large where no physics has run yet."""
    examples: list[str] = field(default_factory=list)
    software: set[tuple[str, str]] = field(default_factory=set)
    """Of the processes that replayed, which may be on other machines than this."""

    @classmethod
    def of(cls, world: World, rows: Arrays) -> "Replay":
        simulator = world.replaying_simulator()
        again = replayed(world, simulator, rows)
        messages = describe_differences(rows, again)
        states, candidates = rows["outcomes"].shape[:2]
        relative_by_rollout = np.zeros((states, candidates))
        unequal = np.zeros((states, candidates), bool)
        largest = 0.0
        inexplicable = False
        columns_to_compare = list(again) if messages else []
        for column in columns_to_compare:
            # Each candidate has its own actions and outcome, and shares the other columns.
            per_state = candidates if column in _PER_CANDIDATE else 1
            stored = np.reshape(rows[column], (states, per_state, -1))
            fresh = np.reshape(again[column], (states, per_state, -1))
            unequal |= (stored.view(np.uint64) != fresh.view(np.uint64)).any(axis=-1)
            absolute, relative = _distances(stored, fresh)
            relative_by_rollout = np.maximum(relative_by_rollout, relative)
            largest = max(largest, float(absolute.max()))
            is_drawn = column in ("state", "actions") and not world.history_length
            if is_drawn and relative.max() > ROUNDING:
                inexplicable = True
        amplified = int((relative_by_rollout > ROUNDING).sum())
        return cls(
            states=states,
            differing_states=len(messages),
            rollouts=relative_by_rollout.size,
            rounded=int(unequal.sum()) - amplified,
            amplified=amplified,
            largest=largest,
            largest_relative=float(relative_by_rollout.max()),
            inexplicable=inexplicable or math.isinf(largest),
            examples=messages[:EXAMPLES],
            software=set(simulation_software(simulator).items()),
        )

    def add(self, other: "Replay") -> None:
        self.states += other.states
        self.differing_states += other.differing_states
        self.rollouts += other.rollouts
        self.rounded += other.rounded
        self.amplified += other.amplified
        self.largest = max(self.largest, other.largest)
        self.largest_relative = max(self.largest_relative, other.largest_relative)
        self.inexplicable |= other.inexplicable
        self.examples = [*self.examples, *other.examples][:EXAMPLES]
        self.software |= other.software

    @property
    def looks_like_rounding(self) -> bool:
        # Rounding that is amplified in some rollouts stays small in more.
        allowed = min(self.rounded, math.ceil(AMPLIFIED_SHARE * self.rollouts))
        return self.amplified <= allowed and not self.inexplicable

    def is_drift(self, manifest: Manifest) -> bool:
        changed = self._changes(manifest.software).keys()
        # Our own code and the renderer are no excuse: a world's version fixes its results.
        excuses = changed - {"raycascade", "raycascade_source", *manifest.world.traits.renderers}
        return self.looks_like_rounding and bool(excuses)

    def require_identical(self, manifest: Manifest, folder: object) -> None:
        if not self.differing_states:
            return
        changes = self._changes(manifest.software)
        kind: type[RaycascadeError] = Mismatch
        if not self.looks_like_rounding:
            verdict = "Mismatch: the differences are not those of rounding."
        elif not self.is_drift(manifest):
            verdict = "Mismatch: no change of platform or library accounts for the differences."
        else:
            kind = Drift
            verdict = "Floating-point drift: the differences look like another platform's rounding."
        lines = [
            verdict,
            f"The files are intact, but {self.differing_states:,} of {self.states:,} replayed "
            f"states differ from {folder}.",
            f"Of {self.rollouts:,} rollouts, {self.rounded:,} differ by a relative {ROUNDING:g} or "
            f"less, and {self.amplified:,} by more.",
            f"The largest difference is {self.largest:.3g}; the largest relative one, "
            f"{self.largest_relative:.3g}.",
            *(changes.values() or ["The recorded platform and software are those of the replay."]),
            *self.examples,
        ]
        raise kind("\n  ".join(map(printable, lines)))

    def _changes(self, recorded: Mapping[str, str]) -> dict[str, str]:
        """A sentence for each piece of software that is not the recorded one, by its name."""
        changes = {}
        for name, then in recorded.items():
            now = ", ".join(sorted(version for each, version in self.software if each == name))
            if now and now != then:
                changes[name] = f"{name} was {then} in the build, and is {now} in the replay."
        return changes


def _distances(stored: FloatArray, fresh: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Between vectors on the last axis: absolute, and relative to their largest number."""
    with np.errstate(invalid="ignore", over="ignore"):
        absolute = np.abs(stored - fresh).max(axis=-1)
        scale = np.maximum(np.abs(stored), np.abs(fresh)).max(axis=-1)
        relative = absolute / np.maximum(scale, np.finfo(float).tiny)
    absolute = np.where(np.isnan(absolute), np.inf, absolute)
    relative = np.where(np.isnan(relative), np.inf, relative)
    return absolute, relative
