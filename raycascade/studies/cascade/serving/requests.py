"""From what a caller gives a served cascade to a query, checked and batched."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from raycascade.arrays import Arrays, FloatArray, Images, IntArray, as_compiled
from raycascade.encoders.spec import TOKEN_SHAPE
from raycascade.errors import RaycascadeError
from raycascade.models.observations import GOAL, NOW, FrameEncoder, Observations, Reading
from raycascade.models.query import Query
from raycascade.records import Record
from raycascade.sims.frames import resized
from raycascade.sims.world import World
from raycascade.studies.cascade.predictors.predictor import THUMBNAIL_SIZE, Views

# The axes that each has in a single query.
_AXES = {
    **{"latents": 1, "features": 2, "thumbnails": 3, "frame": 3, "state": 1},
    **{"goal_frame": 3, "past_frames": 4, "past_actions": 2},
    **{"agent_position": 1, "agent_velocity": 1},
}
_FRAMES = ("frame", "goal_frame", "past_frames")


@njit(cache=True)
def _is_finite(values: FloatArray) -> bool:
    finite = True
    for value in values.ravel():
        finite &= math.isfinite(value)
    return finite


@njit(cache=True)
def _are_finite(first: FloatArray, second: FloatArray) -> bool:
    return _is_finite(first) and _is_finite(second)


def _missing(name: str) -> RaycascadeError:
    return RaycascadeError(f"This decision needs more than it was given: add {name}=.")


class GivenObservations(Observations):
    """From the caller. Unless it was given, `state` holds only the world's known points."""

    has_true_state = False

    @property
    def features(self) -> FloatArray:
        if "features" not in self.rows and self._encoder is None:
            return self._given("features")
        return super().features

    @property
    def history(self) -> FloatArray | None:
        return self.rows.get("past_actions")

    @property
    def history_length(self) -> int:
        given = [self.rows[name] for name in ("past_actions", "past_frames") if name in self.rows]
        return max((each.shape[1] for each in given), default=0)

    def require_true_state(self) -> None:
        if not self.has_true_state:
            raise _missing("state")

    def _observe(self, reading: Reading) -> NDArray[Any]:
        if reading.what in ("frames", "views") and reading.when.kind != "future":
            return self._frames(reading)
        if reading == Reading(NOW, "state"):
            self.require_true_state()
            return self.rows["state"]
        if reading == Reading(GOAL, "state"):
            return self.rows["goal"]
        if reading == Reading(NOW, "agent"):
            return np.stack([self._given("agent_position"), self._given("agent_velocity")], axis=1)
        raise RaycascadeError("This decision needs the simulator. Give it a query=.")

    def _frames(self, reading: Reading) -> Images:
        if reading.when == NOW:
            frames = self._given("frame")
        elif reading.when == GOAL:
            frames = self._given("goal_frame")
        else:
            frames = self._given("past_frames")
            if reading.when.steps > frames.shape[1]:
                raise RaycascadeError(f"This decision needs {reading.when.steps} past_frames.")
            frames = frames[:, -reading.when.steps]
        if reading.what == "views":
            frames = self.world.views_of(frames, self.rows["state"])
        if reading.size is None:
            return frames
        return np.stack([resized(frame, reading.size, reading.filter) for frame in frames])

    def _given(self, name: str) -> NDArray[Any]:
        if name not in self.rows:
            raise _missing(name)
        return self.rows[name]


