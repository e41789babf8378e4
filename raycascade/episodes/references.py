"""Models that learn nothing, to set a planner's success beside."""

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.models.contract import preferring
from raycascade.models.query import Query, observations_of
from raycascade.sims.contract import Tasks
from raycascade.sims.world import simulator_of


class Oracle:
    """Predicts by running the simulator itself."""

    def predict(self, query: Query) -> FloatArray:
        observations = observations_of(query)
        world, snapshot = observations.world, observations.snapshot
        outcomes = simulator_of(world).rollout(snapshot, query.actions)
        return world.consequences(snapshot.states, outcomes)


class RandomPick:
    def score(self, query: Query, tasks: Tasks) -> FloatArray:
        candidates = query.actions.shape[1]
        picks = [np.random.default_rng([seed]).integers(candidates) for seed in query.seeds]
        return preferring(np.repeat(np.c_[picks], len(tasks), axis=1), candidates)
