"""Checking models' predictions for a wrong unit, on a bank's first shards."""

import math
from collections.abc import Iterable

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.banks.bank import Bank
from raycascade.evaluation.outputs import ModelOutputs
from raycascade.models.answers import CONSEQUENCES
from raycascade.stats.units import require_right_unit, states_to_compare


def require_right_units(bank: Bank, models: Iterable[ModelOutputs]) -> None:
    # Costs may have any unit.
    predicting = [model for model in models if CONSEQUENCES in model.outputs(0)]
    if not predicting:
        return
    manifest, world = bank.manifest, bank.manifest.world
    states = states_to_compare(world.candidate_count * world.traits.consequence_size)
    shards = range(min(manifest.shard_count, math.ceil(states / manifest.shard_size)))
    stored = (bank.rows(index, ("state", "outcomes")) for index in shards)
    candidates = 1 if world.traits.has_image_states else world.candidate_count

    def joined(parts: Iterable[FloatArray]) -> FloatArray:
        # Copies, so that the rest of each shard is freed.
        return np.concatenate([part[:, :candidates].copy() for part in parts])

    true = joined(world.consequences(rows["state"], rows["outcomes"]) for rows in stored)
    starts = np.concatenate([bank.rows(index, ("state",))["state"] for index in shards])
    unchanged = world.consequences(starts, starts[:, None])
    for model in predicting:
        predicted = joined(model.outputs(index)[CONSEQUENCES] for index in shards)
        require_right_unit(model.label, predicted, true, world.traits.angles, unchanged)
