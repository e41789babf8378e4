"""An audit's statistics and its gate, from its stored episodes and dreams."""

import json
from collections.abc import Iterator, Mapping

import numpy as np

from raycascade.arrays import Arrays, FloatArray, without_prefix
from raycascade.artifacts import Store
from raycascade.seeds import as_array
from raycascade.stats.intervals import METHOD_KEY, Method, method_for_audit
from raycascade.studies.occlusion.agents import MEMORYLESS, controller_name
from raycascade.studies.occlusion.config import FRESH, LAST, OcclusionProtocol, dream_label
from raycascade.studies.occlusion.controllers.references import PRIVILEGED
from raycascade.studies.occlusion.dreams import hidden_starts, liveliness, real_runs
from raycascade.studies.occlusion.scores import Result, Scores
from raycascade.studies.occlusion.seal import OcclusionSeal

DREAMS, REALITY, IDEAL = "dreams", "reality", "ideal_memory"
_SMOOTHING = 3


def joined(groups: Mapping[str, Arrays]) -> Arrays:
    """All groups' arrays in one mapping, each as `LABEL:NAME`. `parted` undoes it."""
    return {
        f"{label}:{name}": array for label, group in groups.items() for name, array in group.items()
    }


def parted(arrays: Arrays, labels: list[str]) -> dict[str, Arrays]:
    return {label: without_prefix(f"{label}:", arrays) for label in labels}


def memoryless_choice(seal: OcclusionSeal, store: Store) -> Result:
    return json.loads(store.read(seal.artifacts[MEMORYLESS]))


def pools_of(protocol: OcclusionProtocol, played: Mapping[str, Arrays]) -> dict[str, list[str]]:
    """Each controller's seeds together, if they played."""
    pools = {}
    for suffix in ("", LAST):
        for name in protocol.controllers:
            members = [f"{name}/{seed}{suffix}" for seed in protocol.seeds]
            if members[0] in played:
                pools[name + suffix] = members
    return pools


def comparisons(scores: Scores, memory_rows: list[str], rival: str) -> dict[str, Result]:
    """Each claimant against the strongest memoryless policy, and on long moves the ideal."""
    compared = {}
    for name in memory_rows:
        compared[name] = scores.against(name, rival, len(memory_rows))
        for part in ("long", "long_seen"):
            compared[name][part] = scores.difference(name, IDEAL, part)
    pooled = [name for name in memory_rows if name in scores.pools]
    for name in pooled:
        compared[name]["across_seeds"] = scores.across_seeds(name, rival, len(pooled))
    return compared


def analyse(
    seal: OcclusionSeal,
    store: Store,
    stored: Mapping[str, Arrays],
    methods: Mapping[str, Method] | None = None,
) -> Result:
    """`stored` has each set's `episodes-NAME`, and the `dreams`.

    A replay gives each set's method in the stored result. A new set's follows from its size.
    """
    protocol, plan = seal.protocol, seal.plan
    rival = memoryless_choice(seal, store)["strongest"]
    sets = {}
    for name in plan.episodes:
        seeds, band = seal.episodes(name)
        played = parted(stored[f"episodes-{name}"], seal.players(name, rival))
        method = methods[name] if methods else method_for_audit([len(seeds)])
        pools = pools_of(protocol, played)
        scores = Scores(played, band, pools, plan.draws, plan.level, plan.seed, method)
        # The rival was chosen in the study's own band, and may be weak in any other.
        memory_rows = protocol.memory_rows if band == protocol.band else []
        sets[name] = {
            "episodes": len(seeds),
            "first_seed": seeds.start,
            "band": list(band),
            METHOD_KEY: method,
            "policies": scores.policies(PRIVILEGED),
            "comparisons": comparisons(scores, memory_rows, rival),
        }
    hidden = hidden_starts(real_runs(protocol.band, as_array(seal.dream_seeds)), protocol.band)
    watched = parted(stored[DREAMS], [REALITY, *protocol.dreamers])
    dreams = {label: liveliness(each, hidden) for label, each in watched.items()}
    searches = {}
    for label, (name, seed) in protocol.trained.items():
        controller = store.arrays(seal.artifacts[controller_name(name, seed)])
        searches[label] = _search(controller)
    return {
        "strongest_memoryless": rival,
        "sets": sets,
        DREAMS: {"count": plan.dreams, "hidden_starts": int(hidden.sum()), "models": dreams},
        "searches": searches,
        "gate": _gate(seal, sets[FRESH], dreams),
    }


def _search(controller: Arrays) -> Result:
    """How the population's fitness went with the real score of its mean, from check to check."""
    generations, scores = controller["checks"].T
    fitness = controller["fitness"][generations.astype(np.int64) - 1]

    def smoothed(values: FloatArray) -> FloatArray:
        windows = range(len(values) - _SMOOTHING + 1)
        return np.array([values[first : first + _SMOOTHING].mean() for first in windows])

    return {
        "final_fitness": float(controller["fitness"][-1]),
        "checks": len(scores),
        "correlation": _correlation(fitness, scores),
        "smoothed_correlation": _correlation(smoothed(fitness), smoothed(scores)),
    }


def _correlation(a: FloatArray, b: FloatArray) -> float | None:
    if len(a) < 3 or not (np.ptp(a) and np.ptp(b)):
        return None
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()))


def _gate(seal: OcclusionSeal, fresh: Result, dreams: Result) -> Result:
    seeds = {str(seed): list(_criteria(seal, fresh, dreams, seed)) for seed in seal.protocol.seeds}
    met = sum(all(each["passed"] for each in criteria) for criteria in seeds.values())
    needed = seal.plan.gate.seeds or len(seeds)
    return {"passed": met >= needed, "seeds_met": met, "seeds_needed": needed, "seeds": seeds}


def _criteria(seal: OcclusionSeal, fresh: Result, dreams: Result, seed: int) -> Iterator[Result]:
    """Each of the gate's criteria, for one seed of its controller."""
    gate = seal.plan.gate
    label = f"{gate.controller}/{seed}"
    compared = fresh["comparisons"][label]
    yield _criterion("clears_memoryless", compared["bound"], compared["clears"])
    if gate.least_contact is not None:
        share = fresh["policies"][label]["contact"]["estimate"]
        yield _criterion("least_contact", share, share is not None and share >= gate.least_contact)
    if gate.long_margin is not None:
        gain = compared["long"]["estimate"]
        yield _criterion("long_margin", gain, gain is not None and gain >= -gate.long_margin)
    if gate.return_margin is not None:
        recipe = seal.protocol.controllers[gate.controller]
        dream = dreams[dream_label(recipe.model, recipe.temperature, seed)]
        yield _criterion("dream_marks", dream["arrivals"], dream["within_marks"])
        gap = None if dream["return"] is None else dream["return"] - dreams[REALITY]["return"]
        yield _criterion("return_margin", gap, gap is not None and abs(gap) <= gate.return_margin)


def _criterion(name: str, value: float | None, passed: bool) -> Result:
    return {"criterion": name, "value": value, "passed": passed}
