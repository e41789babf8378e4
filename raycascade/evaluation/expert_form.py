"""Whether the form of an expert's actions tells them from the other candidates.

If it does, a model that has seen the expert picks well without predicting anything.
"""

from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.sims.choices import Recorded

TRIAL_ROWS, TRIAL_VALUES, TRIAL_CANDIDATES = 500, 2_000_000, 32
SHUFFLES, FALSE_ALARMS = 2000, 0.001


@dataclass(frozen=True)
class DistinguishingMeasure:
    measure: str
    expert: float
    others: float
    """The means of the measure."""


def expert_warnings(bank: Bank) -> list[str]:
    """What a bank's user must know if its expert stands out. Otherwise nothing."""
    world = bank.manifest.world
    if not world.has_expert:
        return []
    rows = _trial_rows(bank)
    actions = _expert_first(rows)
    last = rows.get("last_action")
    if "agent" in rows:  # Targets count as moves.
        actions = actions - rows["agent"][:, None, None]
        if last is not None:
            last = last - rows["agent"]
    found = distinguishing_measure(actions, last)
    if found is None:
        return []
    is_recorded = isinstance(world.candidates, Recorded)
    remedy = "from more rows" if is_recorded else "with --candidates recorded"
    return [
        f"The expert's actions stand out from the other candidates in {found.measure} "
        f"({found.expert:.3g} on average, against {found.others:.3g}), so a model can pick them "
        f"without predicting anything. Build the bank {remedy}, or without 'expert_actions'."
    ]


def _trial_rows(bank: Bank) -> Arrays:
    """From all over the bank."""
    manifest, world = bank.manifest, bank.manifest.world
    count = min(TRIAL_ROWS, max(20, TRIAL_VALUES // world.action_values))
    seeds = manifest.first_seed + np.linspace(0, manifest.states - 1, count).astype(np.int64)
    origin = list(world.traits.actions.origin)
    columns = ["seed", "actions", "expert_actions", "history"]
    if origin:
        columns.append("state")
    rows = concatenate(take(each, np.isin(each["seed"], seeds)) for each in bank.shards(columns))
    if origin:
        rows["agent"] = rows["state"][:, origin]
    if "history" in rows:
        rows["last_action"] = rows["history"][:, -1]
    return rows


def _expert_first(rows: Arrays) -> FloatArray:
    """Each state's expert actions, and then a random choice of its other candidates."""
    is_expert = (rows["actions"] == rows["expert_actions"][:, None]).all(axis=(2, 3))
    keys = np.random.default_rng(0).random(is_expert.shape)
    keys[np.arange(len(keys)), is_expert.argmax(axis=1)] = -1
    kept = keys.argsort(axis=1)[:, :TRIAL_CANDIDATES]
    return np.take_along_axis(rows["actions"], kept[:, :, None, None], axis=1)


def distinguishing_measure(
    actions: FloatArray, last: FloatArray | None = None
) -> DistinguishingMeasure | None:
    """For (states, candidates, length, action_dim), with the expert first in each state.

    `last` has the action before each start. Each measure ranks a state's candidates. The expert's
    ranks are compared with a random candidate's, in a permutation test of the largest deviation.
    """
    measures = _measures(actions)
    if last is not None:
        jumps = np.linalg.norm(actions[:, :, 0] - last[:, None], axis=2)
        measures["their jump from the history's last action"] = jumps
    scores = np.stack([_rank_scores(values) for values in measures.values()], axis=2)
    scores -= scores.mean(axis=1, keepdims=True)
    deviation = np.sqrt(scores.var(axis=1).sum(axis=0)) + 1e-9

    def deviations(picks: IntArray) -> FloatArray:
        """(measures,): how unusual it is to pick these candidates."""
        return abs(scores[np.arange(len(picks)), picks].sum(axis=0) / deviation).max(axis=1)

    expert = deviations(np.zeros(len(actions), np.int64))
    shuffles = np.random.default_rng(0).integers(actions.shape[1], size=(SHUFFLES, len(actions)))
    as_large = sum(deviations(picks).max() >= expert.max() - 1e-9 for picks in shuffles)
    if as_large >= FALSE_ALARMS * SHUFFLES:
        return None
    name, values = list(measures.items())[expert.argmax()]
    return DistinguishingMeasure(name, float(values[:, 0].mean()), float(values[:, 1:].mean()))


def _measures(actions: FloatArray) -> dict[str, FloatArray]:
    """Each is (states, candidates)."""
    flat = actions.reshape(*actions.shape[:2], -1)
    sizes = np.linalg.norm(actions, axis=3)
    measures = {
        "their size": sizes.mean(axis=2),
        "their largest number": abs(flat).max(axis=2),
        "the size of the first": sizes[..., 0],
        "the size of the last": sizes[..., -1],
        "their share of zeros": (flat == 0).mean(axis=2),
    }
    if actions.shape[2] > 1:
        measures = _changes(actions) | measures
    for number, values in enumerate(np.moveaxis(actions, 3, 0)):
        measures[f"the mean of their number {number}"] = values.mean(axis=2)
        measures[f"the range of their number {number}"] = np.ptp(values, axis=2)
    apart = np.stack([np.linalg.norm(flat - one[:, None], axis=2) for one in flat.swapaxes(0, 1)])
    measures["their distance from the rest"] = apart.mean(axis=0)
    measures["their distance from the nearest"] = np.sort(apart, axis=0)[1]
    return measures


def _changes(actions: FloatArray) -> dict[str, FloatArray]:
    changes = np.diff(actions, axis=2)
    sizes = np.linalg.norm(changes, axis=3)
    variation = actions.var(axis=2).sum(axis=2)
    reversals = (changes[:, :, 1:] * changes[:, :, :-1] < 0).sum(axis=(2, 3))
    return {
        "how often they change": (sizes > 0).sum(axis=2).astype(np.float64),
        "how much they change": sizes.mean(axis=2),
        "their largest change": sizes.max(axis=2),
        "their roughness": (sizes**2).mean(axis=2) / (variation + 1e-12),
        "how often they reverse": reversals.astype(np.float64),
    }


def _rank_scores(values: FloatArray) -> FloatArray:
    """(states, candidates, 4): a value's rank, its distance from the middle one, and both ends."""
    rounded = values.astype(np.float32)  # The last bits of a sum are no difference in form.
    order = np.sign(rounded[:, :, None] - rounded[:, None])
    rank = order.sum(axis=2)
    is_highest, is_lowest = (order >= 0).all(axis=2), (order <= 0).all(axis=2)
    return np.dstack([rank, abs(rank), is_highest, is_lowest]).astype(np.float64)