class QueryReader:
    def __init__(self, world: World, views: Views | None, encoder: FrameEncoder | None) -> None:
        self._world, self._views, self.encoder = world, views, encoder
        self.encoder_spec: Record | None = None
        self._traits = traits = world.traits
        self._shapes: dict[str, tuple[int, ...]] = {"state": (traits.state_size,)}
        if views:
            self._shapes |= {
                "latents": views.pca.layers[0][1].shape,
                "features": (TOKEN_SHAPE[0], len(views.pca.centre) // TOKEN_SHAPE[0]),
                "thumbnails": (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3),
            }
        self._candidates = world.candidate_count, world.candidate_length, traits.action_size

    def read(
        self, given: dict[str, Any], actions: ArrayLike | None, goal: ArrayLike | None
    ) -> tuple[Query, bool]:
        """The query, and whether it was given without a first axis."""
        seed = given.pop("seed", None)
        points = [given.pop(name, None) for name in self._traits.known_points]
        rows, count, is_single = self._batched(given)
        has_true_state = "state" in rows
        if not has_true_state:
            rows["state"] = self._known_states(points, count)
        states, candidates = rows["state"], self._checked_candidates(actions, rows["state"])
        inputs = as_compiled(self._world.action_inputs(states, candidates))
        if not _are_finite(states, inputs):
            raise RaycascadeError("A position or an action is NaN or infinite.")
        rows["actions"], rows["action_inputs"] = candidates, inputs
        if goal is not None or self._world.goals:
            rows["goal"] = self._goal_states(goal, count)

        done = {}
        if self._views:
            done = {view: rows[name] for name, view in self._views.named.items() if name in rows}
        else:  # Only users' models have a use for seeds.
            rows["seed"] = self._seeds(seed, count)
        observations = GivenObservations(self._world, rows, None, self.encoder)
        observations.has_true_state = has_true_state
        return Query(observations, shared=done), is_single

    def require_sealed_kind(self, observations: Observations) -> None:
        """Of a query that the caller has made."""
        world, shape = observations.world, observations.rows["actions"].shape[1:]
        if world.with_rules_of(self._world) != self._world:
            raise RaycascadeError("This query is from another world or regime than the cascade's.")
        encoder = observations.features_from
        if encoder and self.encoder_spec and encoder != self.encoder_spec:
            raise RaycascadeError("This query's features are from another encoder than the run's.")
        if shape != self._candidates:
            raise RaycascadeError(f"This run's candidates are {self._candidates}, not {shape}.")
        if self._world.candidates is None:
            own = self._world.own_candidates(observations.rows["state"])
            if not np.array_equal(own, observations.rows["actions"]):
                raise RaycascadeError("This run knows only its world's own candidates.")

    def _batched(self, given: Mapping[str, Any]) -> tuple[Arrays, int, bool]:
        """With a first axis on each; how many rows they have; and whether they had none."""
        rows, form = Arrays(), None
        for name, value in given.items():
            if value is None:
                continue
            rows[name], is_single = self._checked(name, value)
            own = len(rows[name]), is_single
            if form not in (None, own):
                raise RaycascadeError("Every array of a batch needs one row for each query.")
            form = own
        if form is None:
            raise RaycascadeError("Give a frame, features or latents, or whatever a model reads.")
        return rows, *form

    def _seeds(self, given: Any, count: int) -> IntArray:
        if given is None:
            return np.zeros(count, np.int64)
        seeds = np.reshape(given, -1)
        if seeds.shape != (count,) or seeds.dtype.kind not in "iu" or (seeds < 0).any():
            raise RaycascadeError("Give each query's seed as a whole number from 0.")
        return seeds.astype(np.int64)

    def _checked(self, name: str, given: ArrayLike) -> tuple[NDArray[Any], bool]:
        if name not in _AXES:
            raise RaycascadeError(f"decide() takes no '{name}'.")
        values: NDArray[Any]
        if name in _FRAMES:
            values = np.asarray(given)
        else:
            is_view = name in ("latents", "features", "thumbnails")
            values = as_compiled(given, np.float32 if is_view else np.float64)
        is_single = values.ndim == _AXES[name]
        if is_single:
            values = values[None]
        if values.ndim != _AXES[name] + 1 or not values.size:
            raise RaycascadeError(f"'{name}' has {_AXES[name]} axes, or one more in a batch.")
        if name in _FRAMES:
            if values.dtype != np.uint8 or values.shape[-1] != 3:
                raise RaycascadeError("A frame is (height, width, 3) in uint8.")
        elif values.shape[1:] != self._shapes.get(name, values.shape[1:]):
            raise RaycascadeError(
                f"A query's {name} are {self._shapes[name]}, not {values.shape[1:]}."
            )
        elif not _is_finite(values):
            raise RaycascadeError(f"The {name} hold NaN or infinity.")
        return values, is_single

    def _known_states(self, points: list[Any], count: int) -> FloatArray:
        places = self._traits.known_points
        states = np.zeros((count, self._traits.state_size))
        try:
            for given, numbers in zip(points, places.values(), strict=True):
                point = np.asarray(given)
                if point.size != 2 * count or point.shape[-1] != 2:
                    raise ValueError
                states[:, numbers] = point
        except (TypeError, ValueError):
            raise RaycascadeError(f"Give each query's {' and '.join(places)} as x and y.") from None
        return states

    def _goal_states(self, goal: Any, count: int) -> FloatArray:
        if not self._world.goals:
            raise RaycascadeError("This world has no goal to give.")
        states = np.zeros((count, self._traits.state_size))
        wanted = states[:, self._traits.goal_numbers or slice(None)]
        is_valid = np.shape(goal) in (wanted.shape, wanted.shape[1:])
        if is_valid:
            wanted[:] = goal
        if not (is_valid and _is_finite(states)):
            raise RaycascadeError(f"Give the goal as {wanted.shape[1]} finite numbers of a state.")
        return states

    def _checked_candidates(self, actions: ArrayLike | None, states: FloatArray) -> FloatArray:
        if self._world.candidates is None:
            if actions is not None:  # Its networks count on them, and on their order.
                raise RaycascadeError("This run knows only its world's own candidates.")
            return self._world.own_candidates(states)
        batch_shape = len(states), *self._candidates
        if actions is None or np.shape(actions) not in (self._candidates, batch_shape):
            raise RaycascadeError(f"Give each query's candidates as actions={self._candidates}.")
        return np.broadcast_to(np.asarray(actions, np.float64), batch_shape)
